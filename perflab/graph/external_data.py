"""The files beside an ONNX model that hold its weights."""

import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnx

_KEY = b"\x08location"
_BLOCK_BYTES = 2**20


def may_have_external_weights(path: Path) -> bool:
    """A search for the key that points to them, which spares most models a parse."""
    try:
        with path.open("rb") as file:
            tail = b""
            while block := file.read(_BLOCK_BYTES):
                if _KEY in tail + block:
                    return True
                tail = block[-len(_KEY) :]
    except OSError:
        pass
    return False


def leads_outside(model: Path, location: str) -> bool:
    """In the hub's cache a model and its weights are links to folders called `blobs`, or to folders in one."""
    if "\0" in location or PureWindowsPath(location).anchor or ".." in PureWindowsPath(location).parts:
        return True
    real, weights = (Path(os.path.realpath(each)) for each in (model, model.parent / location))
    if model.is_symlink() and all("blobs" in each.parts[-3:-1] for each in (real, weights)):
        return False
    return not (weights.is_relative_to(os.path.realpath(model.parent)) or weights.is_relative_to(real.parent))


def external_files(model: "onnx.ModelProto") -> list[str]:
    """The files that hold the model's weights, relative to its folder."""
    apart = (tensor for tensor in _tensors(model) if tensor.data_location == tensor.EXTERNAL)
    entries = (entry for tensor in apart for entry in tensor.external_data if entry.key == "location")
    return sorted({os.fsdecode(entry.value) for entry in entries})


def _tensors(model: "onnx.ModelProto") -> Iterator["onnx.TensorProto"]:
    """Every tensor, in any body, function or attribute."""
    bodies: list[Any] = [model.graph, *model.functions]
    for body in bodies:
        sparse = list(getattr(body, "sparse_initializer", ()))
        yield from getattr(body, "initializer", ())
        for each in (*getattr(body, "attribute_proto", ()), *(own for node in body.node for own in node.attribute)):
            yield from [each.t] if each.HasField("t") else each.tensors
            sparse += [each.sparse_tensor] if each.HasField("sparse_tensor") else each.sparse_tensors
            bodies += [each.g] if each.HasField("g") else each.graphs
        yield from (part for each in sparse for part in (each.values, each.indices))


def weights_name(model_name: str) -> str:
    """The file beside a model that perflab writes, for weights that are kept apart."""
    return f"{model_name}.data"
