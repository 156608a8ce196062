"""Running passes in order, and keeping account of what each one did."""

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from perflab.core.errors import PerflabError, summarise
from perflab.core.span import span
from perflab.graph.accounts import PassAccount, PipelineReport, Plan
from perflab.graph.difference import excerpt, snapshot
from perflab.graph.map_types import holds_map
from perflab.graph.nodes import all_nodes, bodies
from perflab.graph.passes.base import Counted, FunctionPass
from perflab.graph.passes.catalogue import PassSpec

# One pass opens the way for another, so the exact ones repeat until none has work left.
_MOST_ROUNDS = 5
METADATA = ("producer_name", "producer_version", "domain", "model_version", "doc_string")


@dataclass(frozen=True)
class Pipeline:
    """`shapes` gives the inputs' shapes for the memory plan. `announce` is told each pass's name in turn."""

    specs: Sequence[PassSpec]
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    announce: Callable[[str], object] = lambda name: None
    clock: Callable[[], float] = time.perf_counter

    def __call__(self, model: ir.Model) -> tuple[ir.Model, PipelineReport]:
        before, job = _operators(model), _Job(self, model)
        plan = None
        for stage, group in itertools.groupby(self.specs, lambda spec: spec.stage):
            specs, idle = list(group), 0
            for spec in specs * (_MOST_ROUNDS if stage == "exact" else 1):
                if stage == "analysis":
                    plan = job.analyse(spec)
                elif (idle := 0 if job.run(spec) else idle + 1) == len(specs):
                    break
        self.announce("")
        return job.model, PipelineReport(job.accounts, before, _operators(job.model), plan)


class _Job:
    """A model on its way through a pipeline."""

    def __init__(self, pipeline: Pipeline, model: ir.Model) -> None:
        self.model = model
        self.accounts = {spec.name: PassAccount() for spec in pipeline.specs}
        self._pipeline = pipeline
        self._interface, self._state = _interface(model), snapshot(model)
        self._declared = [(value.type, value.shape) for value in model.graph.outputs]
        self._nodes = all_nodes(model.graph)

    def run(self, spec: PassSpec) -> bool:
        """Whether the pass changed the model."""
        account, weights, noted = self.accounts[spec.name], _weights(self.model), metadata_of(self.model)
        with self._running(spec) as (code, keywords), _cleaning_up(self._nodes):
            run = code(**keywords) if isinstance(code, type) else FunctionPass(code, **keywords)
            result = run(self.model)
        self.model = result.model
        # Other optimisers lose the metadata. What a user's pass does to it stands, unless it built a model afresh.
        if spec.owner != "user" or getattr(run, "rebuilt", False):
            self.model.metadata_props.clear()
            self.model.metadata_props.update(noted.pop("metadata_props"))
            self.model.graph.doc_string = noted.pop("graph")
            for name, value in noted.items():
                setattr(self.model, name, value)
        if spec.standard and not result.modified:
            return False
        for value, (kind, shape) in zip(self.model.graph.outputs, self._declared, strict=False):
            # An inner value that has become an output may have had no type noted, and other optimisers lose a map's.
            if value.type is None or holds_map(kind):
                value.type, value.shape = kind, shape
        if _interface(self.model) != self._interface:
            raise PerflabError(f"The pass {spec.name!r} changed the names, order or types of the inputs or outputs.")
        earlier, self._state = self._state, snapshot(self.model)
        gone = len(earlier.keys() - self._state.keys()) or len(self._state.keys() - earlier.keys())
        rewrites = result.rewrites if isinstance(result, Counted) else gone or abs(weights - _weights(self.model))
        account.rewrites += rewrites
        nodes, self._nodes = self._nodes, all_nodes(self.model.graph)
        account.nodes_removed += len(nodes) - len(self._nodes)
        account.picture = account.picture or excerpt(earlier, self._state)
        return rewrites > 0

    def analyse(self, spec: PassSpec) -> Plan:
        with self._running(spec) as (code, keywords):
            plan: Plan = code(self.model, self._pipeline.shapes, **keywords)
        self.accounts[spec.name].rewrites = plan.in_place
        return plan

    @contextlib.contextmanager
    def _running(self, spec: PassSpec) -> Iterator[tuple[Any, Mapping[str, object]]]:
        self._pipeline.announce(spec.name)
        try:
            loaded, began = spec.load(), self._pipeline.clock()
            with span(spec.name, "pass"):
                yield loaded
            self.accounts[spec.name].seconds += self._pipeline.clock() - began
        except Exception as error:
            raise PerflabError(f"The pass {spec.name!r} failed: {summarise(error)}") from error


def metadata_of(model: ir.Model) -> dict[str, Any]:
    inner = {"metadata_props": dict(model.metadata_props), "graph": model.graph.doc_string}
    return {name: getattr(model, name) for name in METADATA} | inner


def _interface(model: ir.Model) -> list[list[tuple[str | None, str]]]:
    return [[(value.name, str(value.type)) for value in side] for side in (model.graph.inputs, model.graph.outputs)]


def _operators(model: ir.Model) -> dict[str, int]:
    return dict(Counter(node.op_type for node in all_nodes(model.graph)))


def _weights(model: ir.Model) -> int:
    return len(model.graph.initializers)


@contextlib.contextmanager
def _cleaning_up(nodes: list[ir.Node]) -> Iterator[None]:
    """Mends what a library's pass leaves behind in the model that holds `nodes`."""
    omitted = [value for node in nodes for value in node.outputs if not value.name]
    yield
    # Making names unique also names the outputs that were left out, which would ask the operator for them.
    for value in omitted:
        if value.name and not value.uses() and not value.is_graph_output():
            value.name = ""
    # A removed node's bodies would still count as readers of the values around them.
    discarded = (body for node in nodes if node.graph is None for body in bodies(node))
    for inner in (inner for body in discarded for inner in all_nodes(body)):
        for index in range(len(inner.inputs)):
            inner.replace_input_with(index, None)
