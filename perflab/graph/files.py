"""ONNX models on disk, and the files beside them that hold their weights. Nothing here changes the user's model."""

import contextlib
import functools
import itertools
import mmap
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

from perflab.core import limits
from perflab.core.document import Document
from perflab.core.errors import PerflabError, in_brief
from perflab.core.stamps import Stamp, stamp

if TYPE_CHECKING:
    import onnx

    from perflab.graph.outline import Place


_LARGEST_MESSAGE = 2**31 - 1
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"|#.*|([(){}])')
_LOOKALIKES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model. Fetch it with: git lfs pull",
    b"PK\x03\x04": "is a zip archive, such as a PyTorch checkpoint, not an ONNX model.",
    b"\x80": "is a Python pickle, not an ONNX model.",
    b"\x1f\x8b": "is gzip-compressed. Unpack it first.",
    b"\x08": "is cut short or damaged: it starts like an ONNX model but doesn't parse. Copy or export it again.",
}
_KEY = b"\x08location"
_BLOCK_BYTES = 2**20


def as_file(model: object, folder: Path) -> Path:
    """The path itself, or a new file in `folder`: for a ModelProto, a model as text, or one made of links."""
    if isinstance(model, Path) and model.suffix.lower() != ".onnxtxt":
        return _without_links(model, folder)
    import onnx.parser
    from google.protobuf.message import DecodeError

    if isinstance(model, Path):
        try:
            model = onnx.parser.parse_model(_shallow_text(text := model))
        except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError, DecodeError) as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            raise PerflabError(f"{text.name!r} is not ONNX text: {in_brief(cause)}") from None
    if not isinstance(model, onnx.ModelProto):
        raise PerflabError(
            "A model must be a path, an hf:// address, an onnx.ModelProto, a session, a module or p.models[0], "
            f"not {type(model).__name__}."
        )
    if locations := external_files(model):
        raise PerflabError(
            f"The ModelProto's weights are in {locations[0]!r}, and its folder is unknown. Pass the model's path."
        )
    path = Path(tempfile.mkdtemp(dir=folder), "model.onnx")
    if sum(tensor.ByteSize() for tensor in model.graph.initializer) < _LARGEST_MESSAGE * 0.9:
        path.write_bytes(model.SerializeToString())
    else:
        # Saving weights apart empties them in the model that is saved.
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        onnx.save(copy, path, save_as_external_data=True, location="weights")
    return path


def _shallow_text(path: Path) -> str:
    """ONNX's parser recurses, and would take the kernel down with it."""
    text = Document.read(path).text.replace("\r\n", "\n").replace("\r", "\n")
    depths = itertools.accumulate(1 if each[0] in "({" else -1 for each in _BRACKETS.finditer(text) if each[1])
    limits.NESTING.check(max(depths, default=0), repr(path.name))
    return text


def _without_links(model: Path, folder: Path) -> Path:
    """The hub's cache is made of links, and ONNX's libraries each refuse some kind of link to weights."""
    if not (model.is_symlink() or model.stat().st_nlink > 1) or not may_have_external_weights(model):
        return model
    if not (locations := external_files(read_outline(model)[0])):
        return model
    copy = Path(tempfile.mkdtemp(dir=folder))
    try:
        for name in (model.name, *locations):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(model.parent / name, copy / name)
    except OSError as error:
        raise PerflabError(f"Can't copy {model.name!r} to the temporary folder: {error.strerror}.") from None
    return copy / model.name


def read_model(path: Path, *, need_weights: bool = True) -> "onnx.ModelProto":
    """Parse a model, leaving external weights on disk. With `need_weights`, make sure that they are there."""
    size = limits.ordinary_size(path)
    try:
        with path.open("rb") as file:
            data = file.read(-1 if size <= _LARGEST_MESSAGE else 32)
    except OSError as error:
        raise PerflabError(f"Can't read {path.name!r}: {error.strerror}.") from None
    return _parsed(path, data, need_weights)


def read_outline(path: Path, *, need_weights: bool = True) -> tuple["onnx.ModelProto", dict[int, "Place"]]:
    """As `read_model`, but the main graph's large weights are left empty. It gives their places in the file too."""
    from perflab.graph.outline import without_weights

    if limits.ordinary_size(path) <= _LARGEST_MESSAGE:
        # `read_model` names the fault.
        with (
            contextlib.suppress(OSError, ValueError, IndexError),
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            rest, places = without_weights(data)
            return _parsed(path, rest, need_weights), places
    return read_model(path, need_weights=need_weights), {}


def _parsed(path: Path, data: bytes, need_weights: bool) -> "onnx.ModelProto":
    import onnx

    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except Exception:
        model.Clear()
    if not model.HasField("graph") or not model.opset_import:
        kind = next((text for start, text in _LOOKALIKES.items() if data.startswith(start)), None)
        raise PerflabError(f"{path.name!r} {kind or ('is not an ONNX model.' if data else 'is empty.')}")
    for location in external_files(model):
        if leads_outside(path, location):
            raise PerflabError(f"{path.name!r} keeps weights outside its own folder, in {location!r}.")
        if need_weights and not os.path.isfile(path.parent / location):
            raise PerflabError(f"{path.name!r} keeps its weights in {location!r}, which is not beside it.")
    return model


def may_have_external_weights(path: Path) -> bool:
    """A search for the key that points to them, which spares most models a parse."""
    return _holds_key(path.absolute(), stamp(path))


@functools.lru_cache(maxsize=64)
def _holds_key(path: Path, status: Stamp | None) -> bool:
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
