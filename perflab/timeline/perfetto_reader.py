"""Perfetto's track events, read as Chrome's."""

import contextlib
import io
import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from google.protobuf import empty_pb2, proto
from google.protobuf.message import DecodeError

from perflab.core import limits
from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.timeline.chrome_json import Event, Parsed, raw
from perflab.timeline.own_format import HEADER, STEP
from perflab.timeline.perfetto import BEGIN, END, INSTANT, VALUES, protos

_PACKET = b"\n"
_BOOT_TIME, _FIRST_LOCAL_CLOCK = 6, 64


def is_perfetto_trace(document: Document) -> bool:
    """A run of packets. Text may start with a line feed too, but doesn't go on so, or lacks control bytes."""
    ends = list(itertools.islice(_packet_ends(document.data), 3))
    whole = len(ends) == 3 or ends[-1:] == [len(document.data)]
    return whole and any(byte < 9 for byte in document.data[: ends[-1]])


def _packet_ends(data: bytes) -> Iterator[int]:
    """Up to the first that is cut off or damaged."""
    stream = io.BytesIO(data)
    with contextlib.suppress(DecodeError, ValueError, OverflowError):
        while stream.read(1) == _PACKET and proto.parse_length_prefixed(empty_pb2.Empty, stream) is not None:
            yield stream.tell()


def parse_perfetto(document: Document) -> Parsed:
    """Track events only: what the kernel's tracers wrote is passed over."""
    trace, damage = protos().Trace(), "is cut off; what came before was read" if document.cut_short else ""
    try:
        trace.ParseFromString(document.data)
    except DecodeError:
        trace.Clear()
        damage = "is cut off or damaged; what came before was read"
        try:
            for start, end in itertools.pairwise([0, *_packet_ends(document.data)]):
                trace.MergeFromString(document.data[start:end])
        except DecodeError:
            del trace.packet[-1:]
    try:
        packets = list(_unpacked(trace.packet, repr(document.name)))
    except (DecodeError, zlib.error):
        raise PerflabError(f"{document.name!r} has a compressed part that is damaged.") from None
    return Parsed(list(_Reader(packets).events()), None, damage)


def _unpacked(packets: Any, thing: str) -> Iterator[Any]:
    """A recording with compression on has its packets deflated, a few hundred kB at a time."""
    packed = unpacked = 0
    for packet in packets:
        if packet.compressed_packets:
            data = zlib.decompressobj().decompress(packet.compressed_packets, limits.FREE_EXPANSION)
            packed, unpacked = packed + len(packet.compressed_packets), unpacked + len(data)
            limits.check_expansion(packed, unpacked, thing)
            yield from protos().Trace.FromString(data).packet
        else:
            yield packet


@dataclass
class _Clock:
    """`zero` is the trace's time at a reading of 0. `last` is None unless each reading is a step from the last."""

    zero: int = 0
    unit_ns: int = 1
    last: int | None = None


@dataclass
class _Sequence:
    """What one writer has said so far, and leaves out of its later packets. `shared` has the system's clocks."""

    shared: dict[int, _Clock]
    clocks: dict[int, _Clock] = field(default_factory=dict)
    interned: dict[tuple[str, int], str] = field(default_factory=dict)
    clock: int = _BOOT_TIME
    track: int = 0

    def take(self, packet: Any) -> float:
        """Note what the packet sets, and give its time in microseconds."""
        if packet.HasField("trace_packet_defaults"):
            defaults = packet.trace_packet_defaults
            self.clock, self.track = defaults.timestamp_clock_id, defaults.track_event_defaults.track_uuid
        if packet.HasField("interned_data"):
            for kind in ("event_names", "event_categories"):
                self.interned |= {(kind, each.iid): _text(each.name) for each in getattr(packet.interned_data, kind)}
        if packet.HasField("clock_snapshot"):
            self._align(packet.clock_snapshot.clocks)
            return 0.0
        number, reading = packet.timestamp_clock_id or self.clock, packet.timestamp
        if (clock := self.clocks.get(number) or self.shared.get(number)) is None:
            return float(reading / 1000)
        if clock.last is not None:
            reading = clock.last = clock.last + reading
        return float((clock.zero + reading * clock.unit_ns) / 1000)

    def _align(self, readings: Any) -> None:
        """All were read at one moment, which one known clock places."""
        known = [each for each in readings if each.clock_id in self.shared] or readings
        for anchor in sorted(known, key=lambda each: (each.clock_id != _BOOT_TIME, each.clock_id))[:1]:
            now = self.shared.get(anchor.clock_id, _Clock()).zero + anchor.timestamp * (anchor.unit_multiplier_ns or 1)
            for each in readings:
                unit, last = each.unit_multiplier_ns or 1, each.timestamp if each.is_incremental else None
                clocks = self.clocks if each.clock_id >= _FIRST_LOCAL_CLOCK else self.shared
                clocks[each.clock_id] = _Clock(now - each.timestamp * unit, unit, last)


