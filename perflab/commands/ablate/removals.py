"""Which passes fire on a model, and what happens to its executed graph without each."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from perflab.core.errors import PerflabError
from perflab.engines.protocol import ExecutedGraph
from perflab.graph.passes.catalogue import catalogue
from perflab.models.cache import ModelCache
from perflab.models.rewriting import changing_passes
from perflab.models.variants import Variant

OURS = "with perflab's passes"
_LARGEST_TEAM = 4
_LEAST_RESCUE = 0.25


@dataclass(frozen=True)
class Removal:
    """`variant` is `base` without `passes`. `heirs` do the work in their place. `fault` is why it can't be loaded."""

    passes: tuple[str, ...]
    base: Variant
    variant: Variant
    nodes_change: float = float("nan")
    same_graph: bool = False
    heirs: tuple[str, ...] = ()
    fault: str = ""


@dataclass
class Survey:
    """`about` has the owner, the count of rewrites and the description of each pass that fires."""

    cache: ModelCache
    bases: list[Variant]
    singles: list[Removal] = field(default_factory=list)
    teams: list[Removal] = field(default_factory=list)
    about: dict[str, tuple[str, int | None, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def take(self) -> None:
        base = self.bases[0]
        try:
            reports = self.cache.graph(base, thorough=True).passes
        except PerflabError as error:
            raise PerflabError(f"{error} `bisect` finds the pass or the option to blame.") from None
        for each in reports:
            if each.enabled and each.switchable and each.rewrites != 0 and each.name not in base.engine.pass_groups:
                self.about[each.name] = base.engine.name, each.rewrites, each.description
        for name, (_, rewrites, _) in list(self.about.items()):
            self._add(name, base, certain=rewrites is not None)
        if full := self._with_ours(base):
            for name, account in self.cache.rewritten(full)[1].accounts.items():
                if account.rewrites and name in changing_passes(base.engine, self.cache.source(base)):
                    spec = catalogue()[name]
                    self.about[name] = spec.owner, account.rewrites, spec.description
                    self._add(name, full, certain=True)
            self.bases += [full] * (full is not base and any(each.base is full for each in self.singles))

    def _with_ours(self, base: Variant) -> Variant | None:
        """Where none of perflab's passes is on, they get a baseline of their own, and so hide none of the engine's."""
        if base.passes:
            return base
        usable = changing_passes(base.engine, self.cache.source(base))
        names = [name for name, spec in usable.items() if spec.standard and name not in base.passes_off]
        full = replace(base, name=OURS, passes=tuple(names))
        try:
            return full if full.passes and self.cache.graph(full) else None
        except PerflabError as error:
            self.notes.append(f"perflab's own passes are left out. {error}")
            return None

    def _add(self, name: str, base: Variant, certain: bool) -> None:
        """A pass that keeps no count of its rewrites has fired if the graph changes without it."""
        removal = self._remove((name,), base)
        if removal.same_graph and not certain:
            return
        self.singles.append(removal)
        team = removal
        while team.heirs and len(team.passes) < _LARGEST_TEAM:
            team = self._remove((*team.passes, *team.heirs), base)
        known = [(set(each.passes), each.base.name) for each in self.teams]
        if team is not removal and (set(team.passes), base.name) not in known:
            self.teams.append(team)

    def _remove(self, names: tuple[str, ...], base: Variant) -> Removal:
        variant = base.without(names, f"off {' + '.join(names)}")
        try:
            self.cache.check(variant)
            before, after = self.cache.graph(base), self.cache.graph(variant)
        except PerflabError as error:
            return Removal(names, base, variant, fault=str(error))
        same = before.fingerprint == after.fingerprint
        heirs = self._busier(base, variant, ours=same)
        if same and not heirs:
            heirs = tuple(self._stand_ins(base, variant))
        change = _nodes(after) - _nodes(before)
        return Removal(
            names, base, variant, change, same, heirs if same or self._rescue(variant, heirs, change) else ()
        )

    def _rescue(self, variant: Variant, others: tuple[str, ...], change: int) -> bool:
        """Whether the others save the graph much of its growth, and have not just found other work."""
        with contextlib.suppress(PerflabError):
            graphs = [self.cache.graph(each) for each in (variant, variant.without(others, variant.name))]
            spared = _nodes(graphs[1]) - _nodes(graphs[0])
            return bool(others) and (change == 0 or spared > _LEAST_RESCUE * abs(change))
        return False

    def _busier(self, base: Variant, variant: Variant, ours: bool) -> tuple[str, ...]:
        """The engine's passes that fire only in `variant` and, if `ours` count, those that rewrite more there."""

        def firing(each: Variant, thorough: bool) -> dict[str, int]:
            accounts = self.cache.rewritten(each)[1].accounts if ours and each.passes else {}
            theirs = [report for report in self.cache.graph(each, thorough).passes if report.switchable]
            return {report.name: int(bool(report.rewrites)) for report in theirs} | {
                name: account.rewrites for name, account in accounts.items() if catalogue()[name].stage != "analysis"
            }

        groups, busier = base.engine.pass_groups, []
        for thorough in (False, True):
            before, after = firing(base, thorough), firing(variant, thorough)
            busier = [name for name, count in after.items() if count > before.get(name, 0)]
            if not any(name in groups for name in busier):
                break
        return tuple(name for name in busier if name not in groups)

    def _stand_ins(self, base: Variant, variant: Variant) -> Iterator[str]:
        """A pass that fires anyway shows no rise. It stands in if, without it, the removal does change the graph."""
        for other, (owner, _, _) in self.about.items():
            if owner == base.engine.name and other not in variant.settings.off:
                with contextlib.suppress(PerflabError):
                    graphs = [self.cache.graph(each.without([other], other)) for each in (base, variant)]
                    if graphs[0].fingerprint != graphs[1].fingerprint:
                        yield other
                        return


def _nodes(graph: ExecutedGraph) -> int:
    return sum(graph.operators.values())
