"""The view and the plot of a tuned application."""

import math
from typing import TYPE_CHECKING, Any

from perflab.accuracy.comparison import MATCH
from perflab.commands.shared.ratios import gain_texts, ratio_columns
from perflab.commands.shared.recommending import bars_of
from perflab.commands.tune.application.models import NO_TIME_LEFT, NOTHING_FASTER, OUT_OF_TIME, TOO_SMALL
from perflab.core import units
from perflab.core.findings import as_findings
from perflab.core.result import Result, cut_short
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Column, Layout, Listing, Table
from perflab.reports.recommendation import Recommendation, Stance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MODELS = {"model": "model", "engine": "engine", "calls": "calls", "share": "share", "best": "winner"}
_MODELS |= {"before_s": "before", "after_s": "after", "saved_s": "saved", "outcome": "outcome"}
_TRIED = {"model": "model", "variant": "set-up", "ratio": "ratio", "max_error": "max error", "outcome": "outcome"}
_MOST_ROWS = 200
_NOTABLE_BOUND = 100


def application_view(result: Result) -> Layout:
    frame, models = result.frame, result.tables["models"]
    main = [
        Column.of("the code", list(frame["variant"]), numeric=False),
        Column.of("median", [units.seconds(each, 3) for each in frame["median_s"]]),
        *ratio_columns(frame) * (len(frame) > 1),
    ]
    shown = models.assign(outcome=models["outcome"].str.replace(r"(?s)[.:,] .*", "", regex=True))
    note = "Times are of one run of the code. They have no interval; only the whole code's race decides."
    by_model = frame_table(shown, _MODELS, _MOST_ROWS, note=note)
    blocks: list[Block] = [Table(main), Table(by_model.columns, "Each model's part", by_model.note, folded=False)]
    for name, code in result.meta["code"].items():
        blocks += [Listing(f"{name} in plain code", code.strip())] if code else []
    if len(tried := result.tables.get("search", ())):
        title = f"All that was tried: {units.counted(len(tried), 'set-up')}"
        blocks.append(frame_table(result.tables["search"], _TRIED, _MOST_ROWS, title, "Ratios here are rough."))
    context = [f"the code was run {units.counted(result.meta['application']['runs'], 'time')}"]
    context.append(f"took {units.seconds(result.meta['wall_s'], 2)}")
    return Layout(context, " ".join(filter(None, [_verdict(result), _bound(result)])), blocks)


def _verdict(result: Result) -> str:
    first, last, models = result.frame.iloc[0], result.frame.iloc[-1], result.tables["models"]
    alone = models[models["best"].notna() & ~models["swapped"] & (models["ratio"] < 1)]
    apart = [
        f"Alone, `{row['model']}` is {_gain(row)} as {row['best']!r}; see its code." for row in alone.to_dict("records")
    ]
    if first["variant"] == result.meta["default"]:
        why = "nothing was found to swap in" if len(result.frame) == 1 else f"tuned, it was {last['verdict']}"
        why = "its race was interrupted" if result.meta["ended"] == "interrupt" else why
        if len(result.frame) == 1 and _nothing_faster(result):
            skipped = any(each.kind == "search" for each in as_findings(result.findings))
            why = "nothing faster was found, but not all could be tried" if skipped else "no model had a faster set-up"
        elif len(result.frame) == 1 and (late := _out_of_time(result)):
            why = f"the budget ended before another set-up of {late} could be timed. Pass a larger --budget"
        return " ".join([f"The code stays as it is: {why}.", *apart])
    swapped = " and ".join(f"`{name}`" for name in models.loc[models["swapped"], "model"])
    said = f"With the winner{'s' * (' and ' in swapped)} for {swapped} swapped in, the code is {_gain(first)}."
    return " ".join(
        [said, _values(result), "To swap them in, run `t = %perflab last` and then `with t.applied():`.", *apart]
    )


def application_recommendation(result: Result) -> Recommendation:
    """Each model's own outputs were checked, even where the code's values could not be."""
    rows, models = result.frame.to_dict("records"), result.tables["models"]
    if rows[0]["variant"] == result.meta["default"]:
        stance = Stance.AGAIN if cut_short(result) or _out_of_time(result) else Stance.KEEP
        return Recommendation(stance, result.name, _verdict(result), "None is proven.", "")
    swapped = models[models["swapped"]].to_dict("records")
    changes = " and ".join(f"{row['model']} as {row['best']!r}" for row in swapped)
    medians = " to ".join(units.seconds(row["median_s"], 2) for row in rows[::-1])
    return Recommendation(
        Stance.CHANGE,
        result.name,
        f"In the application, run {changes}.",
        f"The whole code is {_gain(rows[0])}. The median time goes from {medians}.",
        _values(result),
        bars_of(result, rows[::-1], [row["variant"] for row in rows[::-1]]),
        "speed over the code as it is",
        1 / rows[0]["ratio"],
    )


def _out_of_time(result: Result) -> str:
    models = result.tables["models"]
    return " or ".join(f"`{name}`" for name in models.loc[models["outcome"].isin([OUT_OF_TIME, NO_TIME_LEFT]), "model"])


def _nothing_faster(result: Result) -> bool:
    return set(result.tables["models"]["outcome"]) <= {NOTHING_FASTER, TOO_SMALL}


def _gain(row: Any) -> str:
    gain, interval = gain_texts(row)
    return f"{gain} times as fast" + f" ({interval})" * bool(interval)


def _values(result: Result) -> str:
    own = result.meta["application"]
    if result.frame["outputs"].iloc[0] != MATCH:
        return "Its values are not checked."
    if not own["error"]:
        return "Its values are equal."
    return f"Its values match: error {own['error']:.2g}, within the limit of {own['error_limit']:.2g}."


def _bound(result: Result) -> str:
    share, most = result.meta["application"]["in_models"], result.meta["most_gain"] or math.inf
    if most > _NOTABLE_BOUND:
        return "Nearly all of its time is in the models."
    return f"Models take {units.percent(share)} of its time, so they can make it at most {most:.3g} times as fast."


def application_plot(result: Result) -> "Figure":
    """Each side's time, split into the models and the rest."""
    from perflab.render.figures import COLOURS, name_rows, new_figure, tidy
    from perflab.render.text import printable

    frame, models = result.frame.dropna(subset="median_s"), result.tables["models"][: len(COLOURS) - 1]
    figure, (scale, unit) = new_figure(len(frame) + 1, 0.5), units.time_unit(frame["median_s"].max())
    axes, base_s = figure.subplots(), frame.loc[frame["variant"] == result.meta["default"], "median_s"].sum()
    for place, row in enumerate(frame.itertuples()):
        # The models were timed in other runs than the race's, so their shares are laid over its times.
        times = models["share"] * base_s
        if row.variant != result.meta["default"]:
            times *= (models["after_s"] / models["before_s"]).fillna(1)
        times = times * min(1, row.median_s / times.sum())
        left = 0.0
        for colour, name, seconds in zip(COLOURS, models["model"], times, strict=False):
            label = "" if place else " " + printable(name)[:40]
            axes.barh(place, seconds / scale, left=left / scale, color=colour, label=label)
            left += seconds
        axes.barh(place, (row.median_s - left) / scale, left=left / scale, color="0.8", label="the rest" * (not place))
    name_rows(axes, list(frame["variant"]))
    axes.set_xlabel(f"time of one run ({unit})")
    for text in figure.legend(loc="outside right upper", frameon=False, fontsize=9).get_texts():
        text.set_parse_math(False)
    tidy(axes)
    return figure
