"""Models for `size`: which files are models, and an ONNX model's weights."""

import functools
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from perflab.binary.blob import Blob, Damaged
from perflab.binary.image import as_text
from perflab.binary.paddle import paddle_model
from perflab.binary.ranges import claim
from perflab.binary.weights import Model, Weight
from perflab.core.errors import PerflabError
from perflab.core.paths import module_path
from perflab.core.progress import Progress
from perflab.core.result import Result
from perflab.engines.pretrained import is_pretrained
from perflab.graph.files import as_file, read_outline
from perflab.models.files import files_of, model_of
from perflab.models.sources import locate, stem_of

if TYPE_CHECKING:
    import onnx

_VALUES = ("float_data", "int32_data", "string_data", "int64_data", "double_data", "uint64_data")


def on_disk(given: object, scratch: Path, progress: Progress) -> object:
    """A path or a package's name for whatever stands for one."""
    if isinstance(given, ModuleType):
        return given.__name__.partition(".")[0]
    if isinstance(given, Result) and given.kind == "size":
        raise PerflabError(f"{given.name!r} is a result, and `size` takes files. Compare two results with `diff`.")
    if type(given := model_of(given)).__name__ == "ModelProto":
        return as_file(given, scratch)
    if not (isinstance(given, str) and "://" in given):
        return given
    if not is_pretrained(found := Path(str(locate(given, "model", progress)))):
        return found
    # The hub's cache has links, and may have other files of the repository.
    (folder := Path(tempfile.mkdtemp(dir=scratch), stem_of(given))).mkdir()
    for file in files_of(found):
        shutil.copyfile(file, folder / file.name)
    return folder


def find_model(path: Path, alone: bool) -> Model | None:
    """Among other files, an ONNX model is known by its name. Alone, its first bytes will do."""
    if os.path.isfile(path) and (path.suffix.lower() == ".onnx" or (alone and Blob.open(path).head(1) == b"\x08")):
        try:
            return _onnx_model(path)
        except Damaged as cause:
            raise cause.of(path.name) from None
    return paddle_model(path, alone)


def _onnx_model(path: Path) -> Model:
    import onnx

    weights: list[Weight] = []
    apart: dict[Path, list[tuple[Weight, int]]] = {}
    blobs = functools.cache(Blob.open)
    outline, places = read_outline(path)
    # The main graph's weights come first, in their order.
    for number, (name, tensor, module) in enumerate(_tensors(outline)):
        dtype = _type_name(tensor.data_type)
        describe = functools.partial(Weight, name, dtype, tuple(tensor.dims), module)
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            if place := places.get(number):
                weights.append(describe(path, place.size, blobs(path).part(*place, f"the weight {name!r}").pieces))
            else:
                weights.append(describe(path, len(_values(tensor)[0]), functools.partial(_values, tensor)))
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        file = path.parent / entries.get("location", "")
        try:
            offset = int(entries.get("offset", 0))
            size = int(entries["length"]) if "length" in entries else _expected_bytes(tensor)
        except (ValueError, TypeError):
            raise Damaged(f"the place of the weight {name!r} makes no sense") from None
        part = blobs(file).part(offset, size, f"the weight {name!r} in {file.name!r}")
        apart.setdefault(file, []).append((describe(file, size, part.pieces), offset))
    for placed in apart.values():
        # Tied weights can share their bytes.
        starts, sizes = np.array([(offset, weight.size) for weight, offset in placed], np.int64).T
        owned = claim(starts, sizes)[1].tolist()
        weights += [replace(weight, size=size) for (weight, _), size in zip(placed, owned, strict=True)]
    if sum(each.size for each in weights if each.path == path) > path.stat().st_size:
        raise Damaged("its weights claim more bytes than it has")
    return Model("ONNX", path, list(dict.fromkeys([path, *apart])), weights)


def _tensors(model: "onnx.ModelProto") -> Iterator[tuple[str, "onnx.TensorProto", str]]:
    """Each with its name, and its module: that of the first node that reads it, or else what its name says."""
    from perflab.graph.census import graphs, modules_by_name

    try:
        bodies, known = list(graphs(model.graph)), modules_by_name(model.graph)
    except TypeError:
        raise Damaged("a node's name is not text") from None
    nodes = [node for each in (*bodies, *model.functions) for node in each.node]
    readers = {name: module for node in nodes[::-1] if (module := known.get(node.name)) for name in node.input}
    named = [(each.name, each) for body in bodies for each in body.initializer]
    sparse = [(each.values.name, each) for body in bodies for each in body.sparse_initializer]
    for node in nodes:
        for each in node.attribute:
            name = node.output[0] if node.op_type == "Constant" and node.output else f"{node.name}.{each.name}"
            named += [(name, tensor) for tensor in ([each.t] if each.HasField("t") else each.tensors)]
            sparse += [(name, each.sparse_tensor)] if each.HasField("sparse_tensor") else []
    named += [pair for name, each in sparse for pair in ((name, each.values), (f"{name} (indices)", each.indices))]
    for name, tensor in named:
        name = as_text(name)
        yield name, tensor, as_text(readers.get(name) or module_path(name.rpartition(".")[0]))


def _values(tensor: "onnx.TensorProto") -> list[bytes]:
    """In one piece, as they are in the file, where numbers that are not raw take as many bytes as they need."""
    if tensor.HasField("raw_data"):
        return [bytes(tensor.raw_data)]
    return [bytes(type(tensor)(**{name: getattr(tensor, name) for name in _VALUES}).SerializeToString())]


def _type_name(number: int) -> str:
    import onnx

    names = {value: name.lower() for name, value in onnx.TensorProto.DataType.items()}
    return {"float": "float32", "double": "float64"}.get(name := names.get(number, f"type {number}"), name)


def _expected_bytes(tensor: "onnx.TensorProto") -> int:
    import onnx_ir

    return (math.prod(tensor.dims) * onnx_ir.DataType(tensor.data_type).bitwidth + 7) // 8
