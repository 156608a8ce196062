"""Proof that a toggle took effect: what it changed in the executed graph, or why it changed nothing."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from perflab.core.frames import TEXT
from perflab.engines.protocol import ExecutedGraph
from perflab.graph.table import graph_table
from perflab.models.variants import Variant

_MOST_LISTED = 6


@dataclass(frozen=True)
class Effect:
    """How the graph of `variant` differs from that of `base`."""

    variant: Variant
    graph: ExecutedGraph
    base: Variant
    base_graph: ExecutedGraph

    @property
    def changes(self) -> list[tuple[str, int, int]]:
        """Operator types whose count changed, with the counts before and after, largest change first."""
        before, after = self.base_graph.operators, self.graph.operators
        counts = [(op, before.get(op, 0), after.get(op, 0)) for op in sorted({*before, *after})]
        return sorted((row for row in counts if row[1] != row[2]), key=lambda row: -abs(row[1] - row[2]))

    @property
    def changes_nothing(self) -> bool:
        """Whether the toggles are known to leave all of the engine's work as it was."""
        own, base = self.variant, self.base
        alike = own.model is base.model and own.version_key == base.version_key
        return alike and self.graph.complete and self.graph.fingerprint == self.base_graph.fingerprint

    def finding(self) -> str:
        caveats = dict.fromkeys(filter(None, [self.base_graph.caveat, self.graph.caveat]))
        return " ".join([self._difference(), *caveats])

    def _difference(self) -> str:
        lead = f"Against {self.base.name!r}, {self.variant.name!r}"
        if self.graph.fingerprint == self.base_graph.fingerprint:
            if self.variant.model is not self.base.model:
                return f"{lead} has an executed graph of the same structure; the weights may differ."
            return f"{lead} changed nothing in the executed graph{self._why_nothing()}."
        if not self.changes:
            return f"{lead} changed the executed graph's wiring or constants, but no operator count."
        listed = [f"{op} {before} → {after}" for op, before, after in self.changes[:_MOST_LISTED]]
        more = ", …" if len(self.changes) > _MOST_LISTED else ""
        nodes = [sum(graph.operators.values()) for graph in (self.base_graph, self.graph)]
        return f"{lead} changed the executed graph: {nodes[0]} → {nodes[1]} nodes ({', '.join(listed)}{more})."

    def _why_nothing(self) -> str:
        before = {report.name: report for report in self.base_graph.passes}
        settings, base = self.variant.settings, self.base.settings
        reasons = ["the engine reaches the same graph by itself"] if self.variant.passes != self.base.passes else []
        for name in (name for name in settings.off if name not in base.off and name in before):
            if not before[name].enabled:
                reasons.append(f"{name} was not running anyway")
            elif before[name].rewrites:
                reasons.append(f"{name} fires, but other passes reach the same graph without it")
            elif before[name].rewrites == 0:
                reasons.append(f"{name} doesn't fire on this model")
        for name in (name for name in settings.on if name not in base.on and name in before):
            reasons.append(f"{name} {'was on already' if before[name].enabled else 'finds nothing to rewrite'}")
        return f": {'; '.join(reasons)}" if reasons else ""


def changes_table(effects: Iterable[Effect]) -> pd.DataFrame:
    rows = [(each.variant.name, each.base.name, *change) for each in effects for change in each.changes]
    kinds = {"variant": TEXT, "against": TEXT, "op": TEXT, "before": "int64", "after": "int64"}
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def graph_tables(effects: Iterable[Effect]) -> dict[str, pd.DataFrame]:
    """The executed graphs that a toggle changed, where their engines tell them."""
    changed = [
        each
        for each in effects
        if each.graph.rows and each.base_graph.rows and each.graph.fingerprint != each.base_graph.fingerprint
    ]
    sides = {each.variant.name: each.graph.rows for each in changed} | {
        each.base.name: each.base_graph.rows for each in changed
    }
    return {"graph": graph_table(sides, {each.variant.name: each.base.name for each in changed})} if changed else {}
