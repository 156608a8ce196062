"""What is drawn of a result's graphs: which stand side by side, how they are coloured, and what is unfolded."""

import functools
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from perflab.commands.view.folding import Group, fold, rows_in
from perflab.core import units
from perflab.graph.rows import INPUT, OUTPUT
from perflab.graph.table import changes

TEXTS = ("node", "op", "module", "outputs", "shapes", "attributes", "precision")
_MOST_SHOWN = 18


@dataclass(frozen=True)
class Side:
    """One graph. Its `frame` has a column for each way of colouring it."""

    title: str
    frame: pd.DataFrame

    @functools.cached_property
    def sources(self) -> list[list[int]]:
        return [list(map(int, each.split())) for each in self.frame["sources"]]

    @functools.cached_property
    def root(self) -> Group:
        return fold(self.frame["module"].tolist(), self.frame["op"].tolist())

    def figure(self, member: int | Group, measure: str) -> Any:
        """A sum of times, the largest error, or the count of each precision or change."""
        values = self.frame[measure].iloc[rows_in(member)]
        if measure == "time_s":
            return values.sum(min_count=1)
        return values.max() if measure == "error" else Counter(filter(None, values))

    def opening(self, measure: str, first: str | None) -> tuple[list[int | Group], list[Group]]:
        """What is shown at first, and the groups that are unfolded for it: the weightiest, while there is room."""
        marked = set(self.frame.index[self.frame["outputs"] == first]) if first else set()

        def weight(group: Group) -> float:
            figure = self.figure(group, measure) if measure in ("time_s", "change") else len(group.rows)
            return math.inf if marked & set(group.rows) else figure.total() if isinstance(figure, Counter) else figure

        shown, opened = list(self.root.members), list[Group]()
        while groups := [each for each in shown if isinstance(each, Group) and weight(each) > 0]:
            group = max(groups, key=weight)
            if len(shown) + len(group.members) > _MOST_SHOWN and len(shown) > 5:
                break
            opened.append(group)
            shown[(at := shown.index(group)) : at + 1] = group.members
        return sorted(shown, key=lambda each: rows_in(each)[0]), opened


def comparisons(graph: pd.DataFrame) -> list[list[Side]]:
    """Each variant beside the one that it is set against, or else alone."""
    graph = graph.fillna(dict.fromkeys((*TEXTS, "variant", "against", "sources"), ""))
    sides = {str(name): own.reset_index(drop=True) for name, own in graph.groupby("variant", sort=False)}
    against, found = {name: own["against"][0] for name, own in sides.items()}, []
    for name, own in sides.items():
        if (base := against[name]) and base in sides:
            before, after = changes(sides[base], own)
            found.append([Side(base, sides[base].assign(change=before)), Side(name, own.assign(change=after))])
        elif name not in against.values() or not name:
            found.append([Side(name, own)])
    # The user's own variants go before a baseline's comparison with its engine's defaults.
    return sorted(found, key=lambda sides: sides[0].title != next(iter(against)))


def measures_of(sides: list[Side]) -> list[str]:
    """The ways to colour them, the most telling first."""
    frame = pd.concat([each.frame for each in sides])
    found = [name for name in ("error", "time_s") if name in frame and frame[name].notna().any()]
    precisions = ["precision"] * bool(set(frame["precision"]) - {"", "float32"})
    is_mixed = frame.loc[frame["precision"] != "", "precision"].nunique() > 1 and len(found) == 2
    return [*["change"] * ("change" in frame), *(precisions + found if is_mixed else found + precisions)] or [""]


def words_for(side: Side, member: int | Group, measure: str) -> str:
    """What a colour stands for."""
    if not measure:
        return ""
    figure = side.figure(member, measure)
    if isinstance(figure, Counter):
        return ", ".join(
            f"{count} {word}" if isinstance(member, Group) else word for word, count in figure.most_common(2)
        )
    return "" if math.isnan(figure) else units.seconds(figure, 2) if measure == "time_s" else f"error {figure:.2g}"


def label_of(side: Side, member: int | Group) -> str:
    if isinstance(member, Group):
        return member.label
    node, op = (str(side.frame[name][member]) for name in ("node", "op"))
    return node if op in (INPUT, OUTPUT) else op
