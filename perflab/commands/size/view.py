"""The views of a `size` result, and of the difference between two."""

from dataclasses import replace
from typing import Any

import pandas as pd

from perflab.binary.levels import UNATTRIBUTED
from perflab.binary.rollup import REST
from perflab.commands.size.pictures import graph_blocks, shortened, treemap_block
from perflab.core import units
from perflab.core.findings import as_findings
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table, share_cell
from perflab.render.view import Block, Cell, Column, Layout, Table, Tone

MOST_ROWS, _MOST_SIDE_ROWS = 15, 10
_WIDEST = 100
_TONES: dict[str, Tone] = {"added": "bad", "removed": "good"}
_SIZES = {"file_bytes": "in the file", "share": "share"}
_SIDE_TABLES = {
    "files": ("Files", {"file": "file", **_SIZES, "packed_bytes": "packed"}),
    "weights": ("Weights", {"weight": "weight", "dtype": "type", "shape": "shape", **_SIZES, "same_as": "same as"}),
    "dtypes": ("Types", {"dtype": "type", **_SIZES, "symbols": "weights"}),
    "modules": ("Modules", {"module": "module", **_SIZES, "symbols": "weights"}),
    "archs": ("Architectures", {"arch": "architecture", **_SIZES}),
    "members": ("Members", {"member": "member", **_SIZES, "symbols": "symbols"}),
    "sections": ("Sections", {"section": "section", **_SIZES, "vm_bytes": "in memory"}),
    "templates": ("Template families", {"template": "template", **_SIZES, "symbols": "symbols"}),
    "repeats": ("Repeated symbols", {"symbol": "symbol", "copies": "copies", "extra_bytes": "beyond one copy"}),
}


def size_view(result: Result) -> Layout:
    meta, first = result.meta, leading(result)
    context = [meta["input"], f"by {', '.join(first.meta['options']['by'])}"]
    context += [units.counted(count, noun) for noun in ("file", "symbol") if (count := meta[f"{noun}_count"]) > 1]
    asked, folded = graph_blocks(result)
    if "base" in meta:
        blocks = [_changes(first), *asked, treemap_block(result), *_by_section(result, first), *folded]
        return Layout(context, _change(first), blocks)
    blocks = [_rows(first), *asked, treemap_block(result), *_side_tables(first), *folded]
    return Layout(context, _lead(first), blocks, doubts=_unnamed(first))


def size_diff_view(result: Result) -> Layout:
    first = leading(result)
    is_partial = first.frame[["file_bytes", "base_file_bytes"]].isna().any(axis=None)
    is_partial |= first is result and any(each.kind == "unlisted" for each in as_findings(result.findings))
    return Layout(
        [f"size by {', '.join(first.meta['options']['by'])}"],
        _change(first),
        [_changes(first), *_by_section(result, first)],
        doubts=["That total is exact, but only the largest rows were stored, so others may have changed too."]
        * bool(is_partial),
    )


def leading(result: Result) -> Result:
    """The result with the table that is shown first as its frame: for a package, that of its files."""
    files = result.tables.get("file_changes" if "base" in result.meta else "files")
    if files is None or result.meta.get("leads_with") != "file":
        return result
    meta = result.meta | {"options": result.meta["options"] | {"by": ["file"]}}
    return replace(result, tables=result.tables | {"rows": files.assign(label=files["file"])}, meta=meta)


def _by_section(result: Result, first: Result) -> list[Block]:
    return [] if first is result else [replace(_changes(result), title="Sections")]


def _unnamed(result: Result) -> list[str]:
    """A part with no name may be larger than the one that the lead names."""
    frame, by = result.frame, result.meta["options"]["by"]
    nameless, named = frame.loc[frame["label"] == UNATTRIBUTED, "share"].sum(), _named(frame)
    if named.empty or nameless <= named["share"].iloc[0]:
        return []
    return [f"The breakdown is partial: {units.percent(nameless)} of the bytes belong to no {by[0]}."]


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    nameless = [UNATTRIBUTED, REST, "[no group]", "[not a template]", "[headers]", "[not loaded]"]
    return frame[~frame["label"].isin(nameless)]


def signed(change: float) -> str:
    return f"{'+' * (change > 0)}{_size(change)}"


def _size(count: float) -> str:
    return f"{count:.0f} B" if abs(count) < 1000 else units.size(count)


def _lead(result: Result) -> str:
    meta, frame = result.meta, result.frame
    if meta["packed_bytes"]:
        total = (
            f"{_size(meta['packed_bytes'])} packed, and {_size(meta['file_bytes'])} unpacked, which the rows add up to"
        )
    else:
        total = f"{_size(meta['file_bytes'])} on disk" + f" and {_size(meta['vm_bytes'])} in memory" * bool(
            meta["vm_bytes"]
        )
    parts = [f"{shortened(row.label, 80)}, at {share_cell(row.share).text}" for row in _named(frame)[:1].itertuples()]
    noun = "file" if meta["options"]["by"] == ["file"] else "named part"
    return f"It is {total}." + "".join(f" The largest {noun} is {part}." for part in parts)


def _change(result: Result) -> str:
    meta = result.meta
    before, after = meta["base_file_bytes"], meta["file_bytes"]
    memory = meta["vm_bytes"] - meta["base_vm_bytes"]
    in_memory = f" In memory the change is {signed(memory)}." * bool(memory)
    if before == after:
        return f"It is {_size(after)} on disk, as before.{in_memory}"
    share = f" ({units.percent(abs(after - before) / before)})" if before else ""
    verb = "grew" if after > before else "shrank"
    return f"It {verb} by {_size(abs(after - before))}{share}, from {_size(before)} to {_size(after)}.{in_memory}"


def _shown(result: Result) -> pd.DataFrame:
    """The first rows, and one for all the others."""
    frame = result.frame
    if len(frame) <= MOST_ROWS + 1:
        return frame
    rest = dict.fromkeys(result.meta["options"]["by"], REST) | {"status": "rest"}
    rest |= frame[MOST_ROWS:].sum(numeric_only=True).to_dict()
    return pd.concat([frame[:MOST_ROWS], pd.DataFrame([rest])], ignore_index=True)


def _names(result: Result, shown: pd.DataFrame) -> list[Column]:
    levels = result.meta["options"]["by"]
    longest = {level: int(shown[level].str.len().to_numpy().max(initial=0)) for level in levels}
    columns = []
    for n, level in enumerate(levels):
        room = _WIDEST - sum(min(longest[other], _WIDEST // len(levels)) for other in levels if other != level)
        texts = ["" if n and text == REST else shortened(text, room) for text in shown[level]]
        columns.append(Column.of(level, texts, numeric=False, code=True))
    return columns


def _rows(result: Result) -> Table:
    shown = _shown(result)
    columns = [*_names(result, shown), Column.of("in the file", [_size(each) for each in shown["file_bytes"]])]
    columns.append(Column("share", [share_cell(each) for each in shown["share"]]))
    if "packed_bytes" in shown:
        columns.append(Column.of("packed", [_size(each) for each in shown["packed_bytes"]]))
    if result.meta["vm_bytes"]:
        columns.append(Column.of("in memory", [_size(each) for each in shown["vm_bytes"]]))
    if shown["symbols"].any():
        counts = [f"{each:,.0f}" if each else "" for each in shown["symbols"]]
        columns.append(Column.of("symbols" if result.meta["symbol_count"] else "weights", counts))
    return Table(columns)


def _changes(result: Result) -> Table:
    shown = _shown(result)
    largest = shown["change_bytes"].abs().max() or 1
    columns = _names(result, shown)
    for title, name in (("before", "base_file_bytes"), ("after", "file_bytes")):
        columns.append(Column.of(title, ["not listed" if pd.isna(each) else _size(each) for each in shown[name]]))
    columns.append(Column("change", [Cell(signed(each), bar=abs(each) / largest) for each in shown["change_bytes"]]))
    if shown["vm_change_bytes"].any():
        columns.append(Column.of("in memory", [signed(each) for each in shown["vm_change_bytes"]]))
    if (shown[["symbols", "base_symbols"]] > 1).any(axis=None) and "symbol" not in shown:
        columns.append(Column.of("symbols", [_counts(row) for row in shown.itertuples()]))
    states = [Cell("" if each in ("rest", "changed") else each, _TONES.get(each)) for each in shown["status"]]
    return Table([*columns, *[Column("", states, numeric=False)] * any(each.text for each in states)])


def _counts(row: Any) -> str:
    if pd.isna(row.symbols + row.base_symbols) or not row.symbols + row.base_symbols:
        return ""
    return " → ".join(dict.fromkeys(f"{count:,.0f}" for count in (row.base_symbols, row.symbols)))


def _side_tables(result: Result) -> list[Block]:
    blocks: list[Block] = []
    if len(savings := result.tables["savings"]):
        savings = savings.assign(share=savings["file_bytes"] / result.meta["file_bytes"])
        savings = savings.assign(estimate=["estimate" if each else "" for each in savings["estimate"]])
        titles = {"what": "what", **_SIZES, "count": "count", "estimate": ""}
        blocks.append(frame_table(savings, titles, len(savings), "What could go", "These can overlap."))
    for name, (title, titles) in _SIDE_TABLES.items():
        if name in result.tables and result.meta["options"]["by"] != [next(iter(titles))]:
            blocks.append(frame_table(result.tables[name], titles, _MOST_SIDE_ROWS, title))
    return blocks
