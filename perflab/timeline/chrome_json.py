"""The syntax of Chrome's trace format, whole or cut short, in array or object form."""

import contextlib
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from perflab.core.document import Document
from perflab.core.errors import PerflabError

_NO_ARGUMENTS = msgspec.Raw(b"{}")
_EVENTS_KEY = re.compile(r'"traceEvents"\s*:\s*\[')
_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}|(.))')
_GAP = re.compile(r"[\s,]*")


class Event(msgspec.Struct, gc=False, omit_defaults=True):
    """`args` is most of a file and is seldom needed, so it stays as text. Times are microseconds."""

    ph: str = ""
    name: str = ""
    cat: str = ""
    ts: float = math.nan
    dur: float = math.nan
    pid: int | str | None = None
    tid: int | str | None = None
    id: Any = None
    id2: Any = None
    args: msgspec.Raw = _NO_ARGUMENTS

    def arguments(self) -> dict[str, Any]:
        try:
            found = msgspec.json.decode(self.args)
        except (ValueError, msgspec.DecodeError):
            found = None
            with contextlib.suppress(ValueError):
                found = json.loads(bytes(self.args).decode(errors="replace"))
        return found if isinstance(found, dict) else {}


class _Wrapper(msgspec.Struct):
    traceEvents: list[Event]
    baseTimeNanoseconds: int | None = None
    viztracer_metadata: dict[str, Any] = {}


@dataclass(frozen=True)
class Parsed:
    """`base` is the Unix time, in nanoseconds, of timestamp 0. `damage` says what could not be read."""

    events: list[Event]
    base: int | None = None
    damage: str = ""


_DECODER = msgspec.json.Decoder(list[Event] | _Wrapper)


def is_chrome_trace(document: Document) -> bool:
    head = document.head
    if head.startswith("["):
        return bool(re.match(r"\[\s*\{", head) and re.search(r'"ph"\s*:', head))
    return head.startswith("{") and bool(_EVENTS_KEY.search(head) or b'"traceEvents"' in document.data)


def raw(arguments: object) -> msgspec.Raw:
    return msgspec.Raw(json.dumps(arguments, separators=(",", ":")).encode()) if arguments else _NO_ARGUMENTS


def parse(document: Document) -> Parsed:
    data = document.data if json.detect_encoding(document.data) == "utf-8" else document.text.encode()
    tail = data[-4096:].rstrip(b" \t\r\n,")
    if document.head.startswith("[") and tail.endswith(b"}") and not document.cut_short:
        # The format allows the closing bracket to be left out.
        data = data.rstrip(b" \t\r\n,") + b"]"
    try:
        found = _DECODER.decode(data)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return _salvage(document)
    if isinstance(found, list):
        return Parsed(found)
    viztracer = found.viztracer_metadata
    base = found.baseTimeNanoseconds or viztracer.get("baseTimeNanoseconds")
    lost = "lacks its earliest events, which overflowed viztracer's buffer" if viztracer.get("overflow") else ""
    return Parsed(found.traceEvents, base if isinstance(base, int) else None, lost)


def read_and_remove(path: Path) -> list[Event]:
    """For a file that a profiler has just written, and that may be large."""
    document = Document.read(path)
    path.unlink()
    return parse(document).events


def _salvage(document: Document) -> Parsed:
    """Event by event, which also lets through stray commas, NaN, control characters and numbers in quotes."""
    text = document.text
    # torch on Windows wrote paths as they are. In such a file the \n of torch\nn is no line break either.
    if any(each[1] for each in _ESCAPE.finditer(text)):
        text = re.sub(r'(\\[\\"])|\\', lambda found: found[1] or r"\\", text)
    opening = re.match(r"\s*\[", text) or _EVENTS_KEY.search(text)
    if opening is None:
        raise PerflabError(f"In {document.name!r}, traceEvents is not a list of events.")
    decode, events, place, damage = json.JSONDecoder(strict=False).raw_decode, [], opening.end(), ""
    while True:
        place = _GAP.match(text, place).end()  # type: ignore[union-attr]
        if place == len(text) and (document.cut_short or not document.head.startswith("[")):
            damage = "is cut off"
        if place == len(text) or text[place] == "]":
            break
        try:
            found, place = decode(text, place)
        except (ValueError, RecursionError):
            line = text.count("\n", 0, place) + 1
            followed = '"ph"' in text[place:].partition('"ph"')[2]
            damage = f"is damaged in the event at line {line}" if followed else "is cut off in the middle of an event"
            break
        if isinstance(found, dict):
            events.append(_event(found))
    base = re.search(r'"baseTimeNanoseconds"\s*:\s*(\d+)', text[: opening.end()] + text[place:])
    return Parsed(events, int(base[1]) if base else None, damage and f"{damage}; what came before was read")


def _event(found: dict[str, Any]) -> Event:
    event = Event(id=found.get("id"), id2=found.get("id2"), args=raw(found.get("args")))
    for key in ("ph", "name", "cat"):
        setattr(event, key, "" if found.get(key) is None else str(found[key]))
    for key in ("ts", "dur"):
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            setattr(event, key, float(found[key]))
    for key in ("pid", "tid"):
        setattr(event, key, found.get(key) if isinstance(found.get(key), int | None) else str(found[key]))
    return event
