"""The view and the plot of an `ablate` result."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd

from perflab.commands.shared.race_view import race_context
from perflab.commands.shared.ratios import TONES, ratio_columns, row_in_words, rows_in_words
from perflab.core import units
from perflab.core.result import Result
from perflab.render.view import Block, Column, Layout, Table, Tone

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Here a model that is slower without a pass is good news.
_TONES: dict[str, Tone] = {**TONES, "slower": "good", "faster": "bad"}
_MOST_NAMED = 3


def ablate_view(result: Result) -> Layout:
    frame, teams = result.frame, result.tables["together"]
    blocks: list[Block] = [_table(frame, "pass switched off")] if len(frame) else []
    if len(teams):
        blocks.append(
            Table(_table(teams, "passes switched off").columns, "With the pass that takes over", folded=False)
        )
    if len(frame):
        about = [Column.of(name, list(frame[name]), numeric=False) for name in ("pass", "owner", "description")]
        blocks.append(Table(about, "What the passes do"))
    variants = result.tables["variants"]
    return Layout(race_context(result), f"{_lead(frame, variants)} {rows_in_words(variants, result)}".strip(), blocks)


def ablate_plot(result: Result) -> "Figure":
    from perflab.commands.shared.ratio_plot import ratio_figure

    both = pd.concat([result.frame, result.tables["together"]]).sort_values("ratio", ascending=False, kind="stable")
    label = "time without the pass over time with it"
    return ratio_figure(both, list(both["pass"]), result.meta["options"]["margin"], label, _TONES)


def _table(frame: pd.DataFrame, title: str) -> Table:
    def signed(heading: str, changes: pd.Series, show: Callable[[float], str]) -> Column:
        texts = ["" if math.isnan(each) else "+" * (each > 0) + show(each) if each else "0" for each in changes]
        return Column.of(heading, texts)

    notes = [
        "; ".join(["same graph"] * row.same_graph + [f"taken over by {row.taken_over_by}"] * bool(row.taken_over_by))
        for row in frame.itertuples()
    ]
    columns = [
        Column.of(title, list(frame["pass"]), numeric=False),
        *ratio_columns(frame, tones=_TONES),
        signed("nodes", frame["nodes_change"], lambda value: f"{value:,.0f}"),
        signed("load", frame["load_change_s"].round(3), lambda value: units.seconds(value, 1)),
        signed("peak memory", frame["peak_rss_change_bytes"].round(-6), lambda value: f"{value / 1e6:,.0f} MB"),
        *[Column.of("note", notes, numeric=False)] * any(notes),
    ]
    return Table(columns, note="Each figure is without the pass, against with it.")


def _lead(frame: pd.DataFrame, variants: pd.DataFrame) -> str:
    if frame.empty:
        return "No pass that can be switched off fires on this model."
    clear = frame[frame["verdict"].isin(["slower", "faster"])]
    said = [f"Without {row['pass']}, the model {row_in_words(row)}." for _, row in clear[:_MOST_NAMED].iterrows()]
    broken = set(variants.loc[variants["verdict"].isin(["wrong", "failed"]), "variant"])
    harmed = frame[frame["verdict"].isin(["wrong", "failed"]) & ~frame["against"].isin(broken)]
    said += [f"Without {name}, it goes wrong." for name in harmed["pass"]]
    said += [f"{name!r} is itself wrong or fails; `bisect` finds why." for name in sorted(broken & {*frame["against"]})]
    fire = f"{units.counted(len(frame), 'pass fires', 'passes fire')}"
    return " ".join([f"{fire}.", *said]) if said else f"{fire}, and none is shown to change the time."
