"""Frames and threads as other profilers spell them, and the tree that a file's stacks make."""

import re
from collections.abc import Iterable

from perflab.profiling.places import is_library
from perflab.profiling.record import Node, Site, ThreadRecord
from perflab.profiling.tally import Tally

_FRAME = re.compile(r"(.+?) \(((?:[^()]|\([^()]*\))*?)(?::(\d+))?\)")
_THREAD = re.compile(r"thread \((0x[0-9A-Fa-f]+|\d+)\)(?:: (.*))?")
_ADDRESS = re.compile(r"0x[0-9a-f]+")
_NATIVE_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cu|h|hh|hpp|tcc|inc|src|S|rs|f|f90|pyx|pxd|pxi)$")


def parse_frame(text: str) -> Site:
    """`name (file:line)`, `name (library)`, or just a name."""
    parts = _FRAME.fullmatch(text)
    return site_of(parts[1], parts[2], int(parts[3] or 0)) if parts else site_of(text, "", 0)


def site_of(name: str, file: str, line: int) -> Site:
    if _ADDRESS.fullmatch(name):
        library = re.sub(r".*[/\\]|\.cpython-[^.]*", "", file)
        known = library not in ("", "?")
        return Site(f"<{library}>" if known else "<unknown native code>", "", file if known else "")
    if file == "<built-in>":
        return Site.built_in(name.rpartition(".")[2], "", name)
    if not file or file.startswith("<built-in") or is_library(file) or _NATIVE_SOURCE.search(file):
        return Site(name, "", file)
    python = line > 0 or file.endswith(".py") or file.startswith("<")
    return Site(name.rpartition(".")[2] or name, "", file, max(line, 1), name) if python else Site(name, "", file)


def grouped(stack: Iterable[Site]) -> list[Site]:
    """A run of bare addresses in one library is one frame."""
    kept: list[Site] = []
    for site in stack:
        if not (kept and site == kept[-1] and not site.line and site.name.startswith("<")):
            kept.append(site)
    return kept


def spy_thread(frame: str) -> tuple[int, str] | None:
    parts = _THREAD.fullmatch(frame)
    return (int(parts[1], 16 if "x" in parts[1] else 10), parts[2] or f"Thread {parts[1]}") if parts else None


class Forest:
    """The threads of a file. If `lines_run`, its lines are those that were running, not where functions start."""

    def __init__(self, lines_run: bool) -> None:
        self._lines_run = lines_run
        self._threads: dict[object, ThreadRecord] = {}

    def root(self, key: object, name: str) -> Node:
        if key not in self._threads:
            self._threads[key] = ThreadRecord(name, owner=name == "MainThread")
        return self._threads[key].root

    def add_to(self, tally: Tally) -> None:
        if self._lines_run:
            self._join_lines()
        for thread in self._threads.values():
            tally.add(thread, thread.root)

    def _join_lines(self) -> None:
        nodes = [node for thread in self._threads.values() for node in thread.root.children.values()]
        first: dict[tuple[str, str], int] = {}
        for node in nodes:
            nodes.extend(node.children.values())
            key = (node.site.qualified, node.site.file)
            first[key] = min(first.get(key, node.site.line), node.site.line)
        for node in nodes:
            node.site = node.site._replace(line=first[node.site.qualified, node.site.file])
