"""To and from onnx-ir, which has no map type, and before 1.2 no opaque one.

A map, as ZipMap gives, stands there as a sparse tensor whose denotation spells it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import onnx
import onnx_ir as ir

_MARK = "perflab.map:"


def to_ir(proto: onnx.ModelProto) -> ir.Model:
    _change_types(proto, _hide)
    try:
        return ir.serde.deserialize_model(proto)
    finally:
        _change_types(proto, _reveal)


def to_proto(model: ir.Model) -> onnx.ModelProto:
    proto = ir.serde.serialize_model(model)
    _change_types(proto, _reveal)
    return proto


def holds_map(kind: object) -> bool:
    while isinstance(kind, ir.SequenceType | ir.OptionalType):
        kind = kind.elem_type
    return (getattr(kind, "denotation", None) or "").startswith(_MARK)


def _change_types(proto: onnx.ModelProto, change: Callable[[Any], None]) -> None:
    """Only the operators of ai.onnx.ml make or take maps."""
    if any(each.domain == "ai.onnx.ml" for each in proto.opset_import):
        for kind in _types(proto.graph):
            while (holder := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
                kind = getattr(kind, holder).elem_type
            change(kind)


def _types(graph: onnx.GraphProto) -> Iterator[Any]:
    yield from (value.type for value in (*graph.input, *graph.output, *graph.value_info))
    for inner in (each.g for node in graph.node for each in node.attribute if each.HasField("g")):
        yield from _types(inner)


def _hide(kind: Any) -> None:
    if kind.HasField("map_type"):
        kind.denotation = _MARK + kind.SerializeToString().hex()
        kind.sparse_tensor_type.elem_type = onnx.TensorProto.UINT8


def _reveal(kind: Any) -> None:
    if kind.denotation.startswith(_MARK):
        kind.ParseFromString(bytes.fromhex(kind.denotation.removeprefix(_MARK)))
