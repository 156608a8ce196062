"""The memory plan of an ONNX model. It is an analysis and no rewrite, since ONNX has no in-place operators."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping

import onnx_ir as ir

from perflab.graph.accounts import Plan
from perflab.graph.dataflow import Dataflow, Operation, decide_views
from perflab.graph.nodes import VIEWS, all_nodes, bodies, op_of
from perflab.graph.shapes.inference import Inference
from perflab.graph.shapes.symbols import Fact, is_static


def plan_views(model: ir.Model, shapes: Mapping[str, tuple[int, ...]]) -> Plan:
    """The bytes follow from the inputs' `shapes`. The decisions don't, and cover control-flow bodies too."""
    facts = Inference(model, shapes)
    flows = [_dataflow(graph, facts) for graph in model.graphs()]
    return Plan(flows[0], [decision for flow in flows for decision in decide_views(flow)])


def _dataflow(graph: ir.Graph, facts: Inference) -> Dataflow:
    steps, seen = [], set(graph.inputs)
    for node in graph:
        inputs, outputs = ([value for value in side if value and value.name] for side in (node.inputs, node.outputs))
        seen.update(inputs, outputs)
        name = node.name or (outputs[0].name if outputs else "") or node.op_type
        captured = _names(_captured(node))
        steps.append(Operation(name, node.op_type, _names(inputs), _names(outputs), op_of(node) in VIEWS, captured))
    weights = {value.name for value in seen if value.is_initializer() or op_of(value.producer()) == "Constant"}
    sizes: dict[Hashable, int] = {value.name: size for value in seen if (size := _bytes(facts[value])) is not None}
    return Dataflow(tuple(steps), set(_names(graph.inputs)) - weights, weights, set(_names(graph.outputs)), sizes)


def _captured(node: ir.Node) -> Iterator[ir.Value]:
    for body in bodies(node):
        for inner in all_nodes(body):
            yield from (value for value in inner.inputs if value is not None and value.graph is node.graph)


def _names(values: Iterable[ir.Value]) -> tuple[Hashable, ...]:
    return tuple(value.name for value in values)


def _bytes(fact: Fact) -> int | None:
    if fact.parts:
        sizes = list(map(_bytes, fact.parts))
        return None if None in sizes else sum(filter(None, sizes))
    if fact.dtype in (None, ir.DataType.STRING) or fact.dims is None or not is_static(fact.dims):
        return None
    return math.ceil(math.prod(fact.dims) * fact.dtype.itemsize)  # type: ignore[arg-type]
