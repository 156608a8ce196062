"""Whether rival pieces of code gave the same answer."""

import contextlib
import copy
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field
from typing import Any

from perflab.accuracy.comparison import DIFFER, MATCH, NOT_CHECKED
from perflab.accuracy.values import compare_values
from perflab.timing.benchmarks import NO_VALUE

_MOST_ITEMS_COPIED = 1000


@dataclass
class Values:
    """Each is compared, as it comes, with a copy of the first: a later call may fill the same buffer again."""

    statuses: dict[str, str] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    _first: tuple[str, object] | None = None

    def add(self, name: str, value: object, is_last: bool = False) -> None:
        if isinstance(value, Iterator | Awaitable):
            self.findings.append(
                f"{name!r} returns an iterator or awaitable, whose work is not timed unless the code consumes it."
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
