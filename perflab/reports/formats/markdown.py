"""A report as GitHub-flavoured Markdown, with its pictures in files beside it."""

import re
from collections.abc import Callable, Iterator
from urllib.parse import quote

from perflab.render.text import printable
from perflab.render.view import Flame, Image, Listing, Still, Table, View, still
from perflab.reports.formats.pages import as_picture
from perflab.reports.outline import CONCLUSION, NOTES, REPEAT, Outline

# An underscore inside a word is no markup, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=[-=\s]|$)")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def markdown_report(outline: Outline, stem: str) -> tuple[str, dict[str, bytes]]:
    """The text, and the pictures by file name. Each name holds a result's id, so it is no file of the user's."""
    pictures: dict[str, bytes] = {}
    parts = [f"# {escape(outline.title)}", escape(outline.byline), f"## {CONCLUSION}"]
    conclusions = [f"- **{escape(title)}**: {escape(sentence)}" for title, sentence in outline.conclusions]
    parts.append("\n".join(conclusions) if len(conclusions) > 1 else escape(outline.conclusions[0][1]))
    if outline.paragraphs:
        parts += [f"## {NOTES}", *("\\\n".join(map(escape, lines)) for lines in outline.paragraphs)]
    for result, view in zip(outline.results, outline.sections, strict=True):
        prefix = f"{stem[:60]}-{re.sub(r'[^0-9a-zA-Z]', '', result.id)[:12]}"

        def keep(data: bytes, prefix: str = prefix) -> str:
            name = f"{prefix}-{1 + sum(each.startswith(prefix) for each in pictures)}.png"
            pictures[name] = data
            return name

        parts += _section(view, keep)
    parts += [f"## {REPEAT}", *_setups(outline)]
    return "\n\n".join(filter(None, parts)) + "\n", pictures


def escape(text: str) -> str:
    marked = _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), printable(text).strip())
    return re.sub(r"^(\d+)([.)])(?=\s|$)", r"\1\\\2", marked)


def _section(view: View, keep: Callable[[bytes], str]) -> list[str]:
    blocks = [_block(still(block), view.title, keep) for block in view.blocks]
    findings = "\n".join(f"- {escape(finding)}" for finding in view.findings)
    return [f"## {escape(view.title)}", escape(view.context), escape(view.lead), *blocks[:1], findings, *blocks[1:]]


def _block(block: Still, whose: str, keep: Callable[[bytes], str]) -> str:
    if isinstance(block, Image | Flame):
        data, note = as_picture(block)
        picture = f"![{escape(block.title or f'Plot of {whose}')}]({quote(keep(data))})" if data else ""
        parts, folded = [picture, escape(note)], False
    elif isinstance(block, Listing):
        parts, folded = [_fenced(block.text)], block.folded
    else:
        parts, folded = [_table(block), escape(block.note)], block.folded
    if block.title and folded:
        summary = "".join(_ENTITIES.get(each, each) for each in printable(block.title))
        parts = [f"<details><summary>{summary}</summary>", *parts, "</details>"]
    elif block.title:
        parts.insert(0, f"### {escape(block.title)}")
    return "\n\n".join(filter(None, parts))


def _table(table: Table) -> str:
    head = [escape(column.title) for column in table.columns]
    rule = ["---:" if column.numeric else "---" for column in table.columns]
    body = [[escape(cell.text) for cell in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body]) if body else ""


def _setups(outline: Outline) -> Iterator[str]:
    for setup in outline.setups:
        yield "\n".join(f"- {label}: {escape(text)}" for label, text in setup.facts)
        for recipe in setup.recipes:
            yield f"**{escape(recipe.title)}**: {escape(recipe.origin)}"
            yield _fenced(recipe.command) if recipe.command else ""


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = (printable(line.expandtabs(4)) for line in text.splitlines())
    return "\n".join([f"{fence}text", *lines, fence])
