"""What a profiler records: a tree of calls for each thread."""

import dis
import sys
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import NamedTuple

from perflab.core.notebook import plain_name

RESUME = dis.opmap["RESUME"]
_STILL_SHARE = 0.95


class Site(NamedTuple):
    """A function as a profiler saw it. `file` is in full. `line` is where it starts, and 0 if it isn't Python."""

    name: str
    module: str = ""
    file: str = ""
    line: int = 0
    qualified: str = ""

    @staticmethod
    def of(frame: FrameType) -> "Site":
        code = frame.f_code
        name, line = plain_name(code.co_name), code.co_firstlineno or 1
        if name == "<module>":
            # IPython compiles each statement of a cell alone, and says of each that it starts on line 1.
            begun = 2 * code.co_code[::2].find(RESUME) + 2
            line = min((line for _, end, line in code.co_lines() if line and end > begun), default=1)
        return Site(name, str(frame.f_globals.get("__name__", "")), code.co_filename, line, code.co_qualname)

    @staticmethod
    def built_in(name: str, module: str, qualified: str) -> "Site":
        return Site(name, module, f"<built-in {module or 'method'}>", 0, qualified)


# The first and last line of an expression, and its first and last column.
Span = tuple[int, int, int, int]


class Spot(NamedTuple):
    """Where in a function a sample found it, and what that had called. Several `lines` can't be told apart."""

    lines: tuple[int, ...]
    span: Span | None
    callee: Site | None


@dataclass(eq=False, slots=True)
class Node:
    """One function at one place in the tree.

    `own` is its own seconds or, in a profile of memory, bytes. `waiting` and `late` are the parts of that in which
    the thread was blocked, and that no sample saw. `count` is its calls, or its allocations. In the user's own code,
    `spots` has the seconds by line, callees included.
    """

    site: Site
    code: CodeType | None = None
    own: float = 0.0
    waiting: float = 0.0
    late: float = 0.0
    count: int = 0
    children: dict[object, "Node"] = field(default_factory=dict)
    spots: dict[Spot, float] = field(default_factory=dict)

    def add_spot(self, spot: Spot, seconds: float) -> None:
        self.spots[spot] = self.spots.get(spot, 0.0) + seconds

    def child(self, site: Site) -> "Node":
        node = self.children.get(site)
        if node is None:
            node = self.children[site] = Node(site)
        return node


@dataclass(eq=False)
class ThreadRecord:
    """`owner` marks the thread that started the recording. `kind` is the module of the thread's class.

    `size` counts the nodes made by `enter`. `label` is the name that a tally has given the thread.
    """

    name: str
    kind: str = "threading"
    owner: bool = False
    root: Node = field(default_factory=lambda: Node(Site("")))
    size: int = 0
    label: str = ""

    def enter(self, caller: Node, frame: FrameType) -> Node:
        # Hashing a code object reads all of it; its id is safe to use because the node keeps it alive.
        node = caller.children.get(id(frame.f_code))
        if node is None:
            node = caller.children[id(frame.f_code)] = Node(Site.of(frame), frame.f_code)
            self.size += 1
        return node

    def clear(self) -> None:
        self.root, self.size = Node(self.root.site), 0

    def stood_still(self) -> bool:
        """Nearly all its time is in one place, so a watchdog that was caught in a brief waking still counts."""
        nodes = [self.root]
        for node in nodes:
            nodes.extend(node.children.values())
        return max(node.own for node in nodes) >= _STILL_SHARE * sum(node.own for node in nodes)


def open_frames() -> list[FrameType]:
    """The calling thread's frames, innermost first, from the caller's own."""
    return frames_from(sys._getframe(1))


def frames_from(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames
