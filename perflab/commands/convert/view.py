"""The view of a `convert` result."""

import pandas as pd

from perflab.commands.shared.ratios import meta_in_words
from perflab.core import units
from perflab.core.result import Result
from perflab.render.frame_tables import share_cell
from perflab.render.view import Block, Cell, Column, Image, Layout, Listing, Table

_MOST_FUNCTIONS = 15
_MOST_LINES = 8
_FUNCTION_TIMES = {
    "source_s": "source",
    "transform_s": "transform",
    "generation_s": "generation",
    "loading_s": "loading",
}


def convert_view(result: Result) -> Layout:
    frame, meta, tables = result.frame, result.meta, result.tables
    stages = [
        Column(
            "stage", [Cell(name, "bad" if name == meta["failed_stage"] else None) for name in frame["stage"]], False
        ),
        Column.of("self time", _times(frame["seconds"])),
        Column("share", [share_cell(share) for share in frame["share"]]),
    ]
    blocks: list[Block] = [Table(stages), Image("When each stage ran", lambda: _waterfall(result))]
    if "lines" in tables:
        blocks.append(_lines(tables["lines"][:_MOST_LINES], meta["profile_id"]))
    if "functions" in tables:
        blocks += _functions(tables["functions"].sort_values("seconds", ascending=False))
    for name, title in (("graph_breaks", "Graph breaks"), ("recompiles", "Recompiles")):
        if (table := tables.get(name)) is not None:
            blocks.append(Table([Column.of(key, list(map(str, table[key])), key == "count") for key in table], title))
    context = [f"to {meta['options']['to']}"] if meta["options"] else ["your own code"]
    return Layout([*context, f"{meta['start']} start"], _lead(result), blocks)


def _lead(result: Result) -> str:
    meta = result.meta
    took = units.seconds(meta["wall_s"], 2)
    if meta["import_s"] >= meta["wall_s"] / 100:
        took += f", or {units.seconds(meta['wall_s'] - meta['import_s'], 2)} without imports"
    if meta["failed_stage"]:
        return f"It stopped after {took}."
    cached = ", reusing what the framework had cached" * (meta["start"] == "cached")
    lead = f"It took {took}{cached}." + (f" Wrote {meta['output']}." if meta["output"] else "")
    return f"{lead} {meta_in_words(result)}".strip()


def _waterfall(result: Result) -> bytes:
    from perflab.commands.convert.plot import waterfall
    from perflab.render.figures import to_png

    return to_png(waterfall(result))


def _lines(lines: pd.DataFrame, profile: str) -> Table:
    columns = [
        Column.of("stage", list(lines["stage"]), numeric=False),
        Column.of("time", _times(lines["seconds"])),
        Column.of("where", _places(lines), numeric=False, code=True),
        Column.of("code", [code[:80] for code in lines["code"]], numeric=False, code=True),
    ]
    return Table(columns, "The costliest lines", f"`%perflab load {profile}` shows the whole profile.")


def _functions(functions: pd.DataFrame) -> list[Block]:
    top = functions[:_MOST_FUNCTIONS]
    columns = [
        Column.of("function", list(top["function"]), numeric=False, code=True),
        Column.of("where", _places(top), numeric=False, code=True),
        *(Column.of(title, _times(top[name])) for name, title in _FUNCTION_TIMES.items()),
        Column.of("", ["cached" * cached for cached in top["cached"]], numeric=False),
    ]
    note = 'tables["functions"] has them all, each with its generated code.'
    listings = [Listing(f"Generated code of {row.function}", row.code) for row in top[:1].itertuples()]
    return [Table(columns, units.counted(len(functions), "converted function"), note), *listings]


def _places(table: pd.DataFrame) -> list[str]:
    return [f"{row.file}:{row.line}" for row in table.itertuples()]


def _times(values: pd.Series) -> list[str]:
    return [units.seconds(value, 2) for value in values]
