"""Perfetto's protobuf: Chrome's events written as track events, and track events read as Chrome's."""

import itertools
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from perflab.core.document import Document
from perflab.core.errors import missing_extra
from perflab.core.result import Result
from perflab.timeline.chrome_json import Event, Parsed, raw
from perflab.timeline.lanes import spread
from perflab.timeline.own_format import HEADER, STEP, chrome_events

_BEGIN, _END, _INSTANT, _COUNTER = 1, 2, 3, 4
_PACKET = 0x0A
_VALUES = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value"}
# Perfetto wants ids of 32 bits, and takes 0 for the kernel's. The true ones go into a track's description.
_STAND_IN = 7 << 28


def _protos() -> Any:
    try:
        from perfetto.protos.perfetto.trace import perfetto_trace_pb2
    except ImportError:
        raise missing_extra("A Perfetto trace", "profilers") from None
    return perfetto_trace_pb2


class _Writer:
    def __init__(self) -> None:
        self.trace = _protos().Trace()
        self.names: dict[tuple[Any, ...], str] = {}
        self._tracks: dict[tuple[Any, ...], int] = {}

    def track(self, pid: Any, kind: str = "process", key: Any = None, lane: int = 0) -> int:
        if (identity := (pid, kind, key, lane)) in self._tracks:
            return self._tracks[identity]
        parent = 0 if kind == "process" else self.track(pid, kind, key) if lane else self.track(pid)
        track = self._packet().track_descriptor
        track.uuid = self._tracks[identity] = len(self._tracks) + 1
        if kind == "process":
            track.process.pid, track.process.process_name = _small(pid), self.names.get((pid,), "")
        elif kind == "thread" and not lane:
            track.thread.pid, track.thread.tid = _small(pid), _small(key)
            track.thread.thread_name = self.names.get((pid, key), "")
        else:
            track.parent_uuid, track.name = parent, f"lane {lane + 1}" if lane else key
        if kind == "counter":
            track.counter.unit = track.counter.UNIT_SIZE_BYTES
        if kind == "thread" and (_small(pid), _small(key), lane) != (pid, key, 0):
            track.description = json.dumps([pid, key])
        return int(track.uuid)

    def event(self, kind: int, track: int, time: int, event: Event | None = None) -> Any:
        packet = self._packet()
        packet.timestamp, made = time, packet.track_event
        made.type, made.track_uuid = kind, track
        if event:
            made.name = event.name
            made.categories.append(event.cat)
            for key, value in event.arguments().items() if len(event.args) > 2 else ():
                made.debug_annotations.add(name=key, **{_VALUES[type(value)]: value})
        return made

    def slices(self, pid: Any, kind: str, key: Any, events: list[Event]) -> None:
        timed = [(start := round(each.ts * 1000), start + round(each.dur * 1000), each) for each in events]
        timed.sort(key=lambda each: (each[0], -each[1]))
        stacks: dict[int, list[int]] = defaultdict(list)
        for (start, end, event), lane in zip(timed, spread([(*each[:2], 0) for each in timed]), strict=True):
            stack = stacks[track := self.track(pid, kind, key, lane)]
            while stack and stack[-1] <= start:
                self.event(_END, track, stack.pop())
            self.event(_BEGIN, track, start, event)
            stack.append(end)
        for track, stack in stacks.items():
            while stack:
                self.event(_END, track, stack.pop())

    def _packet(self) -> Any:
        return self.trace.packet.add(trusted_packet_sequence_id=1)


def _small(number: int) -> int:
    return number if 0 < number < 1 << 31 else _STAND_IN + zlib.crc32(str(number).encode()) % (1 << 28)


def perfetto_bytes(result: Result) -> bytes:
    writer = _Writer()
    header, *events = chrome_events(result)
    for event in itertools.takewhile(lambda each: each.ph == "M", events):
        writer.names[(event.pid,) if event.name == "process_name" else (event.pid, event.tid)] = event.arguments()[
            "name"
        ]
    # As text: Perfetto's viewer crashes on nested values in a JSON annotation.
    packed = raw({HEADER: bytes(header.args).decode()})
    writer.event(_INSTANT, writer.track(header.pid), 0, Event("i", HEADER, HEADER, args=packed))
    lanes: dict[tuple[Any, str, Any], list[Event]] = defaultdict(list)
    for event in events:
        if event.ph in "Xb":
            lanes[(event.pid, "thread", event.tid) if event.ph == "X" else (event.pid, "steps", "steps")].append(event)
        elif event.ph == "e":
            begun = lanes[event.pid, "steps", "steps"][-1]
            begun.dur = event.ts - begun.ts
        elif event.ph == "i":
            writer.event(_INSTANT, writer.track(event.pid, "thread", event.tid), max(0, round(event.ts * 1000)), event)
        elif event.ph == "C":
            made = writer.event(
                _COUNTER, writer.track(event.pid, "counter", event.name), max(0, round(event.ts * 1000))
            )
            made.counter_value = event.arguments()["bytes"]
    for (pid, kind, key), own in lanes.items():
        writer.slices(pid, kind, key, own)
    data: bytes = writer.trace.SerializeToString()
    return data


