"""speedscope's JSON: https://www.speedscope.app/file-format-schema.json."""

import json
import math
import re
from typing import Any

from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.core.version import VERSION
from perflab.profiling.formats.frames import Forest, grouped, site_of
from perflab.profiling.profile import Profile, rows
from perflab.profiling.record import Node, Site
from perflab.profiling.recorder import Recording
from perflab.profiling.tally import Tally

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
_SCALES = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9, "bytes": 1.0, "none": 0.01}
_DISTORTIONS = {
    "py-spy": "py-spy counts each sample as a fixed time, and leaves out waiting unless it was given --idle.",
    "pyinstrument": "pyinstrument slows each call, so many small calls look dearer than they are.",
}


def recognises(document: Document) -> bool:
    if not document.head.startswith("{"):
        return False
    return "speedscope.app" in document.head[:2000] or bool(
        re.search(r'"shared"\s*:\s*\{\s*"frames"|"type"\s*:\s*"(evented|sampled)"', document.head)
    )


def read(documents: list[Document]) -> tuple[Recording, str]:
    tally, units, exporter = Tally(), set(), ""
    for document in documents:
        try:
            data = json.loads(document.text)
            exporter = str(data.get("exporter")).partition("@")[0]
            forest = Forest(lines_run=exporter == "py-spy")
            sites = [_site(frame) for frame in data["shared"]["frames"]]
            for index, profile in enumerate(data["profiles"]):
                units.add(profile["unit"])
                root = forest.root(index, _thread_name(str(profile.get("name", index)), exporter))
                {"sampled": _sampled, "evented": _evented}[profile["type"]](profile, sites, root)
        except json.JSONDecodeError as error:
            raise PerflabError(f"{document.name!r} is not valid JSON: {error.msg} (line {error.lineno}).") from None
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            cause = f"it lacks or misspells {error}" if isinstance(error, KeyError) else error
            raise PerflabError(f"{document.name!r} is a damaged speedscope file: {cause}.") from None
        forest.add_to(tally)
    if "bytes" in units and len(units) > 1:
        raise PerflabError("These profiles hold both bytes and times, which can't be merged.")
    distortion = _DISTORTIONS.get(exporter, "The file doesn't say how it was recorded, or what that distorts.")
    if "none" in units:
        distortion = "The file has counts with no unit. The times here take each as 10 ms; the shares hold regardless."
    return Recording(tally, "bytes" if "bytes" in units else "s"), distortion


def write(result: Result) -> str:
    """As events, which take space in proportion to the tree however deep it is."""
    profile = Profile.of(result)
    frames: dict[tuple[Any, ...], int] = {}
    threads = []
    for thread, stacks in profile.stacks.groupby("thread", sort=False):
        events, path, now = [], list[int](), 0.0
        for depth, own, *frame in [*rows(stacks, "depth", "own", "function", "file", "line"), (0, None)]:
            while len(path) > depth:
                events.append({"type": "C", "frame": path.pop(), "at": now})
            if own is not None:
                path.append(frames.setdefault(tuple(frame), len(frames)))
                events.append({"type": "O", "frame": path[-1], "at": now})
                now += own
        unit = "bytes" if profile.unit == "bytes" else "seconds"
        threads.append(
            {"type": "evented", "name": thread, "unit": unit, "startValue": 0, "endValue": now, "events": events}
        )
    shared = [{"name": name, "file": file} | ({"line": line} if line else {}) for name, file, line in frames]
    head = {"$schema": _SCHEMA, "name": result.name, "exporter": f"perflab@{VERSION}"}
    return json.dumps(head | {"shared": {"frames": shared}, "profiles": threads}, separators=(",", ":"))


def _site(frame: dict[str, Any]) -> Site | None:
    """None for the frame in which pyinstrument puts its caller's self time."""
    if frame["name"] == "[self]":
        return None
    return site_of(str(frame["name"]), str(frame.get("file") or ""), min(max(0, int(frame.get("line") or 0)), 2**31))


def _thread_name(name: str, exporter: str) -> str:
    parts = re.fullmatch(r'(Thread \w+) "(.*)"', name)
    return "MainThread" if exporter == "pyinstrument" else (parts[2] or parts[1]) if parts else name


def _sampled(profile: dict[str, Any], sites: list[Site | None], root: Node) -> None:
    scale = _SCALES[profile["unit"]]
    if len(profile["samples"]) != len(profile["weights"]):
        raise ValueError("its samples and weights differ in number")
    for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
        node = root
        for site in grouped(filter(None, (_at(sites, index) for index in stack))) or [Site("<unattributed>")]:
            node = node.child(site)
        node.own += _amount(weight) * scale


def _evented(profile: dict[str, Any], sites: list[Site | None], root: Node) -> None:
    scale, path, seen = _SCALES[profile["unit"]], [root], 0.0
    for event in profile["events"]:
        if len(path) > 1:
            path[-1].own += _amount(event["at"] - seen) * scale
        seen = event["at"]
        if event["type"] == "O":
            site = _at(sites, event["frame"])
            path.append(path[-1].child(site) if site else path[-1])
        elif len(path) > 1:
            path.pop()
        else:
            raise ValueError("it closes a frame that is not open")
    if len(path) > 1:
        path[-1].own += _amount(profile["endValue"] - seen) * scale


def _at(sites: list[Site | None], index: int) -> Site | None:
    if not 0 <= index < len(sites):
        raise ValueError(f"it has no frame {index}")
    return sites[index]


def _amount(value: float) -> float:
    if not math.isfinite(value) or value < -1e-6:
        raise ValueError(f"it has a span of {value}")
    return max(0.0, value)
