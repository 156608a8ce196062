"""What a profiler records: a tree of calls for each thread."""

import sys
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Protocol


@dataclass(frozen=True, eq=False)
class Site:
    """A function. `code` is None for one written in C."""

    name: str
    module: str
    code: CodeType | None = None

    @staticmethod
    def of(frame: FrameType) -> "Site":
        return Site(frame.f_code.co_name, str(frame.f_globals.get("__name__", "")), frame.f_code)


@dataclass(eq=False, slots=True)
class Node:
    """One function at one place in the tree. `late_s` is the part of `self_s` that no sample saw."""

    site: Site
    self_s: float = 0.0
    late_s: float = 0.0
    calls: int = 0
    children: dict[object, "Node"] = field(default_factory=dict)

    def child(self, key: object, site: Site) -> "Node":
        if key not in self.children:
            self.children[key] = Node(site)
        return self.children[key]

    def enter(self, frame: FrameType) -> "Node":
        # Hashing a code object reads all of it; its id is safe to use because the Site keeps it alive.
        return self.children.get(id(frame.f_code)) or self.child(id(frame.f_code), Site.of(frame))


@dataclass(eq=False)
class ThreadRecord:
    """`owner` marks the thread that started the recording. `kind` is the module of the thread's class."""

    name: str
    kind: str = "threading"
    owner: bool = False
    root: Node = field(default_factory=lambda: Node(Site("", "")))


@dataclass(frozen=True)
class Recording:
    threads: list[ThreadRecord]
    samples: int | None = None


class Recorder(Protocol):
    def start(self) -> None: ...

    def stop(self) -> Recording: ...


def open_frames() -> list[FrameType]:
    """The calling thread's frames, innermost first, from the caller's own."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames
