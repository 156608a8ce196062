"""Stacks that another profiler took of this process, as trees like those of our own recorders."""

import os
from collections.abc import Sequence
from pathlib import Path

from perflab.core.notebook import plain_name
from perflab.core.paths import short_path
from perflab.profiling.definitions import definition
from perflab.profiling.hiding import UNATTRIBUTED
from perflab.profiling.places import OWN_CODE, package_of
from perflab.profiling.record import Node, Site, ThreadRecord, open_frames

_PARENT = Path(__file__).parents[2]


class ForeignStacks:
    """Make it when the recording starts: stacks are cut at the frames that are open then."""

    def __init__(self) -> None:
        self._open = [(frame.f_code.co_name, frame.f_code.co_filename) for frame in reversed(open_frames())]
        self._sites: dict[Site, Site] = {}
        self._modules: dict[str, str] = {}
        self._sourceless: dict[tuple[str, str], int] = {}

    def descend(self, thread: ThreadRecord, stack: Sequence[Site]) -> Node:
        """`stack` is outermost first, and each site's `line` is the one that was running."""
        python = [index for index, site in enumerate(stack) if site.line]
        if not python:
            return thread.root.child(UNATTRIBUTED)
        start = python[0]
        for index, (name, file) in zip(python, self._open if thread.owner else (), strict=False):
            if stack[index].name != name or stack[index].file != file:
                break
            start = index
        node = thread.root
        for site in stack[start:]:
            node = node.child(self.defined(site))
        return node

    def defined(self, running: Site) -> Site:
        if running not in self._sites:
            self._sites[running] = self._define(running) if running.line else running
        return self._sites[running]

    def _define(self, running: Site) -> Site:
        name, _, file, line, qualified = running._replace(name=plain_name(running.name))
        if file not in self._modules:
            self._modules[file] = module_of(file)
        found = definition(file, name, line) or (self._sourceless.setdefault((file, qualified or name), line), name)
        return Site(name, self._modules[file], file, found[0], qualified if "." in qualified else found[1])


def module_of(file: str) -> str:
    if file.startswith("<frozen "):
        return file[8:-1]
    if file.startswith(f"{_PARENT / 'perflab'}{os.sep}"):
        path = Path(file).relative_to(_PARENT).as_posix()
    elif package_of(file) in (OWN_CODE, ""):
        return "__main__"
    else:
        path = short_path(file)
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
