"""To and from onnx-ir, which has no map type. A map, as ZipMap gives, stands there as an opaque type that spells it."""

from collections.abc import Callable, Iterator
from typing import Any

import onnx
import onnx_ir as ir

_DOMAIN = "perflab.map"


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
    return getattr(kind, "domain", None) == _DOMAIN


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
        spelling = kind.map_type.SerializeToString().hex()
        kind.opaque_type.domain, kind.opaque_type.name = _DOMAIN, spelling


def _reveal(kind: Any) -> None:
    if kind.HasField("opaque_type") and kind.opaque_type.domain == _DOMAIN:
        spelling = bytes.fromhex(kind.opaque_type.name)
        kind.map_type.MergeFromString(spelling)
