"""Operators in groups. A click on a group goes into it, down to single nodes."""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from perflab.commands.ops.tables import TOP_LEVEL
from perflab.core import units
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Table
from perflab.render.views import view_of
from perflab.widgets.controls import button, menu, offer, reveal, row, say, text_box, watched, words
from perflab.widgets.headline import headline
from perflab.widgets.panel import Panel
from perflab.widgets.rows import SortedRows

_GROUPS = {"op": "operator", "module": "module", "shapes": "shapes", "device": "device", "node": "node"}
_FIGURES = {
    "nodes": "nodes",
    "calls": "calls",
    "per_run_s": "a profiled run",
    "share": "share",
    "flops_per_s": "FLOP/s",
}
_UNNAMED = "<not told>"


class Crumb(NamedTuple):
    by: str
    group: str
    nodes: pd.DataFrame


class OpsExplorer(Panel):
    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result, self._view = result, view_of(result)
        self._steps: list[Crumb] = []
        act = self._act
        self._variant = watched(menu("Variant", result.frame["variant"].unique(), "wide"), act(lambda: self._back(0)))
        self._by = watched(menu("Group by"), act(self._draw))
        self._search = watched(text_box("Filter", "operator or node", classes="wide", live=True), act(self._draw))
        keys = {title: name for name, title in (_GROUPS | _FIGURES).items()}
        self._groups = SortedRows(self._table, keys, self._enter, act)
        self._trail, self._here = row(), words(classes="faint")
        self._crumbs: list[Any] = []
        reveal(self._variant, len(self._variant.options) > 1)
        self._lay_out(
            headline(self._view),
            row(self._variant, self._by, self._search),
            *(self._trail, self._here, self._groups.widget, self._notice),
        )
        self._groups.drawn = self._update_twin
        with self._reporting():
            self._draw()

    @property
    def frame(self) -> pd.DataFrame:
        """The groups that are shown. A `share` is of the variant's whole time in operators."""
        return self._groups.frame.reset_index(drop=True)

    def _nodes(self) -> pd.DataFrame:
        frame = self.result.frame
        return self._steps[-1].nodes if self._steps else frame[frame["variant"] == self._variant.value]

    def _labels(self, nodes: pd.DataFrame, by: str) -> pd.Series:
        """Each node's group. Modules open one level at a time."""
        if by != "module":
            return nodes[by].fillna(_UNNAMED).replace("", _UNNAMED)
        depth = 1 + sum(step.by == "module" for step in self._steps)
        return nodes[by].fillna("").map(lambda path: "/".join(path.split("/")[:depth]) or TOP_LEVEL)

    def _draw(self) -> None:
        nodes = self._nodes()
        offer(self._by, [(title, by) for by, title in _GROUPS.items() if by == "op" or nodes[by].fillna("").any()])
        for word in self._search.value.lower().split():
            nodes = nodes[(nodes["op"] + " " + nodes["node"].fillna("")).str.lower().str.contains(word, regex=False)]
        self._groups.show(_grouped(nodes, self._labels(nodes, self._by.value)))
        titles = ["All operators", *(step.group.rpartition("/")[2] for step in self._steps)]
        self._crumbs += [self._crumb(depth) for depth in range(len(self._crumbs), len(titles))]
        for depth, (crumb, title) in enumerate(zip(self._crumbs, titles, strict=False)):
            crumb.description = f"{title[:40]} /" if depth < len(self._steps) else title[:40]
        share, took = units.percent(nodes["share"].sum()), units.seconds(nodes["per_run_s"].sum())
        say(
            self._here,
            f"{took} of a profiled run, {share} of the time in operators. {self._overhead()}"
            + " Click a row to go into it." * (self._by.value != "node"),
        )
        self._trail.children = tuple(self._crumbs)
        for depth, crumb in enumerate(self._crumbs):
            reveal(crumb, depth < len(titles))

    def _overhead(self) -> str:
        variants = self.result.tables["variants"]
        own = variants[variants["variant"] == self._variant.value].iloc[0]
        profiled, plain = (units.seconds(own[name]) for name in ("profiled_s", "unprofiled_s"))
        return f"A whole run takes {profiled} with the profiler, and {plain} without."

    def _crumb(self, depth: int) -> Any:
        return button("", self._act(lambda: self._back(depth)), "link")

    def _back(self, depth: int) -> None:
        by = self._steps[depth].by if depth < len(self._steps) else self._by.value
        del self._steps[depth:]
        self._draw()
        self._group_by(by)

    def _enter(self, clicked: Any) -> None:
        by, nodes = self._by.value, self._nodes()
        if by == "node":
            return
        group = getattr(clicked, by)
        nodes = nodes[self._labels(nodes, by) == group]
        self._steps.append(Crumb(by, group, nodes))
        deeper = by == "module" and (self._labels(nodes, by) != group).any()
        self._draw()
        self._group_by("module" if deeper else "node" if nodes["node"].notna().any() else "op")

    def _group_by(self, by: str) -> None:
        if by != self._by.value and by in dict(self._by.options).values():
            self._by.value = by
            self._draw()

    def _table(self, page: pd.DataFrame) -> Table:
        titles = _GROUPS | _FIGURES
        page = page.drop(columns=["calls"] * ("node" in page))
        return frame_table(page, {name: titles[name] for name in page if name in titles}, len(page))

    def _update_twin(self) -> None:
        view = self._view
        path = [self._variant.value] * (len(self._variant.options) > 1) + [step.group for step in self._steps]
        context = " · ".join([view.context, *path])
        self._keep(replace(view, context=context, blocks=[self._groups.rows.table]))


def _grouped(nodes: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    work = nodes.assign(work=nodes["flops_per_s"] * nodes["total_s"]).groupby(labels, sort=False)
    head = work[["op", "shapes"]].first() if labels.name == "node" else work["node"].count().to_frame("nodes")
    table = head.join(work[["calls", "total_s", "per_run_s", "share"]].sum())
    if "nodes" in table:
        table["nodes"] = table["nodes"].where(table["nodes"] > 0)
    table["flops_per_s"] = work["work"].sum(min_count=1) / table["total_s"].where(table["total_s"] > 0)
    return table.reset_index().sort_values("total_s", ascending=False, kind="stable", ignore_index=True)
