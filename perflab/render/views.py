"""A result's view: the layout that its kind gives it, and the parts that all kinds have."""

from perflab.core.findings import as_findings
from perflab.core.kinds import kind_named
from perflab.core.result import Result, cut_short
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Layout, View

_MOST_PLAIN_ROWS = 50


def view_of(result: Result) -> View:
    kind = kind_named(result.kind)
    context, lead, blocks, findings = (kind.load(kind.view) or plain_layout)(result)
    if ending := cut_short(result):
        context, lead = [ending, *context], f"The code {ending}, so this is only the part that ran. {lead}".strip()
    context = [*context, f"id {result.id}"]
    notes = [f"Notes: {result.meta['notes']}"] if result.meta.get("notes") else []
    return View(
        f"{result.kind}: {result.name}",
        " · ".join(context),
        lead,
        [
            *notes,
            *sorted(as_findings(result.findings if findings is None else findings), key=lambda each: -each.weight),
        ],
        blocks,
    )


def annex_of(result: Result) -> list[Block]:
    kind = kind_named(result.kind)
    return kind.load(kind.annex)(result) if kind.annex else []


def plain_layout(result: Result) -> Layout:
    return Layout([], "", [frame_table(result.frame, {name: name for name in result.frame}, _MOST_PLAIN_ROWS)])
