"""A profile as a list of whole stacks, for the formats that spell each one out."""

from collections import defaultdict
from typing import NamedTuple

from perflab.profiling.profile import Profile, rows

# Spelt out, a recursion n deep takes n² frames. Past this depth, a function that is on the stack isn't repeated.
_FULL_DEPTH = 200


class Frame(NamedTuple):
    function: str
    file: str
    line: int


def whole_stacks(profile: Profile) -> dict[tuple[str, tuple[Frame, ...]], float]:
    """The own amount at the end of each stack of each thread, outermost frame first."""
    found: dict[tuple[str, tuple[Frame, ...]], float] = defaultdict(float)
    path: list[tuple[Frame, ...]] = []
    for thread, depth, own, *place in rows(profile.stacks, "thread", "depth", "own", *Frame._fields):
        del path[depth:]
        frame, above = Frame(*place), path[-1] if path else ()
        if depth >= _FULL_DEPTH and frame in above[_FULL_DEPTH:]:
            above = (*above[:_FULL_DEPTH], *(each for each in above[_FULL_DEPTH:] if each != frame))
        path.append((*above, frame))
        if own:
            found[thread, path[-1]] += own
    return found
