"""The `.prof` files of cProfile and pstats: a marshalled dict of functions, each with its callers."""

import marshal
import math
import re
from typing import Any

from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.profiling.formats.frames import site_of
from perflab.profiling.formats.unfolding import under_their_import, unfold
from perflab.profiling.profile import Profile, rows
from perflab.profiling.record import Site, ThreadRecord
from perflab.profiling.recorder import Recording
from perflab.profiling.tables import KEY
from perflab.profiling.tally import Sums, Tally

Key = tuple[str, int, str]
# A function's calls that are not recursive, all its calls, its own and its total time, and the like for each caller.
Stats = dict[Key, tuple[int, int, float, float, dict[Key, tuple[int, int, float, float]]]]

# Viewers draw one root, and a cell has one for each statement and thread. snakeviz also drops a lone function.
_ALL = ("~", 0, "<all>")
_START = re.compile(rb"[{\xfb](?:[)\xa9]\x03|[(\xa8]\x03\x00\x00\x00|0\Z)")
_METHOD = re.compile(r"<method '(\w+)' of '(?:(.*)\.)?(\w+)' objects>")
_BUILT_IN = re.compile(r"<(?:built-in method|built-in function|function) (?:([\w.]*)\.)?(\w+)(?: .*)?>")
_ESTIMATED = "The file has callers but no stacks, so the flame graph and the roll-up by package are estimates."


def recognises(document: Document) -> bool:
    return bool(_START.match(document.data))


def read(documents: list[Document]) -> tuple[Recording, str]:
    tally = Tally()
    sites: dict[int, Site] = {}
    functions: dict[int, Sums] = {}
    edges: dict[tuple[int, int], Sums] = {}

    def number(key: Key) -> int:
        site = _site(*key)
        sites.setdefault(tally.number(site), site)
        functions.setdefault(tally.number(site), Sums())
        return tally.number(site)

    for document in documents:
        try:
            for key, (outer, count, own, total, callers) in marshal.loads(document.data).items():
                if key != _ALL:
                    _add(functions[number(key)], count, outer, own, total)
                for caller, figures in callers.items():
                    if not isinstance(figures, tuple):  # The `profile` module counts calls, and no more.
                        figures = (figures, figures, own * figures / (count or 1), total * figures / (count or 1))
                    if caller != _ALL:
                        _add(edges.setdefault((number(caller), number(key)), Sums()), *figures)
        except (EOFError, ValueError, TypeError, AttributeError, OverflowError, MemoryError):
            raise PerflabError(f"{document.name!r} is a pstats file, but is damaged or cut short.") from None
    tally.add(ThreadRecord("all threads"), unfold(sites, functions, under_their_import(sites, functions, edges)))
    tally.functions, tally.edges = functions, edges
    counted = any(each.count for each in functions.values())
    slowed = "Counting calls slows each one, so many small calls look dearer than they are. " if counted else ""
    return Recording(tally, counted=counted, meta={"estimated_stacks": True}), slowed + _ESTIMATED


def write(result: Result) -> bytes:
    profile = Profile.of(result)
    if profile.unit != "s":
        raise PerflabError("A .prof file holds times, not bytes. Export this to .speedscope.json, .folded or .pprof.")
    return marshal.dumps(stats_of(profile))


def stats_of(profile: Profile, scale: float = 1.0) -> Stats:
    """Where calls were not counted, the counts are 0."""
    counts = ["calls", "primitive_calls"] if profile.counted else []
    stats: dict[Key, Any] = {}
    for *place, own, total, count, outer in _padded(rows(profile.functions, *KEY, "own", "total", *counts), counts):
        before = stats.get(_key(*place), (0, 0, 0.0, 0.0))
        stats[_key(*place)] = (*_plus(before, (outer, count, own * scale, total * scale)), {})
    ends = [*(f"caller_{column}" for column in KEY), *KEY]
    for *places, own, total, count, outer in _padded(rows(profile.edges, *ends, "own", "total", *counts), counts):
        callers, caller = stats[_key(*places[4:])][4], _key(*places[:4])
        callers[caller] = _plus(callers.get(caller, (0, 0, 0.0, 0.0)), (count, outer, own * scale, total * scale))
    roots = profile.stacks[profile.stacks["depth"] == 0].groupby(KEY)[["own", "total", "calls"]].sum().reset_index()
    if len(roots) > 1 or profile.edges.empty:
        stats[_ALL] = (0, 0, 0.0, profile.whole * scale, {})
        for *place, own, total, count in rows(roots, *KEY, "own", "total", "calls"):
            if _key(*place) in stats:
                stats[_key(*place)][4][_ALL] = (int(count), int(count), own * scale, total * scale)
    return stats


def _padded(table: Any, counts: list[str]) -> Any:
    return table if counts else ((*row, 0, 0) for row in table)


def _plus(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a + b for a, b in zip(first, second, strict=False))


def _key(function: str, file: str, line: int, qualified: str) -> Key:
    if not file.startswith("<built-in "):
        return file or "~", line, function
    module = "" if file == "<built-in method>" else f"{file[10:-1]}."
    owner = qualified.rpartition(".")[0]
    return (
        "~",
        0,
        f"<method '{function}' of '{module}{owner}' objects>" if owner else f"<built-in method {module}{function}>",
    )


def _site(file: str, line: int, name: str) -> Site:
    if file == "profile" and line == 0:
        return Site("<profile>")  # That module's own frames. It names one by a code object.
    if not (isinstance(file, str) and isinstance(name, str) and isinstance(line, int) and line < 2**31):
        raise TypeError
    if file not in ("~", ""):
        return site_of(name, file, max(line, 0))
    if parts := _METHOD.fullmatch(name):
        return Site.built_in(parts[1], parts[2] or "", f"{parts[3]}.{parts[1]}")
    if parts := _BUILT_IN.fullmatch(name):
        return Site.built_in(parts[2], parts[1] or "", parts[2])
    return Site(name)


def _add(sums: Sums, count: int, outer: int, own: float, total: float) -> None:
    if not math.isfinite(own + total) or count > 2**60:
        raise ValueError
    # pyinstrument writes -1 for the counts that it doesn't know.
    sums.count += max(0, int(count))
    sums.outer_count += max(0, int(outer))
    sums.own += max(0.0, own)
    sums.total += max(0.0, total)
