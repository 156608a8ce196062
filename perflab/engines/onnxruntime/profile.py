"""Reading the file of onnxruntime's profiler."""

import functools
import math
import re
from pathlib import Path

import msgspec
import onnx

from perflab.engines.onnxruntime.saved_graph import read_graph
from perflab.engines.operators import Profile
from perflab.graph.census import graphs, modules, name_nodes, nodes_of
from perflab.graph.costs import flops
from perflab.graph.files import external_files, read_model, read_outline
from perflab.graph.rows import graph_rows
from perflab.timeline.chrome_json import read_and_remove
from perflab.timeline.operator_calls import Call, show_shapes
from perflab.timeline.operator_runs import Timed, split_into_runs

_SUFFIX = "_kernel_time"
_LAUNCHES = "On a device that works asynchronously, onnxruntime times a node's launch, and not its kernels."
Tensor = tuple[tuple[int, ...], float]


class _Arguments(msgspec.Struct, frozen=True):
    op_name: str = ""
    provider: str = ""
    input_type_shape: msgspec.Raw = msgspec.Raw(b"[]")
    output_type_shape: msgspec.Raw = msgspec.Raw(b"[]")


def with_named_nodes(model: Path, folder: Path) -> Path:
    """The profile calls a nameless node by an index that means nothing outside the session."""
    outline = read_outline(model)[0]
    if not external_files(outline) and name_nodes(outline.graph):
        name_nodes((source := read_model(model)).graph)
        (model := folder / "named.onnx").write_bytes(source.SerializeToString())
    return model


def read_profile(file: Path, source: Path | None, executed: Path | None) -> Profile:
    """`source` and `executed` are the model before and after onnxruntime's passes, where those can be had."""
    before = read_outline(source, need_weights=False)[0].graph if source else onnx.GraphProto()
    known = _Nodes(before, read_graph(executed) if executed else before)
    describe = functools.cache(known.describe)
    del before
    events, decode = read_and_remove(file), msgspec.json.Decoder(_Arguments).decode

    def call(each: Timed) -> Call:
        found = decode(each.event.args)
        shapes = bytes(found.input_type_shape), bytes(found.output_type_shape)
        return describe(each.event.name, found.op_name, found.provider, *shapes)._replace(seconds=each.seconds)

    marks = [each for each in events if each.cat == "Session" and each.name == "model_run"]
    nodes = [each for each in events if each.cat == "Node" and each.name.endswith(_SUFFIX)]
    *runs, rest = (list(map(call, run)) for run in split_into_runs(marks, nodes))
    on_device = any(each.device != "cpu" for run in runs[:1] for each in run)
    return Profile(runs, tuple(rest), (_LAUNCHES,) if on_device else (), known.rows if executed else ())


class _Nodes:
    def __init__(self, source: onnx.GraphProto, executed: onnx.GraphProto) -> None:
        self._modules = modules(source, executed)
        self.rows = graph_rows(executed, self._modules)
        self._inputs = {node.name: list(node.input) for node in nodes_of(executed)}
        self._weights = {
            each.name: (tuple(each.dims), _width(onnx.TensorProto.DataType.Name(each.data_type)))
            for graph in graphs(executed)
            for each in graph.initializer
        }

    def describe(self, name: str, op: str, provider: str, taken: bytes, given: bytes) -> Call:
        node, outputs = name.removesuffix(_SUFFIX), _tensors(given)
        inputs = self._with_weights(node, _tensors(taken))
        present = [each for each in inputs if each]
        work = flops(op, [each and each[0] for each in inputs], [shape for shape, _ in outputs])
        whole = node in self._inputs or len(present) > 1
        size = sum(math.prod(shape) * width for shape, width in present + outputs)
        shapes = show_shapes((shape for shape, _ in present), (shape for shape, _ in outputs))
        device = provider.removesuffix("ExecutionProvider").lower()
        moved = size if whole and not math.isnan(work) else math.nan
        return Call(op, node, 0.0, self._modules.get(node), shapes, device, work, moved)

    def _with_weights(self, node: str, listed: list[Tensor]) -> list[Tensor | None]:
        """The profile leaves out the weights that a kernel has repacked."""
        names = self._inputs.get(node)
        if names is None:
            return list(listed)
        spare = len(listed) - sum(1 for name in names if name and name not in self._weights)
        inputs: list[Tensor | None] = []
        for name in names:
            weight = self._weights.get(name)
            if weight and spare > 0 and listed[0][0] == weight[0]:
                listed, spare = listed[1:], spare - 1
            elif name and not weight and listed:
                weight, listed = listed[0], listed[1:]
            inputs.append(weight)
        return inputs


def _tensors(text: bytes) -> list[Tensor]:
    found = msgspec.json.decode(text)
    return [(tuple(shape), _width(kind)) for each in found for kind, shape in each.items()]


def _width(kind: str) -> float:
    """Bytes an element. A type's name holds its bits, as in `int64` and `Float8E4M3FN`, but for the oldest."""
    digits = re.search(r"\d+", kind)
    return int(digits[0]) / 8 if digits else {"float": 4, "double": 8, "bool": 1}.get(kind.lower(), math.nan)
