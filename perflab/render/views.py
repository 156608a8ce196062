"""A result's view: the layout that its kind gives it, and the parts that all kinds have."""

from perflab.core.doubts import doubts_of, unfinished
from perflab.core.findings import as_findings
from perflab.core.kinds import kind_named
from perflab.core.result import Result, cut_short
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Layout, View

_MOST_PLAIN_ROWS = 50


def view_of(result: Result) -> View:
    kind = kind_named(result.kind)
    context, lead, blocks, findings, own_doubts = (kind.load(kind.view) or plain_layout)(result)
    before, after = unfinished(result), [*own_doubts, *doubts_of(result)]
    listed = [each for each in as_findings(result.findings if findings is None else findings) if each not in after]
    notes = [f"Notes: {result.meta['notes']}"] if result.meta.get("notes") else []
    return View(
        f"{result.kind}: {result.name}",
        " · ".join(filter(None, [cut_short(result), *context, f"id {result.id}"])),
        " ".join(filter(None, [before, lead, *after])),
        [*notes, *sorted(listed, key=lambda each: -each.weight)],
        blocks,
        tuple(filter(None, [before, *after])),
    )


def annex_of(result: Result) -> list[Block]:
    kind = kind_named(result.kind)
    return kind.load(kind.annex)(result) if kind.annex else []


def plain_layout(result: Result) -> Layout:
    return Layout([], "", [frame_table(result.frame, {name: name for name in result.frame}, _MOST_PLAIN_ROWS)])
