"""A model compiled by OpenVINO."""

import copy
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import openvino as ov

from perflab.core.errors import PerflabError, in_brief
from perflab.engines.protocol import InputSpec, Session, Settings
from perflab_openvino.engine import IR
from perflab_openvino.properties import PRECISION, STATIC, THREADS, core, device_of, is_auto, properties_of

_NOISE = re.compile(r"Exception from \S+:\d+:|Check '.*?' failed at \S+:\d+:")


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
    for index, port in enumerate(read_model(path).inputs):
        dims = port.partial_shape
        shape = None if dims.rank.is_dynamic else tuple(None if dim.is_dynamic else dim.get_length() for dim in dims)
        specs.append(InputSpec(_name(port, f"input_{index}"), _dtype(port.element_type), shape))
    return specs


def compile_model(path: Path, settings: Settings) -> Any:
    model = read_model(path)
    try:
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
