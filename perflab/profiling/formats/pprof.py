"""pprof's gzipped protocol buffer."""

import contextlib
import functools
import gzip
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.paths import whole_text
from perflab.core.result import Result
from perflab.profiling.formats.frames import Forest, grouped, site_of
from perflab.profiling.profile import Frame, Profile, whole_stacks
from perflab.profiling.record import Site
from perflab.profiling.recorder import Recording
from perflab.profiling.tally import Tally

# Of profile.proto in github.com/google/pprof, the fields that are used, by number. The names are ours.
_SCHEMA = {
    "ValueType": {"type": 1, "unit": 2},
    "Label": {"key": 1, "text": 2},
    "Sample": {"location_id": 1, "value": 2, "label": 3},
    "Line": {"function_id": 1, "line": 2},
    "Location": {"id": 1, "lines": 4},
    "Function": {"id": 1, "name": 2, "filename": 4, "start_line": 5},
    "Profile": {"kind": 1, "sample": 2, "location": 4, "function": 5, "strings": 6, "time_ns": 9, "duration_ns": 10},
}
_UNITS = {"nanoseconds": ("s", 1e-9), "microseconds": ("s", 1e-6), "milliseconds": ("s", 1e-3)}
_UNITS |= {"seconds": ("s", 1.0), "bytes": ("bytes", 1.0)}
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


def recognises(document: Document) -> bool:
    """Its table of strings starts with an empty one."""
    return b"\x32\x00" in document.data and _parsed(document) is not None


def _parsed(document: Document) -> Any:
    with contextlib.suppress(DecodeError):
        found = _profile_class().FromString(document.data)
        return found if found.kind and found.strings[:1] == [""] else None
    return None


def read(documents: list[Document]) -> tuple[Recording, str]:
    forest, tally, units = Forest(lines_run=True), Tally(), set[str]()
    for document in documents:
        try:
            units.add(_add(_parsed(document), document.name, forest))
        except (IndexError, KeyError):
            raise PerflabError(f"{document.name!r} is damaged: it refers to something that it doesn't hold.") from None
    if len(units) > 1:
        raise PerflabError("These profiles hold both bytes and times, which can't be merged.")
    forest.add_to(tally)
    return Recording(tally, units.pop()), "The file doesn't say in which mode it was recorded, or what that distorts."


def _add(found: Any, name: str, forest: Forest) -> str:
    """Of its kinds of value, the last that is a time or a size. It gives the unit."""
    text, functions = found.strings, {each.id: each for each in found.function}
    known = [(place, *_UNITS[text[each.unit]]) for place, each in enumerate(found.kind) if text[each.unit] in _UNITS]
    if not known:
        raise PerflabError(f"{name!r} holds only counts of {text[found.kind[-1].type]!r}, and no times or sizes.")

    def site(line: Any) -> Site:
        function = functions[line.function_id]
        return site_of(text[function.name], text[function.filename], function.start_line or line.line)

    # A location has several lines where calls were inlined. The innermost comes first, there as in a sample.
    sites = {each.id: list(map(site, each.lines)) or [Site("<unknown native code>")] for each in found.location}
    place, unit, scale = known[-1]
    for sample in (each for each in found.sample if each.value[place] > 0):
        thread = next((text[each.text] for each in sample.label if text[each.key] == "thread"), name)
        node, stack = forest.root((name, thread), thread), [each for at in sample.location_id for each in sites[at]]
        for each in grouped(reversed(stack)) or [Site("<unattributed>")]:
            node = node.child(each)
        node.own += sample.value[place] * scale
    return unit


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
