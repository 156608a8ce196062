"""Sampling inside a process that `multiprocessing` starts, and the file by which its stacks reach the parent."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from perflab.profiling.activity import quick_switching
from perflab.profiling.hiding import users_part
from perflab.profiling.record import Node, Site, Spot, ThreadRecord
from perflab.profiling.sampler import Sampler

# A pool kills its workers without a word, and what they have not written by then is lost.
_SHORTEST_GAP_S, _GAP_PER_AGE, _LONGEST_GAP_S = 0.01, 0.02, 0.5


class ChildSampler(Sampler):
    """It ends with the parent's profile, which takes the file's folder away."""

    def __init__(self, file: str, name: str) -> None:
        super().__init__()
        self._file, self._name, self._parent, self._pid = file, name, os.getppid(), os.getpid()
        self._written = self._clock()
        self._rows: list[list[Any]] = []

    def finish(self) -> None:
        if os.getpid() == self._pid:
            self._stopping = True
            self._ending.release()
            self._thread.join()

    def _watch(self) -> None:
        try:
            super()._watch()
            self._write()
        finally:
            quick_switching.end()

    def _sample(self) -> None:
        super()._sample()
        gap = min(max(_SHORTEST_GAP_S, _GAP_PER_AGE * (self._seen - self._began)), _LONGEST_GAP_S)
        if self._seen - self._written > gap:
            self._write()

    def _take(self, record: ThreadRecord) -> None:
        """A worker that waits for its next task is doing no work of the user's."""
        root = users_part(record)
        work = [(node, -1, False) for node in root.children.values()] if root else []
        while work:
            node, parent, in_own_code = work.pop()
            in_own_code = in_own_code or bool(node.spots)
            work += [(child, len(self._rows), in_own_code) for child in node.children.values()]
            amounts = (node.own, node.waiting) if in_own_code else (max(0.0, node.own - node.waiting), 0.0)
            self._rows.append([parent, node.site, *amounts, list(node.spots.items())])

    def _write(self) -> None:
        self._hand_over()
        rows, self._rows, self._written = self._rows, [], self._seen
        try:
            with open(self._file, "a", encoding="utf-8") as stream:
                stream.write(json.dumps([self._name, time.process_time(), rows]) + "\n")
        except OSError:
            self._stopping = True
        self._stopping |= os.getppid() != self._parent


class Sampled(NamedTuple):
    pid: int
    name: str
    cpu_s: float
    root: Node


def read_children(folder: Path, locate: Callable[[Site], Site]) -> Iterator[Sampled]:
    for file in sorted(folder.glob("*.jsonl"), key=lambda file: int(file.stem)):
        name, cpu_s, root = "", 0.0, Node(Site(""))
        # The last line is cut short if the process was killed while it wrote.
        with file.open(encoding="utf-8") as stream, contextlib.suppress(ValueError):
            for line in stream:
                name, cpu_s, rows = json.loads(line)
                _add_rows(root, rows, locate)
        if name:
            yield Sampled(int(file.stem), name, cpu_s, root)


def _add_rows(root: Node, rows: list[list[Any]], locate: Callable[[Site], Site]) -> None:
    nodes: list[Node] = []
    for parent, site, own, waiting, spots in rows:
        nodes.append(node := (nodes[parent] if parent >= 0 else root).child(locate(Site(*site))))
        node.own += own
        node.waiting += waiting
        for (lines, span, callee), seconds in spots:
            node.add_spot(Spot(tuple(lines), span and tuple(span), callee and Site(*callee)), seconds)
