"""Holding a converted model to the outputs of its source."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import Comparison, worst_of
from perflab.commands.convert.check_sizes import Edge, edges, read_guards, second_size
from perflab.commands.convert.free_axes import FreeAxes
from perflab.commands.shared.explaining import offer_layers
from perflab.conversion.chain import Chain
from perflab.conversion.protocol import Arrays
from perflab.core.errors import PerflabError
from perflab.core.findings import notes
from perflab.core.frames import TEXT
from perflab.core.units import counted
from perflab.engines.protocol import Engine, InputSpec, Settings
from perflab.engines.registry import all_engines, find_engine, own_engine
from perflab.engines.server import WorkerServer
from perflab.models.variants import Variant
from perflab.runner.checking.cases import Case
from perflab.runner.checking.probes import with_own_branches
from perflab.runner.checking.reference import Reference, reference_of, take_reference, with_case
from perflab.runner.checking.sources import FileSource, LiveSource, Source, source_of
from perflab.runner.checking.summary import UNCHECKED, check_options, checks_table, own_findings, reference_findings
from perflab.runner.checking.terms import NO_CHECK, Terms
from perflab.runner.context import Context
from perflab.workers.worker import WorkerError
from perflab.workloads.inputs.feed import Feed
from perflab.workloads.inputs.shapes import show_shapes
from perflab.workloads.samples.mix import Samples

AGREES, DIFFERS, NOT_TRIED = "agrees", "differs", "not tried"
SOURCE_FAILS, CONVERTED_FAILS = "source fails", "converted fails"
_OUTSIDE = {
    DIFFERS: "At {at} it gives another answer than the source, with no error.",
    CONVERTED_FAILS: "At {at} it raises an error, though the source runs.",
    SOURCE_FAILS: "The source doesn't run at {at} either.",
    NOT_TRIED: "It may be wrong at {at}, which was not checked: {why}.",
}


@dataclass
class ConversionCheck:
    """With no `terms`, nothing is compared."""

    context: Context
    chain: Chain
    terms: Terms | None
    samples: Samples | None = None
    reference: Reference | None = None
    _compared: list[tuple[str, Comparison]] = field(default_factory=list)
    _measured: Comparison | None = None
    _loaded: bool = False
    _taken: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        example = self.chain.example
        self.bounds = Bounds(self.terms is not None)
        self._axes = FreeAxes(example.arrays if example else {}, self.chain.options.dynamic)
        self._source: Source = LiveSource(self.chain, lent=True)
        self._specs: list[InputSpec] = self._axes.specs

    @property
    def table(self) -> pd.DataFrame:
        return checks_table([title for title, _ in self._compared], [found for _, found in self._compared])

    @property
    def outcome(self) -> Comparison:
        gaps = Comparison(gaps=tuple(self.reference.gaps if self.reference else ()))
        whole = worst_of([*(found for _, found in self._compared), gaps])
        return (replace(self._measured, gaps=whole.gaps) if self._measured else whole).without_renamings()

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"bounds": self.bounds.table} if self.bounds.outcomes else {}

    @property
    def options(self) -> dict[str, Any]:
        return check_options(self.reference)

    @property
    def findings(self) -> list[str]:
        fitted = notes("converted input", *(self.samples.notes if self.samples else ()))
        if self.reference is None:
            return [*[UNCHECKED] * (self.terms is None), *self.bounds.findings(), *fitted]
        own = own_findings(self.outcome, self.reference, "the converted model")
        fitted += notes("converted input", *self.reference.feed.notes)
        return [*reference_findings(self.reference), *own, *self.bounds.findings(), *fitted]

    def prepare(self, inputs: object, shapes: object) -> list[str]:
        """Run the source, and return the names of its outputs if it is a model in memory."""
        chain, example = self.chain, self.chain.example
        if self.terms is None:
            return list(chain.evaluate(example.arrays)) if example else []
        terms = replace(self.terms, needs_all=True)
        if example:
            feed = Feed(example.arrays, (), {})
            self.reference = take_reference(self._source, self._specs, lambda positive: feed, terms, self.samples)
        else:
            model = as_given(chain.model)
            self._source = source_of(model, self.context, inputs is not None or bool(self.samples))
            self._specs = self.context.cache.inputs(model)
            self.reference = reference_of(
                self._source, self.context.progress, self._specs, inputs, shapes, terms, self.samples
            )
            if isinstance(self._source, FileSource):
                self._source.racing = True
        self.reference.refuse_if_random("convert")
        return list(self.reference.outputs) if example else []

    def compare(self, file: Path) -> None:
        evaluate = self.chain.evaluate if self.reference else None
        conditions, self.bounds.unread = read_guards(self._axes, self.chain.guards)
        if evaluate and (arrays := second_size(self._axes, conditions, evaluate)):
            self._add_size(arrays)
        if self.reference:
            self._compare_cases(file, self.reference)
        if self.reference and self.chain.example and not self.chain.function:
            self.reference.gaps += with_own_branches(Comparison(), file, self.reference, self.context, {}).gaps
        # Compiled code checks its own guards, and is compiled again where they fail.
        for edge in () if self.chain.function else edges(self._axes, conditions, evaluate):
            self.bounds.record(edge, *self._try(file, edge))

    def _compare_cases(self, file: Path, reference: Reference) -> None:
        if reference.sampled or reference.terms.metric:
            answers = reference.ask(functools.partial(self._outputs, file), reference.feed.values)
            self._measured = found = reference.judge(answers)
            self._compared.append((counted(len(self.samples), "sample") if self.samples else "the input", found))
            if found.differs:
                raise PerflabError(f"{refusal(None, found)}{self._offer()}")
            return
        for number, case in enumerate(reference.cases):
            found = reference.compare(number, self._outputs_or_refusal(file, case, is_first=not number))
            self._compared.append((case.title, found))
            if found.differs:
                raise PerflabError(f"{refusal(case, found)}{self._offer()}")

    def _add_size(self, arrays: Arrays) -> None:
        assert self.reference is not None
        try:
            self.reference = with_case(self.reference, self._source, self._specs, Case("", arrays, resized=True))
        except PerflabError as error:
            self.reference.gaps.append(
                f"its free axes were tried at one size only, as at {show_shapes(arrays)} {_lowered(error)}"
            )

    def _try(self, file: Path, edge: Edge) -> tuple[str, str]:
        """The outcome outside a bound, and the mismatch if there is one."""
        if edge.arrays is None or self.reference is None:
            return NOT_TRIED, ""
        case = Case("", edge.arrays, resized=True)
        try:
            reference = with_case(self.reference, self._source, self._specs, case)
        except PerflabError:
            return SOURCE_FAILS, ""
        if isinstance(outputs := self._outputs_or_refusal(file, case), PerflabError):
            return CONVERTED_FAILS, ""
        found = reference.compare(-1, outputs)
        return (DIFFERS, refusal(case, found)) if found.differs else (AGREES, "")

    def _outputs_or_refusal(self, file: Path, case: Case, is_first: bool = False) -> Arrays | PerflabError:
        try:
            return self._outputs(file, case.values)
        except PerflabError as error:
            if is_first:
                raise
            self._loaded = not isinstance(error, WorkerError)
            return error

    def _outputs(self, file: Path, values: Arrays) -> Arrays:
        assert self.reference is not None
        outputs = (self.chain.function or functools.partial(self._run, file))(values)
        # New names may be the old ones in another order, so renamed outputs go by position.
        renamed = self.chain.options.output_names and len(outputs) == len(self.reference.outputs)
        return dict(zip(self.reference.outputs, outputs.values(), strict=True)) if renamed else outputs

    @property
    def _engine(self) -> Engine:
        return next(each for each in all_engines() if self.chain.steps[-1].route.target in each.formats)

    def _offer(self) -> str:
        """`layers` converts the model itself, for an engine that needs it."""
        return "" if self.chain.function else f" {offer_layers({'engine': self._engine.name})}"

    def _run(self, file: Path, arrays: Arrays) -> Arrays:
        context, engine = self.context, self._engine
        staged = engine.stage(file, context.folder)
        if not self._loaded:
            context.pool.started(engine).ask(WorkerServer.load, staged, engine.unoptimised)
            self._loaded, self._taken = (
                True,
                {spec.name for spec in context.pool.started(engine).ask(WorkerServer.inputs, staged)},
            )
        # A converter may drop an input that the model never reads.
        return context.pool.started(engine).ask(
            WorkerServer.outputs, {name: value for name, value in arrays.items() if name in self._taken}
        )


def as_given(model: object) -> Variant:
    return Variant("the model", own_engine(model) or find_engine(), model, Settings())


def _lowered(error: PerflabError) -> str:
    text = str(error).rstrip(".")
    return text[:1].lower() + text[1:]


def refusal(case: Case | None, found: Comparison) -> str:
    remedy = f"raise --tolerance from {found.limit:.2g} or {NO_CHECK}" if math.isfinite(found.error) else NO_CHECK
    place = f"at {show_shapes(case.values)} " if case else ""
    return (
        f"{place}the outputs differ from the source's: {found.mismatch}. Nothing was written. "
        f"To keep it all the same, {remedy}."
    )


@dataclass
class Bounds:
    """`unread` has the exporter's conditions that perflab can't evaluate."""

    checked: bool
    unread: Sequence[str] = ()
    outcomes: list[tuple[Edge, str]] = field(default_factory=list)

    @property
    def table(self) -> pd.DataFrame:
        rows = [(edge.bound, edge.at, outcome) for edge, outcome in self.outcomes]
        return pd.DataFrame(rows, columns=["bound", "at", "outcome"], dtype=TEXT)

    def record(self, edge: Edge, outcome: str, mismatch: str = "") -> None:
        """A different answer with no error ends the conversion. `mismatch` says how it differs."""
        self.outcomes.append((edge, outcome))
        if outcome == DIFFERS and not edge.of_mask:
            raise PerflabError(
                f"the converted model holds only where {edge.bound}, since the tracer kept one side of a branch on "
                f"that size. With {edge.at}, {mismatch} Or leave that axis out of --dynamic, or write the model "
                "without the branch."
            )

    def findings(self) -> list[str]:
        why = "that would take too much time or memory" if self.checked else "the check is off"
        findings, said = [], set()
        for outcome, text in _OUTSIDE.items():
            edges = [edge for edge, each in self.outcomes if each == outcome]
            edges = [edge for edge in edges if (edge.of_mask if outcome == DIFFERS else not edge.optional)]
            tightest: dict[str, Edge] = {}
            for edge in edges:
                if edge.side not in said:
                    tightest.setdefault(edge.side, edge)
            said |= set(tightest)
            if tightest:
                bounds, at = (
                    dict.fromkeys(getattr(edge, key) for edge in tightest.values()) for key in ("bound", "at")
                )
                outside = text.format(at=" or ".join(at), why=why)
                findings.append(f"The converted model holds only where {' and '.join(bounds)}. {outside}")
        if self.unread:
            findings.append(
                f"The converted model may hold only where {' and '.join(self.unread)}. That was not checked."
            )
        return findings
