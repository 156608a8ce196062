"""A view as plain text, for terminals and as the twin of the HTML."""

import re
import textwrap
import unicodedata

from perflab.core import units
from perflab.core.findings import is_warning
from perflab.render.view import Flame, Image, Listing, Still, Table, View, still

_WIDTH = 110
_NARROWEST_BRANCH = 0.02
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def view_as_text(view: View) -> str:
    blocks = [_block(still(block)) for block in view.blocks]
    findings = "\n".join(_wrap(finding, "! " if is_warning(finding) else "* ") for finding in view.findings)
    head = f"{printable(view.title)}\n{printable(view.context)}"
    return "\n\n".join(filter(None, [head, _wrap(view.lead), *blocks[:1], findings, *blocks[1:]]))


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would obey."""
    return _CONTROL.sub(" ", text)


def flame_lines(flame: Flame) -> list[str]:
    """The wider branches of a flame graph, as an indented tree."""
    return [
        printable(f"{units.percent(box.width):>5} {'  ' * box.depth}{box.label}  {box.place}").rstrip()
        + ("" if box.change is None else f"  {box.time}")
        for box in flame.boxes
        if box.width >= _NARROWEST_BRANCH
    ]


def _block(block: Still) -> str:
    if isinstance(block, Image):
        return _wrap(block.note)
    if isinstance(block, Listing):
        lines = [printable(line) for line in block.text.splitlines()]
    else:
        lines = [*(_table(block) if isinstance(block, Table) else flame_lines(block)), _wrap(block.note)]
    return "\n".join(filter(None, [printable(block.title), *lines]))


def _table(table: Table) -> list[str]:
    if not table.rows:
        return []
    padded = []
    for column in table.columns:
        texts = [printable(text) for text in (column.title, *(cell.text for cell in column.cells))]
        width = max(map(_width, texts))
        gaps = [" " * (width - _width(text)) for text in texts]
        padded.append([gap + text if column.numeric else text + gap for text, gap in zip(texts, gaps, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _wrap(text: str, bullet: str = "") -> str:
    indent = " " * len(bullet)
    return textwrap.fill(
        printable(text), _WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )
