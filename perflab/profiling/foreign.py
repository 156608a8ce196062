"""Stacks that another profiler took of this process, as trees like those of our own recorders."""

import ast
import functools
import gc
import linecache
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, FunctionType

from perflab.core.notebook import cell_label, plain_name
from perflab.core.paths import short_path
from perflab.profiling.hiding import UNATTRIBUTED
from perflab.profiling.places import OWN_CODE, PICKLED, is_own_file, package_of
from perflab.profiling.record import Node, Site, ThreadRecord, open_frames

_PARENT = Path(__file__).parents[2]
_HEADER = re.compile(r"(\s*)(?:async\s+)?(def|class)\s+(\w+)")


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


def definition(file: str, name: str, line: int) -> tuple[int, str] | None:
    """The first line and the qualified name, or None without the source. Parsing each file would take too long."""
    if name == "<module>":
        return (_statement(file, line) if cell_label(file) else 1), name
    lines = linecache.getlines(file)
    if not 0 < line <= len(lines):
        return None
    if name.startswith("<"):
        start = (
            next((at for at in range(line, 0, -1) if "lambda" in lines[at - 1]), line) if name == "<lambda>" else line
        )
        return start, _scope(lines, start) + name
    # A function that is just being entered is on the line of its first decorator.
    while line < len(lines) and lines[line - 1].lstrip().startswith("@"):
        line += 1
    for at in range(line, 0, -1):
        if (header := _HEADER.match(lines[at - 1])) and header[3] == name:
            start = at
            while start > 1 and lines[start - 2].lstrip().startswith("@"):
                start -= 1
            return start, _scope(lines, at) + name
    return None


def _statement(file: str, line: int) -> int:
    try:
        body = ast.parse("".join(linecache.getlines(file))).body
    except (SyntaxError, ValueError):
        return line
    return next((each.lineno for each in body if each.lineno <= line <= (each.end_lineno or 0)), line)


def _scope(lines: list[str], line: int) -> str:
    scope, indent = "", _indent(lines[line - 1])
    for text in reversed(lines[: line - 1]):
        if not indent:
            break
        if (header := _HEADER.match(text)) and len(header[1]) < indent:
            scope = header[3] + ("." if header[2] == "class" else ".<locals>.") + scope
            indent = len(header[1])
        elif re.match(r"\s*(if|for|while|with|try)\b.*:\s*$", text):
            indent = min(indent, _indent(text))
    return scope


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


class Origins:
    """Finds again, among this process's functions, the user's code that another process got without its file's name."""

    @functools.cached_property
    def _codes(self) -> dict[str, list[CodeType]]:
        codes = [each.__code__ for each in gc.get_objects() if type(each) is FunctionType]
        codes = [each for each in codes if each.co_filename != PICKLED and is_own_file(each.co_filename)]
        by_name = defaultdict(list)
        for code in codes:
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]
            by_name[code.co_name].append(code)
        return by_name

    def of(self, site: Site) -> Site:
        """Where several fit, it is that of the latest cell."""
        if site.file != PICKLED:
            return site
        fitting = [
            code.co_filename
            for code in self._codes.get(site.name, ())
            if site.line in (code.co_firstlineno, *(line for _, _, line in code.co_lines()))
        ]
        latest = max(fitting, key=lambda file: int((cell_label(file) or "Cell 0")[5:]), default=PICKLED)
        return site._replace(file=latest)
