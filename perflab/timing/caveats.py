"""Whether rival pieces of code do the same work: their values, the data that they change, and caches."""

import contextlib
import copy
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from perflab.accuracy.comparison import DIFFER, MATCH, NOT_CHECKED
from perflab.accuracy.values import compare_values
from perflab.core.findings import caveats
from perflab.timing.benchmarks import NO_VALUE
from perflab.timing.shared_state import Reach

# Any first call is slower by some microseconds, while code and data are fetched.
_LEAST_EXTRA_S = 3e-4
_SLOW_FIRST, _SLOW_FIRST_WITH_A_CHANGE = 10, 3
# A buffer that is filled again is the same object too, but doesn't save this much.
_CACHED_SPEED_UP = 5
_MOST_ITEMS_COPIED = 1000


@dataclass(frozen=True)
class Caveat:
    """`clause` goes beside the verdicts of the `variants`. With the baseline among them, it goes beside all."""

    variants: tuple[str, ...]
    clause: str
    finding: str


@dataclass
class _Watched:
    once: Callable[[], Any]
    reach: Reach
    changed: list[int] = field(default_factory=list)
    returned: int | None = None
    cache_hit: str = ""

    @property
    def fills_a_buffer(self) -> bool:
        """It returns an array that it knows by a name, and not as an item of a table."""
        name, data = self.reach.data.get(self.returned or 0, ("", None))
        return hasattr(data, "shape") and "[" not in name


@dataclass
class Caveats:
    """It is told of each first call, and of the batches that follow, all outside the timed part."""

    _watched: dict[str, _Watched] = field(default_factory=dict)

    @contextlib.contextmanager
    def first_call(self, name: str, once: Callable[[], Any]) -> Iterator[None]:
        watched = self._watched[name] = _Watched(once, Reach.of(once))
        before = watched.reach.snapshot()
        yield
        watched.changed = watched.reach.changed_since(before)

    def returned(self, name: str, value: object) -> None:
        self._watched[name].returned = id(value)

    @contextlib.contextmanager
    def later_calls(self, name: str) -> Iterator[None]:
        """A cache that also misses is at work within a call, as in a recursion that clears it first."""
        if (watched := self._watched.get(name)) is None or not watched.reach.caches:
            yield
            return
        before = watched.reach.cache_counts()
        yield
        counts = watched.reach.cache_counts().items()
        hit = (key for key, (hits, misses) in counts if hits > before[key][0] and misses == before[key][1])
        watched.cache_hit = next((watched.reach.caches[key][0] for key in hit), "")

    def found(self, first_s: Mapping[str, float], median_s: Mapping[str, float], awaited: bool) -> list[Caveat]:
        """`median_s` has the variants that were timed."""
        found, base = [], next(iter(median_s), "")
        for name, median in median_s.items():
            watched, first = self._watched[name], first_s[name]
            rival = max(median_s.values()) if name == base else median_s[base]
            factor = first / median if first - median > _LEAST_EXTRA_S and median > 0 else 1
            if caveat := self._changed_data(name, factor >= _SLOW_FIRST_WITH_A_CHANGE):
                found.append(caveat)
            elif watched.cache_hit:
                found.append(_cached(name, f"is answered from the cache of {watched.cache_hit}()"))
            elif factor >= _SLOW_FIRST and median < rival < 2 * first:
                found.append(_slow_first(name, factor))
            elif (
                median * _CACHED_SPEED_UP < rival
                and not (awaited or watched.fills_a_buffer)
                and _repeats_an_object(watched.once)
            ):
                found.append(_cached(name, "returns the same object every time, as from a cache"))
        return found

    def _changed_data(self, name: str, slow_first: bool) -> Caveat | None:
        own = self._watched[name]
        for key in own.changed:
            what, data = own.reach.data[key]
            users = {each: watched for each, watched in self._watched.items() if key in watched.reach.data}
            is_buffer = hasattr(data, "shape") and all(watched.returned == key for watched in users.values())
            if slow_first or (len(users) > 1 and not is_buffer):
                others = " and ".join(repr(each) for each in users if each != name)
                return Caveat(
                    tuple(users),
                    f"{name!r} changes {what}",
                    f"{name!r} changes `{what}` in place, so after its first call it{f' and {others}' * bool(others)} "
                    "ran on other data than at the start. Make a fresh copy in each call, and in every variant.",
                )
        return None


def _cached(name: str, clause: str) -> Caveat:
    return Caveat(
        (name,),
        f"{name!r} {clause}",
        f"{name!r} {clause}, so the timed calls skip the work of a first call. To time that work, clear the cache "
        "in each call.",
    )


def _slow_first(name: str, factor: float) -> Caveat:
    return Caveat(
        (name,),
        f"{name!r} is quick only after its first call",
        f"The first call of {name!r} took {factor:,.0f} times as long as the later ones. If it only imports or "
        "compiles, the ratio holds. If it fills a cache or changes its data, the later calls skip the work.",
    )


def _repeats_an_object(once: Callable[[], Any]) -> bool:
    """Python keeps one copy of small numbers and short texts, whatever makes them."""
    with contextlib.suppress(Exception):
        value = once()
        shared = value is None or value is NO_VALUE or (isinstance(value, int) and -5 <= value <= 256)
        return not shared and not (isinstance(value, str | bytes | tuple) and len(value) < 2) and value is once()
    return False


@dataclass
class Values:
    """Each is compared, as it comes, with a copy of the first: a later call may fill the same buffer again."""

    statuses: dict[str, str] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    _first: tuple[str, object] | None = None

    def add(self, name: str, value: object, is_last: bool = False) -> None:
        if isinstance(value, Iterator | Awaitable):
            self.findings += caveats(
                "lazy value",
                f"{name!r} returns an iterator or awaitable, whose work is not timed unless the code consumes it.",
            )
        self.statuses[name] = NOT_CHECKED
        if value is not NO_VALUE and self._first is None:
            self._first = None if is_last else (name, _copied(value))
        elif value is not NO_VALUE and self._first and (value is not None or self._first[1] is not None):
            self._compare(name, value, *self._first)

    def release(self) -> None:
        self._first = None

    def _compare(self, name: str, value: object, rival: str, expected: object) -> None:
        found = compare_values(expected, value)
        self.statuses[name] = found.status
        if found.status in (MATCH, DIFFER):
            self.statuses[rival] = MATCH
        if found.differs:
            self.findings.append(
                f"{name!r} and {rival!r} return different values: {found.mismatch}. Check that they do the same job."
            )


def _copied(value: Any) -> Any:
    """Of containers and arrays. Other objects may be anything, and stay as they are."""
    with contextlib.suppress(Exception):
        if type(value) in (list, tuple) and len(value) <= _MOST_ITEMS_COPIED:
            return type(value)(map(_copied, value))
        if type(value) is dict and len(value) <= _MOST_ITEMS_COPIED:
            return {key: _copied(each) for key, each in value.items()}
        if hasattr(value, "shape"):
            return value.detach().clone() if hasattr(value, "clone") else value.copy()
        if isinstance(value, list | dict | set | bytearray):
            return copy.copy(value)
    return value
