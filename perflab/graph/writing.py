"""Writing an ONNX model a weight at a time. To serialise it whole would take two more copies of them all."""

from pathlib import Path

import onnx


def write_model(model: onnx.ModelProto, path: Path) -> None:
    """`model` is left without its graph."""
    weights = [tensor.SerializeToString() for tensor in model.graph.initializer]
    model.graph.ClearField("initializer")
    graph = [model.graph.SerializeToString()]
    for weight in weights:
        graph += [_header(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(weight)), weight]
    model.ClearField("graph")
    with path.open("wb") as file:
        file.write(model.SerializeToString())
        file.write(_header(onnx.ModelProto.GRAPH_FIELD_NUMBER, sum(map(len, graph))))
        file.writelines(graph)


def _header(field: int, length: int) -> bytes:
    """What protobuf puts before a nested message: its field, and its length in groups of seven bits."""
    header = bytearray([field << 3 | 2])
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length])
