"""A model compiled by OpenVINO, the graph that it would execute, and plain code that does the same."""

import copy
import hashlib
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import openvino as ov

from perflab.core.errors import PerflabError, in_brief
from perflab.core.paths import without_home
from perflab.engines.protocol import ExecutedGraph, InputSpec, PassReport, Session, Settings
from perflab.graph.rows import INPUT, OUTPUT, NodeRow
from perflab.workers.capture import captured_output
from perflab_openvino import COMPILED, IR
from perflab_openvino.properties import (
    PRECISION,
    STATIC,
    THREADS,
    core,
    device_of,
    is_auto,
    properties_of,
    without_cache,
)

_NOISE = re.compile(r"Exception from \S+:\d+:|Check '.*?' failed at \S+:\d+:")
_PROFILE = "OV_ENABLE_PROFILE_PASS"
_PASS = re.compile(r"^\s+(\S+)\s+(\d+)ms ([+-])\s*$", re.MULTILINE)
_NOT_WORK = ("Const", "Input", "Output")
_PRECISIONS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "i8": "int8", "u8": "int8"}


def read_model(path: Path) -> Any:
    weights = next((each for each in map(path.with_suffix, (".bin", ".BIN")) if each.is_file()), None)
    try:
        if path.suffix.lower() != IR:
            return core().read_model(path)
        if weights is None and b'type="Const"' in path.read_bytes():
            raise PerflabError(f"{path.name!r} keeps its weights in {path.stem + '.bin'!r}, which is not beside it.")
        return core().read_model(path, weights) if weights else core().read_model(path)
    except (RuntimeError, OSError) as error:
        raise PerflabError(f"OpenVINO can't read {path.name!r}: {cause(error)}") from error


def read_inputs(path: Path) -> list[InputSpec]:
    specs = []
    for index, port in enumerate(
        (compile_model(path, Settings()) if path.suffix == COMPILED else read_model(path)).inputs
    ):
        dims = port.partial_shape
        shape = None if dims.rank.is_dynamic else tuple(None if dim.is_dynamic else dim.get_length() for dim in dims)
        specs.append(InputSpec(_name(port, f"input_{index}"), _dtype(port.element_type), shape))
    return specs


def weight_bytes(path: Path) -> int:
    """Without the tables that are only looked up."""
    constants = (op for op in read_model(path).get_ops() if op.get_type_name() == "Constant")
    return sum(
        op.get_byte_size()
        for op in constants
        if {port.get_node().get_type_name() for port in op.output(0).get_target_inputs()} - {"Gather", "Slice"}
    )


def compile_model(path: Path, settings: Settings) -> Any:
    model = None if path.suffix == COMPILED else read_model(path)
    try:
        if model is None:
            return core().import_model(io.BytesIO(path.read_bytes()), device_of(settings), properties_of(settings))
        if settings.options.get(STATIC):
            model.reshape(fixed_shapes(model, settings))
        return core().compile_model(model, device_of(settings), properties_of(settings))
    except RuntimeError as error:
        raise PerflabError(f"OpenVINO can't load the model: {cause(error)}") from error


def fixed_shapes(model: Any, settings: Settings) -> dict[int, list[int]]:
    """By the place of each input."""
    return {port: list(settings.shapes[name]) for name, port in _ports(model, settings.shapes).items()}


class OpenVinoSession(Session):
    def __init__(self, model: Path, settings: Settings) -> None:
        self._compiled = compiled = compile_model(model, settings)
        self.request = compiled.create_infer_request()
        self.output_names = [_name(port, f"output_{index}") for index, port in enumerate(compiled.outputs)]
        self.device, notes = device_of(settings), []
        reported = {
            key: compiled.get_property(key)
            for key in (THREADS, PRECISION)
            if key in compiled.get_property("SUPPORTED_PROPERTIES")
        }
        if is_auto(settings):
            chosen = [each.strip("()") for each in compiled.get_property("EXECUTION_DEVICES")]
            self.device = ",".join(chosen)
            reported |= next(iter(compiled.get_property("DEVICE_PROPERTIES").values()), {})
            notes.append(f"OpenVINO's AUTO chose {' and '.join(chosen)}.")
        self.threads = reported.get(THREADS, 1)
        wanted = properties_of(settings)[PRECISION]
        if PRECISION in reported and (used := reported[PRECISION].to_string()) != wanted.lower():
            notes.append(f"OpenVINO computes in {used}, not {wanted}, which this device lacks.")
        if "CACHE_DIR" in properties_of(settings) and compiled.get_property("LOADED_FROM_CACHE"):
            notes.append("the model came from OpenVINO's cache, so its load time leaves out the compiling.")
        self.notes = notes

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        self.bind(inputs)()
        return [_array(tensor) for tensor in self.request.output_tensors]

    def share(self) -> Session:
        other = copy.copy(self)
        other.request = self._compiled.create_infer_request()
        return other

    def bind(self, inputs: Mapping[str, Any]) -> Callable[[], object]:
        ports = _ports(self._compiled, inputs)
        if unknown := inputs.keys() - ports.keys():
            raise PerflabError(f"OpenVINO takes {min(unknown)!r} for a weight, and can't be given it as an input.")
        values = {port: _value(inputs[name], self._compiled.input(port)) for name, port in ports.items()}

        def call() -> object:
            try:
                return self.request.infer(values, share_inputs=True, share_outputs=True)
            except RuntimeError as error:
                raise PerflabError(f"OpenVINO can't run the model: {cause(error)}") from error

        return call


