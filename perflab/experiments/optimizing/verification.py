"""Holding a rewritten model to the outputs of the original, at more than one size."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perflab.core.agreement import max_error
from perflab.core.errors import PerflabError
from perflab.engines.host import Host
from perflab.engines.protocol import Engine, InputSpec, Settings
from perflab.experiments.feeds.inputs import Feed, make_feed
from perflab.experiments.feeds.shapes import other_shapes, shapes_of, show_shapes
from perflab.experiments.reference import all_finite
from perflab.experiments.workshop import Workshop


@dataclass(frozen=True)
class Case:
    """`outputs` holds those of the original that two runs agree on."""

    values: dict[str, Any]
    outputs: dict[str, Any]

    @property
    def label(self) -> str:
        return show_shapes(self.values)


@dataclass(frozen=True)
class Mismatch:
    """`error` is infinite where there are no outputs to compare."""

    error: float
    evidence: str


@dataclass
class Verifier:
    """After `prepare`, `findings` says what the check can't show, and `cases` is empty if it can show nothing."""

    shop: Workshop
    engine: Engine
    source: Path
    specs: list[InputSpec]
    tolerance: float
    cases: list[Case] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)

    def prepare(self, feed: Feed, shapes: object) -> None:
        self.shop.progress.show(0, "running the original")
        try:
            self._load(self.source, self.engine.unoptimised)
        except PerflabError as error:
            self.findings.append(f"The outputs could not be checked, because the original doesn't load here: {error}")
            return
        given = {name: value for name, value in feed.values.items() if name not in feed.generated}
        first = self._case(feed.values, insist=bool(given))
        positive = first is not None and not given and not all_finite(first.outputs)
        if positive:
            first = self._case(make_feed(self.specs, None, shapes, positive).values)
        sizes = shapes_of(feed.values)
        others = other_shapes(self.specs, sizes)
        # What the user gave for an input of fixed size is often a setting, and is kept.
        kept = {name: value for name, value in given.items() if others.get(name) == sizes.get(name)}
        second = self._generated(kept, others, positive, quiet=False) if others != sizes else None
        self.cases = [case for case in (first, second) if case]
        if self.cases:
            self._weigh(self.cases[0], positive)
        else:
            self.findings.append(
                "The outputs could not be checked: the original runs on no generated input. Pass --inputs."
            )

    def mismatch(self, file: Path) -> Mismatch | None:
        """Compare with optimisation off, and then as the model will really be run. `errors` holds the first."""
        if not self.cases:
            return None
        found, self.errors = self._compare(file, self.engine.unoptimised)
        if found is None and (found := self._compare(file, Settings())[0]):
            original = self._compare(self.source, Settings())[0]
            if original and (found.error < math.inf or original.error == math.inf):
                finding = (
                    f"The check holds only with {self.engine.name}'s passes off. With them on the original fails it "
                    f"too: {original.evidence}"
                )
                self.findings += [] if finding in self.findings else [finding]
                return None
            return Mismatch(found.error, f"with {self.engine.name}'s own passes on, {found.evidence}")
        return found

    def _compare(self, file: Path, settings: Settings) -> tuple[Mismatch | None, list[float]]:
        errors = []
        try:
            self._load(file, settings)
            for case in self.cases:
                outputs = self._run(case.values)
                each = {name: max_error(expected, outputs.get(name)) for name, expected in case.outputs.items()}
                errors.append(max(each.values(), default=0.0))
                if errors[-1] > self.tolerance:
                    how = "in shape, or is not finite" if errors[-1] == math.inf else f"by {errors[-1]:.2g}"
                    return Mismatch(
                        errors[-1], f"the output {max(each, key=each.__getitem__)!r} differs {how} at {case.label}."
                    ), errors
        except PerflabError as error:
            return Mismatch(math.inf, str(error)), errors
        return None, errors

    def _generated(self, kept: dict[str, Any], sizes: dict[str, Any], positive: bool, quiet: bool) -> Case | None:
        shapes = {name: shape for name, shape in sizes.items() if name not in kept}
        try:
            feed = make_feed(self.specs, kept or None, shapes, positive, seed=1)
        except PerflabError as error:
            self.findings += [] if quiet else [f"The check at a second size was skipped. {error}"]
            return None
        return self._case(feed.values, quiet=quiet)

    def _case(self, values: dict[str, Any], insist: bool = False, quiet: bool = False) -> Case | None:
        try:
            outputs, again = self._run(values), self._run(values)
        except PerflabError as error:
            if insist:
                raise
            if not quiet:
                self.findings.append(
                    f"The check at {show_shapes(values)} was skipped, because the original rejects it: {error}"
                )
            self._load(self.source, self.engine.unoptimised)
            return None
        steady = {name: value for name, value in outputs.items() if max_error(value, again[name]) <= self.tolerance}
        if (random := [name for name in outputs if name not in steady]) and not quiet:
            finding = f"The check proves little: {', '.join(map(repr, random))} is random, so it was not compared."
            self.findings += [] if finding in self.findings else [finding]
        return Case(values, steady)

    def _weigh(self, case: Case, positive: bool) -> None:
        """Say so if the outputs would agree whatever the passes did."""
        if not all_finite(case.outputs):
            self.findings.append("The check proves little: the original's outputs hold NaN or infinity. Pass --inputs.")
        sizes = shapes_of(case.values)
        other = self._generated({}, sizes, positive, quiet=True)
        if other is None or max_error(case.values, other.values) == 0:
            return
        same = [
            name for name, value in case.outputs.items() if max_error(value, other.outputs.get(name)) <= self.tolerance
        ]
        if same and len(same) == len(case.outputs):
            self.findings.append(
                "The check proves little: the outputs ignore the input, staying the same for another one."
            )

    def _load(self, file: Path, settings: Settings) -> None:
        self.shop.ask(self.engine, Host.unload)
        self.shop.ask(self.engine, Host.load, file, settings)

    def _run(self, values: dict[str, Any]) -> dict[str, Any]:
        return self.shop.ask(self.engine, Host.outputs, values)
