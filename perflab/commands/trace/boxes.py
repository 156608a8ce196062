"""A trace as few enough boxes to draw: the longest events as they are, and the rest merged with their neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from perflab.commands.trace.colours import category_colours, span_colours
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.timeline.views import is_span

_LANE = ["pid", "tid"]
_MOST_LANES = 24
_DEEPEST = 12
_GAP = 0.015


@dataclass(frozen=True)
class Drawing:
    """`boxes` has `row, left, width, name, category, count, busy_s, detail, is_span, colour`.

    A `count` over 1 is a merged box.
    `left` and `width` are seconds on an axis from which the stretches between cycles are cut: each of `pieces` is
    (left, the true time there, length). Each of `lanes` is (title, first row, rows). `legend` has the colour of
    each span's name, the longest first, and then that of each other category.
    """

    boxes: pd.DataFrame
    lanes: list[tuple[str, int, int]]
    pieces: list[tuple[float, float, float]]
    legend: list[tuple[str, str]]
    note: str

    @property
    def length(self) -> float:
        return max(self.pieces[-1][0] + self.pieces[-1][2], 1e-9)

    @property
    def rows(self) -> int:
        return sum(rows for _, _, rows in self.lanes)


def drawing(result: Result, most: int) -> Drawing:
    """There are at most `most` boxes."""
    events, threads = result.tables["events"], result.tables["threads"]
    pieces = _pieces(result)
    shown = threads.loc[threads["events"].nlargest(_MOST_LANES).index].sort_index()
    lane = pd.MultiIndex.from_frame(shown[_LANE]).get_indexer(pd.MultiIndex.from_frame(events[_LANE]))
    depth = events["depth"].to_numpy()
    visible = np.flatnonzero((lane >= 0) & (depth < _DEEPEST))
    heights = np.zeros(len(shown), dtype=int)
    np.maximum.at(heights, lane[visible], depth[visible] + 1)
    steps = _steps(result)
    tops = np.cumsum(heights) - heights + bool(len(steps))
    several = shown["pid"].nunique() > 1
    titles = [f"{each.process} · {each.thread}" if several else each.thread for each in shown.itertuples()]
    lanes = [("steps", 0, 1)] * bool(len(steps)) + list(zip(titles, tops.tolist(), heights.tolist(), strict=True))
    boxes = (
        events[["start_s", "duration_s", "name", "category", "detail"]].assign(is_span=is_span(events)).take(visible)
    )
    boxes = pd.concat([steps, boxes.assign(row=tops[lane[visible]] + depth[visible])], ignore_index=True)
    lefts, times, _ = np.array(pieces).T
    piece = (np.searchsorted(times, boxes["start_s"], side="right") - 1).clip(0)
    boxes = boxes.assign(left=boxes["start_s"] - times[piece] + lefts[piece], width=boxes["duration_s"])
    boxes = _thin(boxes.drop(columns=["start_s", "duration_s"]), most, pieces[-1][0] + pieces[-1][2])
    own = boxes["is_span"].to_numpy(bool)
    of_spans = span_colours(
        boxes[own].groupby("name")["busy_s"].sum().sort_values(ascending=False, kind="stable").index
    )
    of_others = category_colours(list(boxes.loc[~own, "category"].unique()))
    boxes["colour"] = np.where(own, boxes["name"].map(of_spans), boxes["category"].map(of_others))
    notes = {
        "Short events are merged, and paler; export to Perfetto to see each one.": (boxes["count"] > 1).any(),
        "The time between cycles is cut out.": len(pieces) > 1,
        f"The {_MOST_LANES} busiest of {len(threads):,} threads are drawn.": len(threads) > _MOST_LANES,
        f"Events more than {_DEEPEST} deep are not drawn.": (depth >= _DEEPEST).any(),
    }
    legend = [*of_spans.items(), *of_others.items()]
    return Drawing(boxes, lanes, pieces, legend, " ".join(note for note, applies in notes.items() if applies))


def _pieces(result: Result) -> list[tuple[float, float, float]]:
    events = result.tables["events"]
    stretches: list[list[float]] = []
    for start, end in sorted(result.meta["recording"]["windows_ns"]):
        if stretches and start / 1e9 <= stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], end / 1e9)
        else:
            stretches.append([start / 1e9, end / 1e9])
    stretches[0][0] = 0.0
    stretches[-1][1] = max(stretches[-1][1], (events["start_s"] + events["duration_s"]).max())
    lengths = np.diff(stretches).ravel()
    spaced = lengths + lengths.sum() * min(_GAP, 0.2 / len(lengths))
    lefts = np.cumsum(spaced) - spaced
    return list(zip(lefts.tolist(), [start for start, _ in stretches], lengths.tolist(), strict=True))


def _steps(result: Result) -> pd.DataFrame:
    """The first worker's, unless the steps are events already."""
    steps = result.tables.get("steps")
    if steps is None or (result.frame["category"] == "step").any():
        return pd.DataFrame()
    steps = steps[(steps["state"] == "recorded") & (steps["worker"] == steps["worker"].min())]
    columns = {
        "start_s": steps["start_s"],
        "duration_s": steps["step_s"],
        "name": "step " + steps["step"].astype(TEXT),
    }
    return pd.DataFrame(columns).assign(category="step", detail="", is_span=False, row=0)


def _thin(boxes: pd.DataFrame, most: int, length: float) -> pd.DataFrame:
    boxes = boxes.assign(count=1, busy_s=boxes["width"])
    if len(boxes) <= most:
        return boxes
    # The longest event of each name keeps a box of its own, so that a search can lead to it.
    rank = boxes["width"].to_numpy(float, copy=True)
    firsts = boxes.groupby("name", sort=False)["width"].idxmax().to_numpy()
    rank[firsts[np.argsort(-rank[firsts], kind="stable")[: most // 4]]] = np.inf
    longest = np.zeros(len(boxes), dtype=bool)
    longest[np.argpartition(rank, -(most // 2))[-(most // 2) :]] = True
    rest = boxes[~longest]
    row, place = rest["row"].to_numpy(), rest["left"].to_numpy() / (length or 1)
    cells = most * 4
    key = row * (cells + 1) + (place.clip(0, 1) * cells).astype(int)
    occupied = pd.unique(key)
    coarser = 1
    while coarser <= cells and len(np.unique(_coarse(occupied, cells, coarser))) > most // 2:
        coarser *= 2
    groups = (
        rest[["row", "left", "width"]].assign(right=rest["left"] + rest["width"]).groupby(_coarse(key, cells, coarser))
    )
    merged = groups.agg(
        left=("left", "min"),
        right=("right", "max"),
        count=("width", "size"),
        busy_s=("width", "sum"),
        top=("width", "idxmax"),
    )
    # A merged box takes the name and the colour of its longest event.
    named = boxes.loc[merged["top"], ["row", "name", "category", "detail", "is_span"]].set_index(merged.index)
    merged = merged.assign(width=merged["right"] - merged["left"]).drop(columns=["right", "top"]).join(named)
    return pd.concat([merged, boxes[longest]], ignore_index=True)


def _coarse(keys: Any, cells: int, by: int) -> Any:
    return keys - keys % (cells + 1) % by
