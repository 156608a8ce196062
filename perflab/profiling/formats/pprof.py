"""pprof's gzipped protocol buffer, as in profile.proto of github.com/google/pprof. The numbers are its fields."""

import gzip

from perflab.core.result import Result
from perflab.profiling.formats.paths import Frame, whole_stacks
from perflab.profiling.profile import Profile


def write(result: Result) -> bytes:
    profile = Profile.of(result)
    kind, unit, scale = ("inuse_space", "bytes", 1.0) if profile.unit == "bytes" else ("wall", "nanoseconds", 1e9)
    strings: dict[str, int] = {"": 0}
    frames: dict[Frame, int] = {}

    def text(value: str) -> int:
        return strings.setdefault(value, len(strings))

    parts = [_field(1, _field(1, text(kind)) + _field(2, text(unit)))]
    for (thread, stack), own in whole_stacks(profile).items():
        locations = b"".join(_varint(frames.setdefault(frame, len(frames) + 1)) for frame in reversed(stack))
        label = _field(1, text("thread")) + _field(2, text(thread))
        parts.append(_field(2, _field(1, locations) + _field(2, _varint(round(own * scale))) + _field(3, label)))
    for frame, number in frames.items():
        parts.append(_field(4, _field(1, number) + _field(4, _field(1, number) + _field(2, frame.line))))
        # With no system name, pprof leaves the name alone. It would take <module> for a C++ template, and cut it.
        names = _field(2, text(frame.function)) + _field(4, text(frame.file))
        parts.append(_field(5, _field(1, number) + names + _field(5, frame.line)))
    parts += [_field(6, value.encode(errors="replace")) for value in strings]
    parts.append(_field(9, round(result.created.timestamp() * 1e9)))
    parts.append(_field(10, round(result.meta.get("wall_s", 0) * 1e9)))
    return gzip.compress(b"".join(parts), mtime=0)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
