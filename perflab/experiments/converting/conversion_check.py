"""Holding a converted model to the outputs of its source."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from perflab.conversion.chain import Chain
from perflab.conversion.protocol import Arrays
from perflab.core.errors import PerflabError
from perflab.engines.host import Host
from perflab.engines.protocol import Settings
from perflab.engines.registry import all_engines, find_engine, own_engine
from perflab.engines.worker import WorkerError
from perflab.experiments.converting.bounds import AGREES, CONVERTED_FAILS, DIFFERS, NOT_TRIED, SOURCE_FAILS, Bounds
from perflab.experiments.converting.check_sizes import Edge, edges, read_guards, second_size
from perflab.experiments.converting.free_axes import FreeAxes
from perflab.experiments.feeds.inputs import Feed
from perflab.experiments.feeds.shapes import show_shapes
from perflab.experiments.reference import NO_CHECK, Reference, take_reference, take_reference_from
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop


@dataclass
class ConversionCheck:
    """With no `tolerance`, nothing is compared."""

    shop: Workshop
    chain: Chain
    tolerance: float | None
    findings: list[str] = field(default_factory=list)
    _references: list[Reference] = field(default_factory=list)
    _errors: list[tuple[str, float]] = field(default_factory=list)
    _loaded: bool = False
    _taken: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        example = self.chain.example
        self.bounds = Bounds(self.tolerance is not None)
        self._axes = FreeAxes(example.arrays if example else {}, self.chain.wishes.dynamic)

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._errors, columns=["inputs", "max_error"]).astype({"inputs": "str", "max_error": float})

    def prepare(self, inputs: object, shapes: object) -> list[str]:
        """Run the source, and return the names of its outputs if it is a model in memory."""
        chain, example = self.chain, self.chain.example
        if self.tolerance is None:
            self.findings.append("Outputs were not checked.")
            return list(chain.evaluate(example.arrays)) if example else []
        if example is None:
            source = Variant("the model", own_engine(chain.model) or find_engine(), chain.model, Settings())
            self._references.append(take_reference(self.shop, source, inputs, shapes, self.tolerance))
        else:
            self._references.append(take_reference_from(chain.evaluate, Feed(example.arrays, (), {}), self.tolerance))
        if not self._references[0].finite:
            self.findings.append("The check proves little: the source's outputs hold NaN or infinity. Pass --inputs.")
        return list(self._references[0].outputs) if example else []

    def compare(self, file: Path) -> None:
        evaluate = self.chain.evaluate if self.tolerance is not None else None
        conditions, self.bounds.unread = read_guards(self._axes, self.chain.guards)
        if evaluate and (arrays := second_size(self._axes, conditions, evaluate)):
            self._add_size(arrays)
        for reference in self._references:
            error = self._error(reference, self._run(file, reference.feed.values))
            self._errors.append((show_shapes(reference.feed.values), error))
            if error > (self.tolerance or 0):
                raise PerflabError(self._mismatch(reference, error))
        # Compiled code checks its own guards, and is compiled again where they fail.
        for edge in () if self.chain.function else edges(self._axes, conditions, evaluate):
            self.bounds.record(edge, *self._try(file, edge))

    def _try(self, file: Path, edge: Edge) -> tuple[str, str]:
        """The outcome outside a bound, and the mismatch if there is one."""
        if edge.arrays is None:
            return NOT_TRIED, ""
        try:
            reference = Reference(Feed(dict(edge.arrays), (), {}), dict(self.chain.evaluate(edge.arrays)))
        except PerflabError:
            return SOURCE_FAILS, ""
        try:
            error = self._error(reference, self._run(file, edge.arrays))
        except PerflabError as failure:
            self._loaded = not isinstance(failure, WorkerError)
            return CONVERTED_FAILS, ""
        return (DIFFERS, self._mismatch(reference, error)) if error > (self.tolerance or 0) else (AGREES, "")

    def _error(self, reference: Reference, outputs: Arrays) -> float:
        # New names may be the old ones in another order, so renamed outputs go by position.
        renamed = bool(self.chain.wishes.output_names)
        return reference.error({f" {name}" if renamed else name: value for name, value in outputs.items()})

    def _mismatch(self, reference: Reference, error: float) -> str:
        how = "in number or shape, or are not finite" if error == math.inf else f"by {error:.2g}"
        return (
            f"at {show_shapes(reference.feed.values)} the outputs differ from the source's {how}. Nothing was written. "
            f"To keep it all the same, raise --tolerance from {self.tolerance:g} or {NO_CHECK}."
        )

    def _add_size(self, arrays: Arrays) -> None:
        try:
            self._references.append(Reference(Feed(dict(arrays), (), {}), dict(self.chain.evaluate(arrays))))
        except PerflabError as error:
            self.findings.append(f"The check at {show_shapes(arrays)} was skipped. {error}")

    def _run(self, file: Path, arrays: Arrays) -> Arrays:
        if self.chain.function:
            return self.chain.function(arrays)
        shop, format = self.shop, self.chain.steps[-1].route.target
        engine = next(each for each in all_engines() if format in each.formats)
        staged = engine.stage(file, shop.folder)
        if not self._loaded:
            shop.ask(engine, Host.load, staged, engine.unoptimised)
            self._loaded, self._taken = True, {spec.name for spec in shop.ask(engine, Host.inputs, staged)}
        # A converter may drop an input that the model never reads.
        return shop.ask(engine, Host.outputs, {name: value for name, value in arrays.items() if name in self._taken})
