"""Time by operator type, with a bar for each variant or each side of a diff."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perflab.commands.ops.view import MOST_ROWS, side_names
from perflab.core import units
from perflab.core.result import Result
from perflab.render.figures import BLUE, TONE_COLOURS, name_rows, new_figure, tidy
from perflab.render.text import printable

_COLOURS = (BLUE, TONE_COLOURS["doubt"], TONE_COLOURS["good"], TONE_COLOURS["bad"], TONE_COLOURS["plain"])


def ops_plot(result: Result) -> Figure:
    types = result.tables["types"]
    return _bars(types.pivot(index="op", columns="variant", values="per_run_s")[types["variant"].unique()].fillna(0.0))


def ops_diff_plot(result: Result) -> Figure:
    return _bars(result.frame.set_index("op")[["before_s", "after_s"]].set_axis(side_names(result), axis=1))


def _bars(times: pd.DataFrame) -> Figure:
    times = times.loc[times.max(axis=1).nlargest(MOST_ROWS).index]
    count = len(times.columns)
    figure = new_figure(len(times), 0.18 + 0.14 * count)
    axes = figure.subplots()
    scale, unit = units.time_unit(times.to_numpy().max(initial=0))
    bars = [
        axes.barh(
            np.arange(len(times)) + (n + 0.5) * 0.8 / count - 0.4,
            times[name] / scale,
            0.8 / count,
            color=_COLOURS[n % len(_COLOURS)],
        )
        for n, name in enumerate(times)
    ]
    if count > 1:
        for text in axes.legend(bars, [printable(name) for name in times], frameon=False).get_texts():
            text.set_parse_math(False)
    axes.set_xlabel(f"self time a run ({unit})")
    name_rows(axes, list(times.index), lines=1)
    tidy(axes)
    return figure
