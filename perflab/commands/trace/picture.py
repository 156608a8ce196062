"""A trace's timeline: a page to zoom and hover in, and a figure for where scripts don't run."""

import io

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image as Bitmap

from perflab.commands.trace.boxes import Drawing, drawing
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.paths import clipped
from perflab.core.result import Result
from perflab.render import html
from perflab.render.figures import new_figure, own_style, quiet_png
from perflab.render.text import printable
from perflab.render.view import Image, Interactive

MOST_BOXES = 4000
_LONGEST_NAME = 80
_MOST_NAMES_BYTES, _MOST_IN_LEGEND = 40_000, 10
# As in timeline.js.
_ROW_PX, _TITLE_PX, _FRAME_PX, _TALLEST_PX = 18, 20, 120, 640
_CHARACTERS_ACROSS = 150


def timeline_block(result: Result) -> Interactive:
    drawn = drawing(result, MOST_BOXES)
    height = min(_TALLEST_PX, _FRAME_PX + drawn.rows * _ROW_PX + len(drawn.lanes) * _TITLE_PX)
    still = Image("Timeline", lambda: _small_png(_figure(drawn)), note=drawn.note)
    return Interactive(lambda: html.page("timeline", _data(drawn, result.tables["names"])), max(height, 190), still)


def timeline_plot(result: Result) -> Figure:
    if result.tables["events"].empty:
        return _steps_figure(result)
    return _figure(drawing(result, MOST_BOXES))


def _data(drawn: Drawing, names: pd.DataFrame) -> dict[str, object]:
    """Whole nanoseconds and numbered texts, which keep the page small."""
    boxes = drawn.boxes
    codes, texts = pd.factorize(pd.concat([boxes["name"], boxes["detail"]]))
    longest = min(_LONGEST_NAME, max(16, _MOST_NAMES_BYTES // len(texts)))
    looks, styles = pd.MultiIndex.from_frame(boxes[["category", "colour"]]).factorize()
    totals = names.groupby("name")[["calls", "total_s"]].sum()
    named = totals.reindex(texts[: codes[: len(boxes)].max() + 1])
    left, width, busy = (np.rint(boxes[key].to_numpy(float) * 1e9) for key in ("left", "width", "busy_s"))
    columns = [boxes["row"], left, width, codes[: len(boxes)], looks, codes[len(boxes) :]]
    rows = np.column_stack([*columns, boxes["count"], busy]).astype(np.int64).tolist()
    return {
        "boxes": [row if row[6] > 1 else row[:6] for row in rows],
        "texts": [_cut(text, longest) for text in texts],
        "styles": [[_cut(category, 30), colour] for category, colour in styles],
        "legend": [[_cut(name, longest), colour] for name, colour in _legend(drawn)],
        "totals": [[int(calls), round(total * 1e9)] if calls > 1 else 0 for calls, total in named.to_numpy(float)],
        "unsearched": int((~totals.index.isin(texts)).sum()),
        "lanes": [[_cut(title, _LONGEST_NAME), first, count] for title, first, count in drawn.lanes],
        "pieces": np.rint(np.array(drawn.pieces) * 1e9).astype(np.int64).tolist(),
        "note": drawn.note,
    }


def _legend(drawn: Drawing) -> list[tuple[str, str]]:
    """Of many spans it has the longest, which leaves room for the categories."""
    spans = drawn.boxes.loc[drawn.boxes["is_span"].astype(bool), "name"].nunique()
    others = drawn.legend[spans:][: _MOST_IN_LEGEND - min(spans, _MOST_IN_LEGEND // 2)]
    return [*drawn.legend[: min(spans, _MOST_IN_LEGEND - len(others))], *others]


def _cut(text: str, most: int) -> str:
    return printable(clipped(text, most))


@own_style()
def _figure(drawn: Drawing) -> Figure:
    boxes, (scale, unit) = drawn.boxes, units.time_unit(drawn.length)
    # Each lane has a row above it for its title.
    top = boxes["row"].to_numpy(float) + np.searchsorted([first for _, first, _ in drawn.lanes], boxes["row"], "right")
    rows = drawn.rows + len(drawn.lanes)
    figure = new_figure(rows, min(0.19, 9 / rows))
    axes = figure.subplots()
    left = boxes["left"].to_numpy(float) / scale
    right = left + np.maximum(boxes["width"].to_numpy(float), drawn.length / 2000) / scale
    corners = np.stack([np.column_stack([left, left, right, right]), np.add.outer(top, [0, 0.92, 0.92, 0])], axis=2)
    fills = [to_rgba(each, 0.45 if n > 1 else 0.9) for each, n in zip(boxes["colour"], boxes["count"], strict=True)]
    room = (boxes["width"].to_numpy(float) / drawn.length * _CHARACTERS_ACROSS).astype(int)
    axes.add_collection(
        PolyCollection(list(corners), facecolors=fills, edgecolors="white", linewidths=(room > 0) * 0.5)
    )
    for place in np.flatnonzero((room >= 5) & (boxes["count"] == 1)):
        label = " " + _cut(boxes["name"].iloc[place], room[place] - 1)
        axes.text(left[place], top[place] + 0.5, label, size=7, va="center", parse_math=False, clip_on=True)
    for number, (title, first, _) in enumerate(drawn.lanes):
        axes.text(
            0, first + number + 0.6, _cut(title, _LONGEST_NAME), size=8, va="center", color="0.3", parse_math=False
        )
    axes.set(xlim=(0, drawn.length / scale), ylim=(rows, 0), yticks=[])
    axes.set_xlabel(f"{'recorded ' * (len(drawn.pieces) > 1)}time ({unit})")
    axes.spines[["top", "right", "left"]].set_visible(False)
    patches = [Patch(color=colour) for _, colour in _legend(drawn)]
    labels = [_cut(name, 16) for name, _ in _legend(drawn)]
    legend = figure.legend(
        patches, labels, loc="outside upper left", ncols=10, frameon=False, fontsize=8, handlelength=1
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _small_png(figure: Figure) -> bytes:
    picture = Bitmap.open(io.BytesIO(quiet_png(figure)))
    picture.convert("RGB").quantize(128, Bitmap.Quantize.MEDIANCUT).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


@own_style()
def _steps_figure(result: Result) -> Figure:
    if (steps := result.tables.get("steps")) is None:
        raise PerflabError(f"There is nothing to plot: {result.name!r} has no events and no steps.")
    figure, (scale, unit) = new_figure(8, 0.3), units.time_unit(steps["step_s"].max())
    axes = figure.subplots()
    for column, label in (("step_s", "step"), ("data_s", "data loading")):
        axes.plot(steps["step"], steps[column] / scale, marker=".", label=label)
    axes.set(xlabel="step", ylabel=f"time ({unit})", ylim=(0, None))
    axes.legend(frameon=False)
    return figure
