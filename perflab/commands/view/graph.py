"""The graph as a view: a page to click in, with a still picture and a table in its place elsewhere."""

import math
from typing import Any

from perflab.commands.view.folding import GAP, WIDTH, Group, lay_out, links_between, rows_in
from perflab.commands.view.graph_parts import TEXTS, Side, comparisons, label_of, measures_of, words_for
from perflab.core import units
from perflab.core.result import Result
from perflab.graph.rows import INPUT, OUTPUT
from perflab.graph.table import ADDED, REMOVED
from perflab.render.html import page
from perflab.render.view import Block, Column, Image, Interactive, Layout, Table

_PIXELS = 640
_STILL = "A trusted notebook, or an HTML report, has the graph to unfold, search and click."


def graph_view(result: Result) -> Layout:
    every, first = comparisons(result.tables["graph"]), result.meta.get("first")
    sides = every[0]
    counts = [int((~each.frame["op"].isin((INPUT, OUTPUT))).sum()) for each in sides]
    ops = sides[0].frame["op"][lambda each: ~each.isin((INPUT, OUTPUT))].value_counts()[:3]
    lead = f"Its commonest operators are {', '.join(f'{op} ({count:,})' for op, count in ops.items())}." * bool(
        len(ops)
    )
    if len(sides) > 1:
        gone, new = ((each.frame["change"] == word).sum() for each, word in zip(sides, (REMOVED, ADDED), strict=True))
        lead = (
            f"From {sides[0].title!r} to {sides[1].title!r}: {units.counted(gone, 'node')} removed, and {new:,} added."
        )
    context = [" → ".join(f"{each:,}" for each in counts) + " nodes"]
    return Layout(
        context, lead, [_drawing(every, first), *(_table(each, measures_of(sides)[0], first) for each in sides)]
    )


def graph_annex(result: Result) -> list[Block]:
    """For a report, or the dashboard."""
    return (
        [_drawing(comparisons(result.tables["graph"]), result.meta.get("first"))]
        if len(result.tables.get("graph", ()))
        else []
    )


def _drawing(every: list[list[Side]], first: str | None) -> Interactive:
    def picture() -> bytes:
        from perflab.commands.view.picture import still_picture

        measure = measures_of(every[0])[0]
        return still_picture([(each, each.opening(measure, first)[0]) for each in every[0]], measure)

    def data() -> dict[str, Any]:
        views = [
            {"measures": measures_of(sides), "sides": [_data(each, measures_of(sides)[0], first) for each in sides]}
            for sides in every
        ]
        return {"views": views, "width": WIDTH, "gap": GAP, "first": first}

    return Interactive(
        lambda: page("graph", data()), _PIXELS, Image("The graph, folded by module", picture, note=_STILL)
    )


def _data(side: Side, measure: str, first: str | None) -> dict[str, Any]:
    """A member is a row's place, or the complement of a group's."""
    groups, frame = list(side.root.walk()), side.frame
    places = {group: place for place, group in enumerate(groups)}

    def described(group: Group) -> dict[str, Any]:
        points, routes = lay_out(len(group.members), tuple(links_between(group.members, side.sources)))
        members = [~places[each] if isinstance(each, Group) else each for each in group.members]
        return {
            "label": group.label,
            "path": group.path,
            "members": members,
            "points": points,
            "links": [[*pair, route] for pair, route in routes.items()],
        }

    columns: dict[str, Any] = {name: frame[name].tolist() for name in (*TEXTS, "change") if name in frame}
    for name in ("time_s", "error"):
        if name in frame:
            columns[name] = [None if math.isnan(each) else float(f"{min(each, 1e30):.3g}") for each in frame[name]]
    opened = [places[each] for each in side.opening(measure, first)[1]]
    return {
        "title": side.title,
        "rows": columns | {"sources": side.sources},
        "groups": list(map(described, groups)),
        "open": opened,
    }


def _table(side: Side, measure: str, first: str | None) -> Table:
    shown = side.opening(measure, first)[0]

    def name(member: int | Group) -> str:
        if isinstance(member, Group):
            return member.label if ":" in member.path else member.path
        return " ".join(dict.fromkeys([label_of(side, member), side.frame["node"][member]])).strip()

    columns = [
        Column.of("module or node", list(map(name, shown)), numeric=False),
        Column.of("nodes", [f"{len(rows_in(each)):,}" for each in shown]),
        *[Column.of(measure.removesuffix("_s"), [words_for(side, each, measure) for each in shown], numeric=False)]
        * bool(measure),
    ]
    return Table(columns, f"The parts of {side.title!r}" if side.title else "The parts")
