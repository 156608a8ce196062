"""A sweep, drawn on the axes that are chosen."""

from dataclasses import replace

import ipywidgets as w
import pandas as pd

from perflab.commands.shared.ratios import ratio_columns
from perflab.commands.sweep.plot import scaling_figure
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, View
from perflab.render.views import view_of
from perflab.widgets.charts import fill, picture
from perflab.widgets.controls import menu, offer, reveal, row, watched
from perflab.widgets.headline import headline
from perflab.widgets.panel import Panel

_FIGURES = {"tokens_per_s": "tokens/s", "ttft_s": "first token"}
_FIGURES |= {"median_s": "median", "p95_s": "p95", "throughput_per_s": "calls/s", "items_per_s": "items/s"}
_FIGURES |= {"ratio": "ratio", "peak_rss_bytes": "peak memory", "load_s": "load"}
_MOST_ROWS = 40


class SweepExplorer(Panel):
    """One axis runs across and one gives the lines. Every other is held at a value, so that no point is a blend."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result, self._view = result, view_of(result)
        frame, draw = result.frame, self._act(self._draw)
        self._axes = list(result.meta["axes"]) or ["variant"]
        self._figures = {name: title for name, title in _FIGURES.items() if name in frame and frame[name].notna().any()}
        sized = sorted(self._axes, key=lambda axis: not pd.api.types.is_numeric_dtype(frame[axis]))
        self._x = watched(menu("Across", sized), draw)
        self._y = watched(menu("Up", [(title, name) for name, title in self._figures.items()]), draw)
        self._lines = watched(menu("A line for each", classes="roomy"), draw)
        self._held = {axis: watched(menu(axis, _texts(frame[axis]).unique(), "roomy"), draw) for axis in self._axes}
        self._points, self._pane = frame, w.HTML()
        heading = headline(self._view)
        self._lay_out(heading, row(self._x, self._y, self._lines), row(*self._held.values()), self._notice, self._pane)
        with self._reporting():
            self._draw()

    @property
    def frame(self) -> pd.DataFrame:
        """The points that are drawn."""
        return self._points.reset_index(drop=True)

    def _draw(self) -> None:
        x, y = self._x.value, self._y.value
        others = sorted((axis for axis in self._axes if axis != x), key=lambda axis: axis != "variant")
        offer(self._lines, [*((axis, axis) for axis in others), ("one line", "")])
        lines, points, held = self._lines.value or None, self.result.frame, []
        for axis, control in self._held.items():
            reveal(control, axis not in (x, lines))
            if axis not in (x, lines):
                # Only values that go with those before, as the axes need not be independent.
                offer(control, [(text, text) for text in _texts(points[axis]).unique()])
                points = points[_texts(points[axis]) == control.value]
                held.append(f"{axis} {control.value}")
        self._points = points
        titles = {axis: axis for axis in (lines, x) if axis} | {"median_s": "median"} | {y: self._figures.get(y, "")}
        table = frame_table(points, {name: title for name, title in titles.items() if name != "ratio"}, _MOST_ROWS)
        ratios = [each for each in ratio_columns(points[:_MOST_ROWS]) if any(cell.text for cell in each.cells)]
        blocks: list[Block] = [replace(table, columns=table.columns + ratios)]
        if y and points[y].notna().any():
            blocks.insert(
                0, picture(f"{self._figures[y]} by {x}", scaling_figure(points, x, y, lines), ", ".join(held))
            )
        fill(self._pane, View("", "", "", [], blocks))
        self._keep(replace(self._view, blocks=blocks))


def _texts(column: pd.Series) -> pd.Series:
    return column.map(
        lambda value: "not set" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)
    )