def cause(error: Exception) -> str:
    return in_brief(_NOISE.sub("", str(error)))


def _dtype(kind: Any) -> str:
    """For a type that NumPy lacks, OpenVINO names another of that width, whose bits mean something else."""
    if kind == ov.Type.bf16:
        return "bfloat16"
    return str(kind.to_dtype().name if ov.Type(kind.to_dtype()) == kind else kind.to_string())


def _value(array: Any, port: Any) -> Any:
    if port.element_type != ov.Type.bf16:
        return array
    tensor = ov.Tensor(ov.Type.bf16, list(array.shape))
    tensor.data.view("uint16")[...] = array.astype("float32").view("uint32") >> 16
    return tensor


def _array(tensor: Any) -> Any:
    if tensor.element_type == ov.Type.bf16:
        return (tensor.data.view("uint16").astype("uint32") << 16).view("float32")
    return tensor.data.copy()


def _ports(model: Any, names: Mapping[str, object]) -> dict[str, int]:
    """The place of each of the model's inputs that has one of these names."""
    known = {name: index for index, port in enumerate(model.inputs) for name in port.names or {f"input_{index}"}}
    return {name: known[name] for name in names if name in known}


def _name(port: Any, otherwise: str) -> str:
    return str(port.any_name) if port.names else otherwise


def inspect(model: Path, settings: Settings) -> ExecutedGraph:
    os.environ[_PROFILE] = "1"
    try:
        with captured_output() as log:
            compiled = compile_model(model, without_cache(settings))
    finally:
        del os.environ[_PROFILE]
    rewrites: Counter[str] = Counter()
    milliseconds: Counter[str] = Counter()
    for path, spent, changed in _PASS.findall(log.text):
        name = path.rpartition("::")[2]
        rewrites[name] += changed == "+"
        milliseconds[name] += int(spent)
    # The log has whole milliseconds, so a shorter time is unknown.
    reports = [
        PassReport(name, "", "", False, True, rewrites[name], milliseconds[name] / 1e3 or None) for name in rewrites
    ]
    nodes = []
    for op in compiled.get_runtime_model().get_ordered_ops():
        info = op.get_rt_info()
        if (kind := info["layerType"].astype(str)) not in _NOT_WORK:
            shapes = [str(port.partial_shape) for port in op.outputs()]
            nodes.append((kind, info["primitiveType"].astype(str), shapes))
    fingerprint = hashlib.sha256(repr(sorted(nodes)).encode()).hexdigest()
    return ExecutedGraph(
        Counter(kind for kind, _, _ in nodes), fingerprint, tuple(reports), rows=executed_rows(compiled)
    )


def executed_rows(compiled: Any) -> list[NodeRow]:
    rows, places = list[NodeRow](), dict[str, int]()
    for op in compiled.get_runtime_model().get_ordered_ops():
        info, name = op.get_rt_info(), op.friendly_name
        if (kind := info["layerType"].astype(str)) != "Const":
            sources = (places.get(port.get_source_output().get_node().friendly_name) for port in op.inputs())
            taken, given = (
                ", ".join(str(port.get_partial_shape()) for port in side) for side in (op.inputs(), op.outputs())
            )
            rows.append(
                NodeRow(
                    name,
                    {"Input": INPUT, "Output": OUTPUT}.get(kind, kind),
                    name.rpartition("/")[0].strip("/"),
                    " ".join(str(each) for each in sources if each is not None),
                    shapes=f"{taken} → {given}",
                    attributes=f"kernel = {info['primitiveType'].astype(str)}",
                    precision=_PRECISIONS.get(info["runtimePrecision"].astype(str), ""),
                )
            )
            places[name] = len(rows) - 1
    return rows


def recipe(model: Path, settings: Settings, path: str) -> str:
    lines = ["import openvino as ov", "", "core = ov.Core()", f"model = core.read_model({path!r})"]
    if settings.options.get(STATIC):
        lines.append(f"model.reshape({fixed_shapes(read_model(model), settings)!r})")
    properties = properties_of(settings)
    if folder := properties.pop("CACHE_DIR", None):
        lines.insert(0, "import os")
        lines.append(f"core.set_property({{'CACHE_DIR': os.path.expanduser({without_home(folder)!r})}})")
    lines += [
        f"compiled = core.compile_model(model, {device_of(settings)!r}, {properties!r})",
        "request = compiled.create_infer_request()  # one for each thread that calls",
        "",
        "def run(inputs):  # the next call writes over these outputs",
        "    return list(request.infer(inputs, share_inputs=True, share_outputs=True).values())",
    ]
    return "\n".join(lines) + "\n"
