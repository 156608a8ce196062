"""The search itself, which knows nothing of models."""

import bisect
from collections.abc import Callable, Sequence

# Given the passes that are on, the kind of fault that shows, or None.
Test = Callable[[Sequence[str]], str | None]


def guilty_sets(passes: Sequence[str], test: Test) -> list[list[str]]:
    """Sets that each cause a fault, and need all of their members for it. The last to run comes first in each.

    With the first of every set off, no fault is left, unless one shows with no pass on.
    """
    left, found = list(passes), []
    while (kind := test(left)) and (members := _smallest_set(left, test, kind)):
        found.append(members)
        left.remove(members[0])
    return found


def _smallest_set(passes: list[str], test: Test, kind: str) -> list[str]:
    """The shortest run of first passes that shows the fault ends in a member. The others are before it."""
    members: list[str] = []

    def shows(count: int) -> bool:
        return test([*passes[:count], *members]) == kind

    end = len(passes)
    while end and not shows(0):
        end = bisect.bisect_left(range(1, end), True, key=shows)
        members.append(passes[end])
    return members
