"""Copies of a model, changed in memory, that show what a plain run can't: its noise, its overflows, its branches."""

import contextlib
import json
import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from perflab.core.errors import PerflabError
from perflab.engines.onnx.traits import bodies_of, branches_of, constants_of, precisions_in
from perflab.engines.onnxruntime.options import session_options
from perflab.engines.onnxruntime.session import OrtSession
from perflab.engines.protocol import Session, Settings
from perflab.graph.files import read_model, read_outline

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
# A smaller constant may be an exponent, or a factor on a size. A quantiser's scale is the exception.
_LEAST_WEIGHT = 8
_MOST_READ = 50_000_000
_MARK = "perflab probe"


class _Copy(OrtSession):
    """`plain` are the settings that have optimisation off."""

    def __init__(
        self, model: onnx.ModelProto, original: Path, plain: Settings, options: ort.SessionOptions | None = None
    ) -> None:
        options = options or session_options(plain)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(original.parent))
        super().__init__(model.SerializeToString(), plain, options)


def load_perturbed(path: Path, plain: Settings, perturb: Callable[[Any], Any]) -> Session:
    """Of weights that are kept apart, only the smallest are read. The file's own large ones go past protobuf."""
    model, places = read_outline(path)
    large = {}
    with path.open("rb") as file:
        for number, place in places.items():
            tensor = model.graph.initializer[number]
            file.seek(place.offset)
            if tensor.data_type == TensorProto.FLOAT and place.size == 4 * math.prod(tensor.dims):
                large[tensor.name] = perturb(np.fromfile(file, "<f4", place.size // 4).reshape(tensor.dims))
                tensor.ClearField("raw_data")
                tensor.data_location = tensor.EXTERNAL
                tensor.external_data.add(key="location", value=path.name)
            else:
                tensor.raw_data = file.read(place.size)
    bodies = list(bodies_of(model))
    quantisers = (node for body in bodies for node in body.node if "Linear" in node.op_type)
    scales = {name for node in quantisers for name in node.input}
    weights = [
        tensor
        for body in bodies
        for name, tensor in constants_of(body).items()
        if tensor.data_type in _FLOATS and (math.prod(tensor.dims) >= _LEAST_WEIGHT or name in scales)
        if not (name in large and tensor.data_location == tensor.EXTERNAL)
    ]
    read = 0
    for tensor in sorted(weights, key=lambda tensor: math.prod(tensor.dims)):
        if tensor.data_location != tensor.EXTERNAL or (read := read + math.prod(tensor.dims)) <= _MOST_READ:
            tensor.CopyFrom(
                numpy_helper.from_array(perturb(numpy_helper.to_array(tensor, str(path.parent))), tensor.name)
            )
    options, values = session_options(plain), list(map(ort.OrtValue.ortvalue_from_numpy, large.values()))
    if large:
        options.add_external_initializers(list(large), values)
    session = _Copy(model, path, plain, options)
    # onnxruntime may go on reading them.
    vars(session)["weights"] = large, values
    return session


def load_strict(path: Path, plain: Settings) -> Session | None:
    return _Strict(read_model(path), path, plain) if "float16" in precisions_in(read_outline(path)[0]) else None


class _Strict(_Copy):
    """The CPU provider casts float16 to float32 around each operator, and then drops the casts between two of them.

    It runs a pair of Identity nodes in float16 itself, so one after each value keeps the casts there.
    """

    def __init__(self, model: onnx.ModelProto, path: Path, plain: Settings) -> None:
        count = len(model.graph.output)
        self._watched = _round_halves(model)
        super().__init__(model, path, plain)
        self.output_names = self.output_names[:count]

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        values, count = super().run(inputs), len(self.output_names)
        first = next(
            (what for what, total in zip(self._watched, values[count:], strict=True) if math.isinf(total)), None
        )
        self.notes = [f"{first} overflows float16, whose largest value is 65,504"] if first else []
        return values[:count]


def _round_halves(model: onnx.ModelProto) -> list[str]:
    """Add an output for each float16 value of the main graph, which is infinite if any of it is, and describe those."""
    inferred = onnx.shape_inference.infer_shapes(model)
    values = (
        each for body in bodies_of(inferred) for each in (*body.value_info, *body.output) if not isinstance(each, str)
    )
    halves = {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT16}
    watched = []
    # Inner graphs first, since rebuilding a list of nodes copies the graphs in it.
    for body in reversed(list(bodies_of(model))):
        nodes = []
        for node in body.node:
            nodes.append(node)
            for place, name in enumerate(node.output):
                if name not in halves or node.op_type == "Constant":
                    continue
                node.output[place], middle, wide, total = (f"{name} {_MARK} {step}" for step in range(4))
                nodes.append(helper.make_node("Identity", [node.output[place]], [middle]))
                nodes.append(helper.make_node("Identity", [middle], [name]))
                if body is model.graph:
                    nodes.append(helper.make_node("Cast", [name], [wide], to=TensorProto.FLOAT))
                    nodes.append(helper.make_node("ReduceL1", [wide], [total], keepdims=0))
                    body.output.append(helper.make_tensor_value_info(total, TensorProto.FLOAT, None))
                    watched.append(f"{name!r}, from {node.op_type}{f' {node.name!r}' if node.name else ''},")
        rebuilt = onnx.GraphProto(node=nodes)
        del body.node[:]
        body.node.extend(rebuilt.node)
    return watched


def untaken_branches(path: Path, plain: Settings, feeds: Sequence[Mapping[str, Any]], folder: Path) -> list[str]:
    """Each branch gets a node that does nothing, and the profiler says which of those ran."""
    model, marks = read_model(path), {}
    for number, (description, graph) in enumerate(list(branches_of(model))):
        marks[mark := f"{_MARK} {number}"] = description
        zero = helper.make_tensor(f"{mark} in", TensorProto.FLOAT, [1], [0])
        graph.node.append(helper.make_node("Constant", [], [zero.name], value=zero))
        graph.node.append(helper.make_node("Neg", [zero.name], [f"{mark} out"], mark))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        options = session_options(plain)
        options.enable_profiling, options.profile_file_prefix = True, str(Path(scratch, "branches"))
        copy = _Copy(model, path, plain, options)
        for feed in feeds:
            with contextlib.suppress(PerflabError):
                copy.run(feed)
        events = json.loads(Path(copy.session.end_profiling()).read_bytes())
    ran = {event["name"].removesuffix("_kernel_time") for event in events}
    return [description for mark, description in marks.items() if mark not in ran]
