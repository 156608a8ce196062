"""From a line that was running to the function that it stands in, for profilers that give only the line."""

import ast
import linecache
import re

from perflab.core.notebook import cell_label

_HEADER = re.compile(r"(\s*)(?:async\s+)?(def|class)\s+(\w+)")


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
