"""How a sweep's figures scale."""

import functools
import itertools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from perflab.commands.shared.ratios import PLACES, place_in_words
from perflab.core import units
from perflab.core.errors import PerflabError, suggest
from perflab.core.result import Result
from perflab.render.figures import COLOURS, MARKERS, new_figure, own_style, tidy
from perflab.render.text import printable

_AXES = (*PLACES, "variant")
_CURVES = ("median_s", "p95_s")
_DASHES = ("-", "--", ":", "-.")
_MOST_LINES = 16
_TITLES = {"median_s": "median time a call", "p95_s": "p95 time a call", "items_per_s": "items a second"}
_TITLES |= {"ttft_s": "time to the first token", "tokens_per_s": "tokens a second"}
_TITLES |= {"throughput_per_s": "calls a second", "peak_rss_bytes": "peak memory", "load_s": "load time"}


def sweep_plot(result: Result, part: str | None = None) -> Figure:
    """Time and throughput; or, with `part`, that column alone."""
    frame, axes = result.frame, result.meta["axes"]
    load = next((each for each in ("rate", "concurrency") if each in axes), None)
    if load and part is None:
        return _curves(frame, load)
    x = load or next((each for each in ("prompt_length", "batch", "shape", "model") if each in axes), "variant")
    lines = "variant" if x != "variant" else None
    if part is not None:
        return scaling_figure(frame, x, part, lines)
    if "ttft_s" in frame:
        return _figure(frame, x, ["ttft_s", "tokens_per_s"], lines)
    return _figure(frame, x, ["median_s", "items_per_s" if x == "batch" or lines is None else "ratio"], lines)


def scaling_figure(frame: pd.DataFrame, x: str, y: str, lines: str | None = None) -> Figure:
    """`lines` picks the colours. Whatever else varies gets lines of its own too, so that no points are mixed."""
    return _figure(frame, x, [y], lines)


@own_style()
def _figure(frame: pd.DataFrame, x: str, ys: Sequence[str], lines: str | None) -> Figure:
    numbers = list(frame.select_dtypes("number"))
    if unknown := [y for y in ys if y not in numbers]:
        raise PerflabError(f"A sweep has no figure {unknown[0]!r}. {suggest(unknown[0], numbers)}")
    if frame[ys[0]].isna().all():
        raise PerflabError(f"No point has a figure for {ys[0]}.")
    ys = [y for y in ys if y != "ratio" or len(ys) == 1 or frame["variant"].nunique() > 1]
    return _panels(frame, x, ys, lines, _draw)


@own_style()
def _curves(frame: pd.DataFrame, load: str) -> Figure:
    """Latency against throughput, as the load grows."""
    if frame["median_s"].isna().all():
        raise PerflabError("No point has a figure for median_s.")
    return _panels(frame, load, _CURVES, "variant", _draw_curve)


def _panels(frame: pd.DataFrame, x: str, ys: Sequence[str], lines: str | None, draw: Callable[..., None]) -> Figure:
    splits = [
        each for each in dict.fromkeys([lines, *_AXES]) if each in frame and each != x and frame[each].nunique() > 1
    ]
    figure = new_figure(9, 0.32)
    for panel, y in zip(figure.subplots(1, len(ys), squeeze=False)[0], ys, strict=True):
        draw(panel, frame.dropna(subset=x), x, y, splits)
        if frame[y].min() > 0 and frame[y].max() > 20 * frame[y].min():
            panel.set_yscale("log")
        else:
            panel.set_ylim(bottom=0)
        panel.yaxis.set_major_formatter(FuncFormatter(functools.partial(_tick, y)))
        panel.set_ylabel(_TITLES.get(y, y.replace("_", " ")))
        tidy(panel)
        panel.grid(axis="y", color="0.92")
    if splits:
        handles, labels = figure.axes[0].get_legend_handles_labels()
        for text in figure.legend(handles, labels, loc="outside right upper", frameon=False, fontsize=9).get_texts():
            text.set_parse_math(False)
    return figure


def _lines(frame: pd.DataFrame, splits: list[str]) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows of each, and its look."""
    styles: list[dict[object, int]] = [{}, {}]
    for key, rows in itertools.islice(frame.groupby(splits, sort=False) if splits else [((), frame)], _MOST_LINES):
        colour, dash = (seen.setdefault(part, len(seen)) for seen, part in zip(styles, (key[:1], key[1:]), strict=True))
        name = ", ".join(itertools.starmap(place_in_words, zip(splits, key, strict=True)))
        look = {"color": COLOURS[colour % len(COLOURS)], "marker": MARKERS[colour % len(MARKERS)]}
        label = " " + textwrap.fill(printable(name)[:80], 34)
        yield rows, look | {"linestyle": _DASHES[dash % len(_DASHES)], "label": label}


def _draw_curve(axes: Axes, frame: pd.DataFrame, load: str, y: str, splits: list[str]) -> None:
    for rows, look in _lines(frame.dropna(subset=y).sort_values(load, kind="stable"), splits):
        axes.plot(rows["throughput_per_s"], rows[y], **look)
        for number, *place in zip(rows[load], rows["throughput_per_s"], rows[y], strict=True):
            beside: dict[str, Any] = {"xytext": (-4, 5), "textcoords": "offset points", "ha": "right", "fontsize": 8}
            axes.annotate(f"{number:g}", tuple(place), color=look["color"], **beside)
    axes.set(xlabel=f"requests served a second; each point has its {load}", xlim=(0, None))


def _draw(axes: Axes, frame: pd.DataFrame, x: str, y: str, splits: list[str]) -> None:
    numeric = pd.api.types.is_numeric_dtype(frame[x])
    ticks = sorted(frame[x].unique()) if numeric else list(frame[x].unique())
    places = dict(zip(ticks, ticks if numeric else range(len(ticks)), strict=True))
    for rows, look in _lines(frame, splits):
        rows = rows.assign(place=rows[x].map(places)).sort_values("place")
        axes.plot(rows["place"], rows[y], **look)
        if y == "ratio":
            ends = rows["ratio_low"].clip(lower=rows[y] / 2), rows["ratio_high"].clip(upper=rows[y] * 2)
            axes.vlines(rows["place"], *ends, color=look["color"], alpha=0.4)
    if numeric and min(ticks) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    step = -(-len(ticks) // 8)
    names = [f"{each:g}" if numeric else printable(each)[:40].replace("=", "=\n", 1) for each in ticks[::step]]
    axes.set_xticks(list(places.values())[::step], names, parse_math=False, fontsize=9)
    axes.set_xlabel(x.replace("_", " "))


def _tick(name: str, value: float, place: object = None) -> str:
    if name.endswith("_s") and not name.endswith("_per_s") and value:
        scale, unit = units.time_unit(value * 1.0001)
        return f"{value / scale:g} {unit}"
    return units.size(value) if name.endswith("_bytes") and value else f"{value:,g}"
