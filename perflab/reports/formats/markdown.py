"""A report as GitHub-flavoured Markdown, with its pictures in files beside it."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote

from perflab.core.findings import is_warning
from perflab.core.result import Result
from perflab.render.text import printable
from perflab.render.view import (
    OPEN_FINDINGS,
    WARNING,
    Flame,
    Image,
    Listing,
    Still,
    Table,
    View,
    more_findings,
    split_code,
    still,
)
from perflab.reports.formats.pages import as_picture
from perflab.reports.outline import CONCLUSION, NOTES, RECOMMENDATION, REPEAT, Outline

# An underscore inside a word is no markup, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=[-=\s]|$)")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def markdown_report(outline: Outline, stem: str) -> tuple[str, dict[str, bytes]]:
    """The text, and the pictures by file name. Each name holds a result's id, so it is no file of the user's."""
    pictures: dict[str, bytes] = {}

    def keep(result: Result, data: bytes) -> str:
        prefix = f"{stem[:60]}-{re.sub(r'[^0-9a-zA-Z]', '', result.id)[:12]}"
        name = f"{prefix}-{1 + sum(each.startswith(prefix) for each in pictures)}.png"
        pictures[name] = data
        return name

    parts = [f"# {escape(outline.title)}", escape(outline.byline)]
    parts += [f"## {RECOMMENDATION}"] * bool(outline.recommendations)
    for place, each in enumerate(outline.recommendations):
        parts += [
            f"**{escape(each.action)}**",
            "\n".join(f"- **{label}**: {prose(text)}" for label, text in each.facts),
        ]
        if not place and (chart := outline.chart):
            parts.append(_block(chart, each.axis, partial(keep, outline.results[each.place])))
    conclusions = [f"- **{escape(view.title)}**: {prose(view.lead)}" for view in outline.conclusions]
    parts += [f"## {CONCLUSION}", "\n".join(conclusions) if conclusions[1:] else prose(outline.conclusions[0].lead)]
    if outline.paragraphs:
        parts += [f"## {NOTES}", *("\\\n".join(map(escape, lines)) for lines in outline.paragraphs)]
    for result, view in zip(outline.results, outline.sections, strict=True):
        parts += _section(view, partial(keep, result))
    parts += [f"## {REPEAT}", *_setups(outline)]
    return "\n\n".join(filter(None, parts)) + "\n", pictures


def escape(text: str) -> str:
    marked = _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), printable(text).strip())
    return re.sub(r"^(\d+)([.)])(?=\s|$)", r"\1\\\2", marked)


def prose(text: str) -> str:
    """What stands between backticks is set as code."""
    parts = split_code(printable(text))
    spaced = (re.sub(r"(?s)\S(.*\S)?", lambda words: escape(words[0]), part) for part in parts)
    return "".join(
        f"`{part}`" if n % 2 else plain for n, (part, plain) in enumerate(zip(parts, spaced, strict=True))
    ).strip()


def _section(view: View, keep: Callable[[bytes], str]) -> list[str]:
    blocks = [_block(still(block), view.title, keep) for block in view.blocks]
    items = [f"- {f'**{WARNING}**: ' * is_warning(finding)}{prose(finding)}" for finding in view.findings]
    findings = ["\n".join(items[:OPEN_FINDINGS])]
    if more := items[OPEN_FINDINGS:]:
        findings += [f"<details><summary>{more_findings(view)}</summary>", "\n".join(more), "</details>"]
    return [f"## {escape(view.title)}", escape(view.context), prose(view.lead), *blocks[:1], *findings, *blocks[1:]]


def _block(block: Still, whose: str, keep: Callable[[bytes], str]) -> str:
    if isinstance(block, Image | Flame):
        data, note = as_picture(block)
        picture = f"![{escape(block.title or f'Plot of {whose}')}]({quote(keep(data))})" if data else ""
        parts, folded = [picture, escape(note)], False
    elif isinstance(block, Listing):
        parts, folded = [_fenced(block.text)], block.folded
    else:
        parts, folded = [_table(block), prose(block.note)], block.folded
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
            yield f"**{escape(recipe.title)}**: {prose(recipe.origin)}"
            yield _fenced(recipe.command) if recipe.command else ""


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = (printable(line.expandtabs(4)) for line in text.splitlines())
    return "\n".join([f"{fence}text", *lines, fence])
