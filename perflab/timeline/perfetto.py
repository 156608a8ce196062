"""Perfetto's protobuf: Chrome's events written as track events."""

import itertools
import json
import zlib
from collections import defaultdict
from typing import Any

from perflab.core.errors import missing_extra
from perflab.core.result import Result
from perflab.timeline.chrome_json import Event, raw
from perflab.timeline.lanes import spread
from perflab.timeline.own_format import HEADER, chrome_events

BEGIN, END, INSTANT, _COUNTER = 1, 2, 3, 4
VALUES = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value"}
# Perfetto wants ids of 32 bits, and takes 0 for the kernel's. The true ones go into a track's description.
_STAND_IN = 7 << 28


def protos() -> Any:
    try:
        from perfetto.protos.perfetto.trace import perfetto_trace_pb2
    except ImportError:
        raise missing_extra("A Perfetto trace", "profilers") from None
    return perfetto_trace_pb2


class _Writer:
    def __init__(self) -> None:
        self.trace = protos().Trace()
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
                made.debug_annotations.add(name=key, **{VALUES[type(value)]: value})
        return made

    def slices(self, pid: Any, kind: str, key: Any, events: list[Event]) -> None:
        timed = [(start := round(each.ts * 1000), start + round(each.dur * 1000), each) for each in events]
        timed.sort(key=lambda each: (each[0], -each[1]))
        stacks: dict[int, list[int]] = defaultdict(list)
        for (start, end, event), lane in zip(timed, spread([(*each[:2], 0) for each in timed]), strict=True):
            stack = stacks[track := self.track(pid, kind, key, lane)]
            while stack and stack[-1] <= start:
                self.event(END, track, stack.pop())
            self.event(BEGIN, track, start, event)
            stack.append(end)
        for track, stack in stacks.items():
            while stack:
                self.event(END, track, stack.pop())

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
    writer.event(INSTANT, writer.track(header.pid), 0, Event("i", HEADER, HEADER, args=packed))
    lanes: dict[tuple[Any, str, Any], list[Event]] = defaultdict(list)
    for event in events:
        if event.ph in "Xb":
            lanes[(event.pid, "thread", event.tid) if event.ph == "X" else (event.pid, "steps", "steps")].append(event)
        elif event.ph == "e":
            begun = lanes[event.pid, "steps", "steps"][-1]
            begun.dur = event.ts - begun.ts
        elif event.ph == "i":
            writer.event(INSTANT, writer.track(event.pid, "thread", event.tid), max(0, round(event.ts * 1000)), event)
        elif event.ph == "C":
            made = writer.event(
                _COUNTER, writer.track(event.pid, "counter", event.name), max(0, round(event.ts * 1000))
            )
            made.counter_value = event.arguments()["bytes"]
    for (pid, kind, key), own in lanes.items():
        writer.slices(pid, kind, key, own)
    data: bytes = writer.trace.SerializeToString()
    return data
