"""Holding a rewritten model to the outputs of the original, at more than one size."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from perflab.accuracy.comparison import Comparison, over_cases
from perflab.core.errors import PerflabError
from perflab.core.units import counted
from perflab.engines.protocol import Engine, InputSpec, Settings
from perflab.engines.server import WorkerServer
from perflab.runner.checking.cases import Case, second_size
from perflab.runner.checking.probes import with_true_float16
from perflab.runner.checking.reference import Reference, take_reference
from perflab.runner.checking.sources import file_source
from perflab.runner.checking.terms import Terms
from perflab.runner.context import Context
from perflab.workloads.inputs.feed import Feed, make_feed
from perflab.workloads.inputs.shapes import other_shapes, shapes_of
from perflab.workloads.samples.mix import Samples


@dataclass
class Verifier:
    """After `prepare` there is a `reference`, unless `findings` say why not. `by_case` is from the last `compare`."""

    context: Context
    engine: Engine
    source: Path
    specs: list[InputSpec]
    reference: Reference | None = None
    findings: list[str] = field(default_factory=list)
    by_case: list[tuple[str, Comparison]] = field(default_factory=list)

    def prepare(self, inputs: object, shapes: object, terms: Terms, samples: Samples | None) -> None:
        """A fault in what the user gave is an error. Anything else only leaves the model unchecked."""
        self.context.progress.show(0, "running the original")
        is_users = inputs is not None or bool(samples)
        source, feed = (
            file_source(self.engine, self.source, self.context, is_users),
            functools.partial(make_feed, self.specs, inputs, shapes),
        )
        try:
            self.reference = take_reference(
                source, self.specs, feed, terms, samples, self._second_size, self.context.progress
            )
        except PerflabError as error:
            if (is_users or terms.metric) and self._loads():
                raise
            self.findings.append(f"The outputs could not be checked, because the original doesn't run here: {error}")

    def compare(self, file: Path, may_be_float16: bool) -> Comparison:
        """With optimisation off, and then as the model will really be run."""
        if self.reference is None:
            return Comparison()
        found, self.by_case = self._judged(file, self.engine.unoptimised)
        if may_be_float16:
            found = with_true_float16(found, file, self.reference, self.context, self.engine.libraries)
        defaults = Settings(options=self.engine.libraries)
        if found.differs or not (optimised := self._judged(file, defaults)[0]).differs:
            return found
        original = self._judged(self.source, defaults)[0]
        if not original.differs or (optimised.error == math.inf and original.error < math.inf):
            return optimised.on(f"with {self.engine.name}'s own passes on")
        finding = (
            f"The check holds only with {self.engine.name}'s passes off. With them on the original fails it too: "
            f"{original.mismatch}."
        )
        self.findings += [] if finding in self.findings else [finding]
        return found

    def _judged(self, file: Path, settings: Settings) -> tuple[Comparison, list[tuple[str, Comparison]]]:
        """With the comparison on each case, by its title. Samples have one for all."""
        assert self.reference is not None
        reference = self.reference
        try:
            ask: Callable[..., Any] = self.context.pool.started(self.engine).ask
            ask(WorkerServer.unload)
            ask(WorkerServer.load, file, settings)
            answers = reference.ask(functools.partial(ask, WorkerServer.outputs), reference.feed.values)
        except PerflabError as error:
            return Comparison(math.inf, reference.limit.tolerance, str(error).rstrip(".")), []
        if reference.sampled or reference.terms.metric:
            found = reference.judge(answers)
            title = counted(len(reference.sampled.samples), "sample") if reference.sampled else reference.cases[0].title
            return found, [(title, found)]
        each = [replace(one, gaps=(*one.gaps, *reference.gaps)) for one in reference.by_case(answers)]
        return over_cases(each), [(case.title, one) for case, one in zip(reference.cases, each, strict=True)]

    def _second_size(self, feed: Feed) -> Iterator[Case]:
        if case := second_size(feed, self.specs):
            yield case
        elif other_shapes(self.specs, sizes := shapes_of(feed.values)) != sizes:
            self.findings.append("The check at a second size was skipped, because no inputs could be made up for it.")

    def _loads(self) -> bool:
        try:
            self.context.pool.started(self.engine).ask(WorkerServer.load, self.source, self.engine.unoptimised)
        except PerflabError:
            return False
        return True
