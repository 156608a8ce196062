"""A view as GitHub-flavoured Markdown."""

import re

from perflab.core.result import Result
from perflab.render.text import flame_lines, printable
from perflab.render.view import Image, Listing, Still, Table, still
from perflab.render.views import view_of

# An underscore inside a word is no markup, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+]")


def to_markdown(result: Result) -> str:
    view = view_of(result)
    blocks = [_block(still(block)) for block in view.blocks]
    findings = "\n".join(f"- {escape(finding)}" for finding in view.findings)
    parts = [f"## {escape(view.title)}", escape(view.context), escape(view.lead), *blocks[:1], findings, *blocks[1:]]
    return "\n\n".join(filter(None, parts))


def escape(text: str) -> str:
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    return _MARKUP.sub(lambda found: entities.get(found[0], "\\" + found[0]), printable(text))


def _block(block: Still) -> str:
    if isinstance(block, Image):
        return escape(block.note)
    title = f"### {escape(block.title)}" if block.title else ""
    if isinstance(block, Listing):
        parts = [_fenced(block.text)]
    else:
        parts = [
            _table(block) if isinstance(block, Table) else _fenced("\n".join(flame_lines(block))),
            escape(block.note),
        ]
    return "\n\n".join(filter(None, [title, *parts]))


def _table(table: Table) -> str:
    head = [escape(column.title) for column in table.columns]
    rule = ["---:" if column.numeric else "---" for column in table.columns]
    body = [[escape(cell.text) for cell in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body]) if body else ""


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