def is_perfetto_trace(document: Document) -> bool:
    """A run of packets. Text may start with a line feed too, but doesn't go on so, or lacks control bytes."""
    ends = list(itertools.islice(_packet_ends(document.data), 3))
    whole = len(ends) == 3 or ends[-1:] == [len(document.data)]
    return whole and any(byte < 9 for byte in document.data[: ends[-1]])


def _packet_ends(data: bytes) -> Iterator[int]:
    place = 0
    while place < len(data) and data[place] == _PACKET:
        length = 0
        for shift, byte in enumerate(data[place + 1 : place + 6]):
            length |= (byte & 0x7F) << 7 * shift
            if byte < 0x80:
                place += shift + 2 + length
                break
        else:
            return
        if place <= len(data):
            yield place


def parse_perfetto(document: Document) -> Parsed:
    """Track events only: what the kernel's tracers wrote is passed over."""
    from google.protobuf.message import DecodeError

    trace, damage = _protos().Trace(), "is cut off; what came before was read" if document.cut_short else ""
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
    return Parsed(list(_Reader(trace.packet).events()), None, damage)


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
                yield Event("M", "process_name", pid=self._true_pid(pid), args=raw({"name": name}))
            elif name := track.thread.thread_name or ("" if track.description else track.name):
                yield Event("M", "thread_name", pid=pid, tid=tid, args=raw({"name": name}))
        interned: dict[tuple[int, str, int], str] = {}
        stacks: dict[int, list[Event]] = defaultdict(list)
        for packet in self._packets:
            sequence = packet.trusted_packet_sequence_id
            if packet.HasField("interned_data"):
                for kind in ("event_names", "event_categories"):
                    interned |= {(sequence, kind, each.iid): each.name for each in getattr(packet.interned_data, kind)}
            found, ts = packet.track_event, packet.timestamp / 1000
            pid, tid = self._lanes.get(found.track_uuid, (0, f"track {found.track_uuid}"))
            if found.type == _END and (stack := stacks[found.track_uuid]):
                begun = stack.pop()
                begun.ph, begun.dur = "X", ts - begun.ts
            elif found.type in (_BEGIN, _INSTANT):
                name = found.name or interned.get((sequence, "event_names", found.name_iid), "")
                cats = found.categories or [
                    interned.get((sequence, "event_categories", i), "") for i in found.category_iids
                ]
                event = Event("B", name, ",".join(cats), ts, pid=pid, tid=tid, args=raw(_annotations(found)))
                if found.type == _BEGIN:
                    stacks[found.track_uuid].append(event)
                elif event.cat == name == HEADER:
                    event.ph, event.args = "M", msgspec.Raw(str(event.arguments().get(HEADER)).encode())
                else:
                    event.ph = "i"
                if event.cat != STEP:
                    yield event

    def _lane(self, track: Any) -> tuple[Any, Any]:
        try:
            pid, tid = msgspec.json.decode(track.description, type=tuple[int, int])
        except msgspec.DecodeError:
            if track.HasField("thread"):
                return track.thread.pid, track.thread.tid
            owner = self._tracks.get(track.parent_uuid, track)
            return track.process.pid or owner.process.pid or owner.thread.pid, f"track {track.uuid}"
        return pid, tid

    def _true_pid(self, pid: int) -> Any:
        return next((self._lanes[uuid][0] for uuid, track in self._tracks.items() if track.thread.pid == pid), pid)


def _annotations(event: Any) -> dict[str, Any]:
    kinds = ((each, each.WhichOneof("value")) for each in event.debug_annotations)
    return {each.name: getattr(each, kind) for each, kind in kinds if kind in _VALUES.values()}
