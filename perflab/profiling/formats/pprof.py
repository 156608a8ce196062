"""pprof's gzipped protocol buffer."""

import functools
import gzip
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from perflab.core.paths import whole_text
from perflab.core.result import Result
from perflab.profiling.profile import Frame, Profile, whole_stacks

# Of profile.proto in github.com/google/pprof, the fields that are written, by number. The names are ours.
_SCHEMA = {
    "ValueType": {"type": 1, "unit": 2},
    "Label": {"key": 1, "text": 2},
    "Sample": {"location_id": 1, "value": 2, "label": 3},
    "Line": {"function_id": 1, "line": 2},
    "Location": {"id": 1, "lines": 4},
    "Function": {"id": 1, "name": 2, "filename": 4, "start_line": 5},
    "Profile": {"kind": 1, "sample": 2, "location": 4, "function": 5, "strings": 6, "time_ns": 9, "duration_ns": 10},
}
_MESSAGES = {name.lower(): name for name in ("Label", "Sample", "Location", "Function")}
_MESSAGES |= {"kind": "ValueType", "lines": "Line"}


def write(result: Result) -> bytes:
    profile = Profile.of(result)
    kind, unit, scale = ("inuse_space", "bytes", 1.0) if profile.unit == "bytes" else ("wall", "nanoseconds", 1e9)
    strings: dict[str, int] = {"": 0}
    frames: dict[Frame, int] = {}

    def text(value: str) -> int:
        return strings.setdefault(value, len(strings))

    times = {"time_ns": result.created.timestamp(), "duration_ns": result.meta.get("wall_s", 0)}
    made = _profile_class()(**{name: round(seconds * 1e9) for name, seconds in times.items()})
    made.kind.add(type=text(kind), unit=text(unit))
    for (thread, stack), own in whole_stacks(profile).items():
        places = [frames.setdefault(frame, len(frames) + 1) for frame in reversed(stack)]
        made.sample.add(location_id=places, value=[round(own * scale)]).label.add(key=text("thread"), text=text(thread))
    for frame, number in frames.items():
        made.location.add(id=number).lines.add(function_id=number, line=frame.line)
        # With no system name, pprof leaves the name alone. It would take <module> for a C++ template, and cut it.
        made.function.add(id=number, name=text(frame.function), filename=text(frame.file), start_line=frame.line)
    made.strings.extend(map(whole_text, strings))
    return gzip.compress(made.SerializeToString(), mtime=0)


@functools.cache
def _profile_class() -> Any:
    file, pool = descriptor_pb2.FileDescriptorProto(name="pprof", syntax="proto3"), descriptor_pool.DescriptorPool()
    for title, fields in _SCHEMA.items():
        message = file.message_type.add(name=title)
        for name, number in fields.items():
            kind = {"type_name": _MESSAGES[name]} if name in _MESSAGES else {"type": "TYPE_INT64"}
            many = name in (*_MESSAGES, "location_id", "value", "strings")
            kind = {"type": "TYPE_STRING"} if name == "strings" else kind
            message.field.add(name=name, number=number, label="LABEL_REPEATED" if many else "LABEL_OPTIONAL", **kind)
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Profile"))
