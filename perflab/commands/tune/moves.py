"""The changes that are tried on a set-up, in stages from the most promising to the least."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from perflab.commands.tune.goals import Goal
from perflab.core.errors import PerflabError
from perflab.core.machine import usable_cores
from perflab.engines.protocol import Settings, Tunables
from perflab.graph.passes.catalogue import catalogue
from perflab.graph.quantizers.protocol import quantizers
from perflab.models.cache import ModelCache
from perflab.models.rewriting import changing_passes, own_passes
from perflab.models.variants import Variant
from perflab.runner.group import PreparedVariant

Stage = Callable[[PreparedVariant], Iterator[Variant]]
_DEVICE = ("provider", "device")


@dataclass(frozen=True)
class Moves:
    """What the user set in the command is `pinned`, and kept in every set-up on the default's engine.

    The default's other settings are an application's, and may be undone.
    """

    cache: ModelCache
    default: Variant
    goal: Goal
    threads: Sequence[int]
    static: bool
    lossy: bool
    pinned: Settings

    @property
    def opening(self) -> list[Stage]:
        """These can change an engine's time severalfold, so no engine is judged before them."""
        return [self._strongest_lossy_pass, _together(self._undone, self._shapes, self._threads)]

    @property
    def later(self) -> list[Stage]:
        exact = _together(self._our_passes, self._engines_own, self._passes_off)
        return [self._shapes, _together(self._lossy, self._engines_lossy), exact]

    @property
    def last(self) -> list[Stage]:
        """These seldom pay. They get the time that the others have left."""
        return [_together(self._unlikely, self._single_passes)]

    def joined(self, first: Variant, second: Variant) -> Variant:
        """With the changes of both."""
        if second.quantized and not first.quantized:
            return self.joined(second, first)
        own = second.settings
        passes = [spec.name for spec in second.specs if not (first.quantized and spec.tolerance)]
        both = self._with_passes(_over(first, own), passes)
        off = tuple(name for name in dict.fromkeys([*first.settings.off, *own.off]) if name not in both.settings.on)
        return replace(both, settings=replace(both.settings, off=off))

    def start(self, variant: Variant) -> Variant:
        """Another engine is first tried at what is likely to be its best."""
        change = self._tunables(variant).static
        return _over(variant, change) if self.static and change else variant

    def is_lossy(self, variant: Variant) -> bool:
        return bool(self.loss_of(variant))

    def loss_of(self, variant: Variant) -> object:
        """Equal for set-ups that lose precision in the same way, and empty for an exact one."""
        own = variant.settings
        ways = [*filter(None, [variant.quantized]), *(name for name in variant.passes if catalogue()[name].tolerance)]
        ways += [repr(each) for each in self._tunables(variant).lossy if _over(variant, each).settings == own]
        return (variant.engine.name, *ways) if ways else ()

    def is_static(self, variant: Variant) -> bool:
        change = self._tunables(variant).static
        return change is not None and _over(variant, change).settings == variant.settings

    def _tunables(self, variant: Variant) -> Tunables:
        return variant.engine.tunables(self.cache.source(variant))

    def _undone(self, leader: PreparedVariant) -> Iterator[Variant]:
        """Without the application's settings: all of them, and then each. Its device stays."""
        variant, theirs, pinned = leader.variant, self.default.settings, self.pinned
        keys = [key for key in theirs.options if key not in pinned.options and not key.startswith(_DEVICE)]
        changes: list[dict[str, Any]] = [{"level": None}] * bool(theirs.level and not pinned.level)
        changes += [{"off": pinned.off}] * (theirs.off != pinned.off)
        changes += [{"threads": None}] * bool(theirs.threads and not self.threads)

        def without(options: Sequence[str], fields: dict[str, Any]) -> Variant:
            left = {key: value for key, value in variant.settings.options.items() if key not in options}
            return replace(variant, settings=replace(variant.settings, options=left, **fields))

        if variant.engine.name == self.default.engine.name and (keys or changes):
            yield without(keys, {key: value for each in changes for key, value in each.items()})
            yield from (*(without([key], {}) for key in keys), *(without((), each) for each in changes))

    def _shapes(self, leader: PreparedVariant) -> Iterator[Variant]:
        variant = leader.variant
        if self.static and (change := self._tunables(variant).static):
            yield from self._laid(variant, [change])
            if variant.engine.name != self.default.engine.name:
                options = {key: value for key, value in variant.settings.options.items() if key not in change.options}
                yield replace(variant, settings=replace(variant.settings, options=options))

    def _threads(self, leader: PreparedVariant) -> Iterator[Variant]:
        cores = max(1, math.floor(usable_cores()))
        shared = max(1, cores // self.goal.load.concurrency)
        counts = self.threads or dict.fromkeys([shared, 1, *(cores >> step for step in range(3) if cores >> step)])
        yield from (_over(leader.variant, Settings(threads=count)) for count in counts if count != leader.threads)

    def _engines_own(self, leader: PreparedVariant) -> Iterator[Variant]:
        known = self._tunables(leader.variant)
        changes = [*known.concurrent * (self.goal.load.concurrency > 1), *known.frugal * bool(self.goal.memory_bytes)]
        return self._laid(leader.variant, [*changes, *known.exact])

    def _engines_lossy(self, leader: PreparedVariant) -> Iterator[Variant]:
        return self._laid(leader.variant, self._tunables(leader.variant).lossy * self.lossy)

    def _strongest_lossy_pass(self, leader: PreparedVariant) -> Iterator[Variant]:
        return itertools.islice(self.with_lossy_passes(leader.variant), 1)

    def _lossy(self, leader: PreparedVariant) -> Iterator[Variant]:
        return self.with_lossy_passes(leader.variant)

    def with_lossy_passes(self, variant: Variant) -> Iterator[Variant]:
        """Each on its own, the strongest first. Of the quantisers, the likeliest: the others get a search by layer."""
        usable = own_passes(variant.engine, self.cache.source(variant))
        if self.lossy and not variant.quantized and not any(usable[name].tolerance for name in variant.passes):
            searched = list(quantizers())[1:]
            lossy = [spec for spec in usable.values() if spec.tolerance and spec.name not in searched]
            lossy.sort(key=lambda spec: -(spec.tolerance or 0))
            yield from (self._with_passes(variant, [spec.name]) for spec in lossy)

    def _our_passes(self, leader: PreparedVariant) -> Iterator[Variant]:
        if usable := changing_passes(leader.variant.engine, self.cache.source(leader.variant)):
            yield self._with_passes(leader.variant, [name for name, spec in usable.items() if spec.standard])

    def _unlikely(self, leader: PreparedVariant) -> Iterator[Variant]:
        return self._laid(leader.variant, self._tunables(leader.variant).unlikely)

    def _single_passes(self, leader: PreparedVariant) -> Iterator[Variant]:
        """Where all of perflab's passes together gain nothing, one that fires may by itself."""
        variant = leader.variant
        for whole in self._our_passes(leader) if not any(spec.standard for spec in variant.specs) else ():
            with contextlib.suppress(PerflabError):
                accounts = self.cache.rewritten(whole)[1].accounts
                fired = [spec.name for spec in whole.specs if spec.standard and accounts[spec.name].rewrites]
                yield from (self._with_passes(variant, [name]) for name in fired if len(fired) > 1)

    def _with_passes(self, variant: Variant, names: list[str]) -> Variant:
        wanted = {*variant.passes, *names} - set(self.default.passes_off)
        return replace(variant, passes=tuple(name for name in catalogue() if name in wanted))

    def _passes_off(self, leader: PreparedVariant) -> Iterator[Variant]:
        variant = leader.variant
        kept = (*self.default.settings.on, *variant.engine.pass_groups)
        with contextlib.suppress(PerflabError):
            reports = self.cache.graph(variant).passes if variant.engine.pass_names() else ()
            fired = [each.name for each in reports if each.switchable and each.rewrites and each.name not in kept]
            # The last to run choose layouts and kernels, and are the likeliest to do harm.
            yield from (variant.without([name], "") for name in reversed(fired))

    def _laid(self, variant: Variant, changes: Sequence[Settings]) -> Iterator[Variant]:
        fixed = self.pinned if variant.engine.name == self.default.engine.name else Settings()
        for change in changes:
            clash = (change.level and fixed.level) or change.options.keys() & fixed.options.keys()
            if not clash and not set(change.on) & set(fixed.off):
                yield _over(variant, change)


def _together(*stages: Stage) -> Stage:
    """In shared process runs, which spares loading the leaders for each."""
    return lambda leader: (variant for stage in stages for variant in stage(leader))


def _over(variant: Variant, change: Settings) -> Variant:
    own = variant.settings
    on, options = tuple(dict.fromkeys([*own.on, *change.on])), {**own.options, **change.options}
    threads, level = change.threads or own.threads, change.level or own.level
    return replace(variant, settings=replace(own, on=on, threads=threads, level=level, options=options))


def changes_of(variant: Variant) -> list[str]:
    """What sets it apart from its engine's defaults, in few words."""
    specs = catalogue()
    standard = [name for name in variant.passes if specs[name].standard]
    whole = len(standard) > 1
    rest = replace(variant, passes=tuple(name for name in variant.passes if not (whole and name in standard)))
    words = [each.removeprefix("--").removeprefix("option ") for each in rest.spelt()]
    return [*filter(None, [variant.quantized]), *["perflab's passes"] * whole, *words]