class _Reader:
    def __init__(self, packets: Any) -> None:
        self._packets = packets
        self._tracks = {
            each.track_descriptor.uuid: each.track_descriptor for each in packets if each.HasField("track_descriptor")
        }
        self._lanes = {uuid: self._lane(track) for uuid, track in self._tracks.items()}

    def events(self) -> Iterator[Event]:
        """A slice is given as it begins, and filled in when it ends."""
        for uuid, track in self._tracks.items():
            pid, tid = self._lanes[uuid]
            if name := track.process.process_name:
                yield Event("M", "process_name", pid=self._true_pid(pid), args=raw({"name": _text(name)}))
            elif name := track.thread.thread_name or ("" if track.description else track.name):
                yield Event("M", "thread_name", pid=pid, tid=tid, args=raw({"name": _text(name)}))
        clocks = {_BOOT_TIME: _Clock()}
        sequences: dict[int, _Sequence] = defaultdict(lambda: _Sequence(clocks))
        stacks: dict[int, list[Event]] = defaultdict(list)
        for packet in self._packets:
            sequence, found = sequences[packet.trusted_packet_sequence_id], packet.track_event
            ts, interned = sequence.take(packet), sequence.interned
            uuid = found.track_uuid if found.HasField("track_uuid") else sequence.track
            pid, tid = self._lanes.get(uuid, (0, f"track {uuid}"))
            if found.type == END and (stack := stacks[uuid]):
                begun = stack.pop()
                begun.ph, begun.dur = "X", ts - begun.ts
            elif found.type in (BEGIN, INSTANT):
                name = _text(found.name) or interned.get(("event_names", found.name_iid), "")
                cats = list(map(_text, found.categories))
                cats = cats or [interned.get(("event_categories", each), "") for each in found.category_iids]
                event = Event("B", name, ",".join(cats), ts, pid=pid, tid=tid, args=raw(_annotations(found)))
                if found.type == BEGIN:
                    stacks[uuid].append(event)
                elif event.cat == name == HEADER:
                    event.ph, event.args = "M", msgspec.Raw(str(event.arguments().get(HEADER)).encode())
                else:
                    event.ph = "i"
                if event.cat != STEP:
                    yield event

    def _lane(self, track: Any) -> tuple[Any, Any]:
        try:
            pid, tid = msgspec.json.decode(track.description, type=tuple[int, int])
        except (ValueError, msgspec.DecodeError):
            if track.HasField("thread"):
                return track.thread.pid, track.thread.tid
            owner = self._tracks.get(track.parent_uuid, track)
            return track.process.pid or owner.process.pid or owner.thread.pid, f"track {track.uuid}"
        return pid, tid

    def _true_pid(self, pid: int) -> Any:
        return next((self._lanes[uuid][0] for uuid, track in self._tracks.items() if track.thread.pid == pid), pid)


def _annotations(event: Any) -> dict[str, Any]:
    kinds = ((each, each.WhichOneof("value")) for each in event.debug_annotations)
    return {_text(each.name): _text(getattr(each, kind)) for each, kind in kinds if kind in VALUES.values()}


def _text(value: Any) -> Any:
    """protobuf gives bytes for a string that is not UTF-8."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value
