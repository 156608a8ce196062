"""ONNX models on disk. Nothing here changes the user's model."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from perflab.core.document import Document
from perflab.core.errors import PerflabError, in_brief

if TYPE_CHECKING:
    import onnx

_LARGEST_MESSAGE = 2**31 - 1
_LOOKALIKES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model. Fetch it with: git lfs pull",
    b"PK\x03\x04": "is a zip archive, such as a PyTorch checkpoint, not an ONNX model.",
    b"\x80": "is a Python pickle, not an ONNX model.",
    b"\x1f\x8b": "is gzip-compressed. Unpack it first.",
    b"\x08": "is cut short or damaged: it starts like an ONNX model but doesn't parse. Copy or export it again.",
}


def as_file(model: object, folder: Path) -> Path:
    """The path itself, or a new file in `folder` that holds the ModelProto, or the model that is written as text."""
    if isinstance(model, Path) and model.suffix.lower() != ".onnxtxt":
        return model
    import onnx.parser

    if isinstance(model, Path):
        try:
            model = onnx.parser.parse_model(Document.read(text := model).text)
        except onnx.parser.ParseError as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            raise PerflabError(f"{text.name!r} is not ONNX text: {in_brief(cause)}") from None
    if not isinstance(model, onnx.ModelProto):
        raise PerflabError(
            f"A model must be a path, an hf:// address or an onnx.ModelProto, not {type(model).__name__}."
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


def read_model(path: Path, *, need_weights: bool = True) -> "onnx.ModelProto":
    """Parse a model, leaving external weights on disk. With `need_weights`, make sure that they are there."""
    import onnx

    model = onnx.ModelProto()
    try:
        with path.open("rb") as file:
            data = file.read(-1 if path.stat().st_size <= _LARGEST_MESSAGE else 32)
    except OSError as error:
        raise PerflabError(f"Can't read {path.name!r}: {error.strerror}.") from None
    try:
        model.ParseFromString(data)
    except Exception:
        model.Clear()
    if not model.HasField("graph") or not model.opset_import:
        kind = next((text for start, text in _LOOKALIKES.items() if data.startswith(start)), None)
        raise PerflabError(f"{path.name!r} {kind or ('is not an ONNX model.' if data else 'is empty.')}")
    for location in external_files(model):
        if Path(location).anchor or ".." in Path(location).parts:
            raise PerflabError(f"{path.name!r} keeps weights outside its own folder, in {location!r}.")
        if need_weights and not (path.parent / location).is_file():
            raise PerflabError(f"{path.name!r} keeps its weights in {location!r}, which is not beside it.")
    return model


def external_files(model: "onnx.ModelProto") -> list[str]:
    """The files that hold the model's weights, relative to its folder."""
    from perflab.graph.census import graphs

    locations = set()
    for graph in graphs(model.graph):
        constants = [each.t for node in graph.node for each in node.attribute if each.HasField("t")]
        for tensor in [*graph.initializer, *constants]:
            if tensor.data_location == tensor.EXTERNAL:
                locations |= {entry.value for entry in tensor.external_data if entry.key == "location"}
    return sorted(locations)


def weights_name(model_name: str) -> str:
    """The file beside a model that perflab writes, for weights that are kept apart."""
    return f"{model_name}.data"
