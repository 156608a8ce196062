"""An ONNX file without its large weights, which stay on disk. protobuf's parser can't skip a field."""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.wrappers_pb2 import UInt64Value

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_LARGE_BYTES = 1 << 16
_NESTED, _FIXED_BYTES = 2, {1: 8, 5: 4}


class Place(NamedTuple):
    offset: int
    size: int


def without_weights(data: mmap.mmap) -> tuple[bytes, dict[int, Place]]:
    """The rest of the model, and where the values of each weight that was left out lie, by its number in the graph.

    It raises ValueError or IndexError for what is no message.
    """
    places: dict[int, Place] = {}
    count = 0

    def rest(start: int, end: int, path: tuple[int, ...]) -> bytes:
        nonlocal count
        parts, kept_from = [], start
        for number, head, body, tail in _nested_fields(data, start, end):
            if number != path[0]:
                continue
            count += len(path) == 2
            if tail - body >= _LARGE_BYTES or path[0] == _GRAPH:
                inner = rest(body, tail, path[1:]) if path[1:] else b""
                if not path[1:]:
                    places[count - 1] = Place(body, tail - body)
                parts += [data[kept_from:head], header(number, len(inner)), inner]
                kept_from = tail
        return b"".join([*parts, data[kept_from:end]])

    return rest(0, len(data), (_GRAPH, _INITIALIZER, _RAW_DATA)), places


def header(field: int, length: int) -> bytes:
    """What stands before a nested message. Its length is spelt as protobuf spells the one field of a wrapped number."""
    return bytes([field << 3 | _NESTED]) + (UInt64Value(value=length).SerializeToString()[1:] or b"\0")


def _nested_fields(data: mmap.mmap, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """The number of each field that has a length, and where it, its contents and the next field start."""
    while at < end:
        tag, body = _varint(data, head := at)
        if tag & 7 in _FIXED_BYTES:
            at = body + _FIXED_BYTES[tag & 7]
            continue
        value, body = _varint(data, body)
        at = body + value * (tag & 7 == _NESTED)
        if at > end or tag & 7 not in (0, _NESTED):
            raise ValueError
        if tag & 7:
            yield tag >> 3, head, body, at


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for step in range(10):
        value |= (data[at + step] & 0x7F) << 7 * step
        if data[at + step] < 0x80:
            return value, at + step + 1
    raise ValueError
