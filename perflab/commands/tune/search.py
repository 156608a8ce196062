"""The search: each stage of moves is tried on the set-up that leads on each engine, while there is time."""

import contextlib
import importlib.util
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from perflab.accuracy.comparison import Comparison
from perflab.commands.tune.moves import Moves, Stage, changes_of
from perflab.commands.tune.quantizing import quantized_variants
from perflab.conversion.routes import shortest_way
from perflab.core.errors import PerflabError
from perflab.engines.protocol import Engine, Settings
from perflab.engines.registry import all_engines, identify
from perflab.models.variants import Variant
from perflab.runner.checking.reference import Answers
from perflab.runner.fixture import Fixture
from perflab.runner.group import PreparedVariant
from perflab.timing.measurements import Failure, Measurements
from perflab.timing.pooling import Percentile
from perflab.timing.process_races import FEWEST_RUNS
from perflab.timing.screening import Screening
from perflab.workers.worker import Worker

_MOST_NEW, _PAIRED = 12, 5
_MEASURE_S, _FINAL_MEASURE_S = 0.1, 0.25
# A change must earn its place, or the luck of one process would pick settings that do nothing.
_PRICE_OF_A_CHANGE, _PRICE_OF_LOSS, _LUCK = 0.015, 0.03, 0.05
_PRICE_OF_A_LONG_SHOT = 0.03
_ENGINE_LAG, _FINALISTS_LAG = math.log(1.3), math.log(1.15)
_FINALISTS, _MOST_FINAL_RUNS = 4, 5
_CHECKING_S, _FEWEST_CHECKED, _MOST_FULL_CHECKS = 0.25, 3, 3
_SHARE_FOR_FINALS = 0.16
_SHARE_FOR_LAYERS, _LEAST_FOR_LAYERS_S = 0.6, 8
# Of the time left, what one process run may take to gather the calls for a percentile.
_SHARE_FOR_TAILS, _SHARE_FOR_FINAL_TAILS = 0.1, 0.5
# The race that follows the search has about this much time, for each second of the search's own.
_CONFIRMING_PER_SEARCH = 0.28
# A conversion runs in the user's process, where it can't be cut short.
_LEAST_FOR_CONVERSION_S = 15


@dataclass
class Search:
    """`members` has all that was tried, by name, the default first. `notes` say what was left out."""

    fixture: Fixture
    moves: Moves
    members: dict[str, PreparedVariant] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    exhausted: bool = False
    hurried: bool = False

    def __post_init__(self) -> None:
        measurements = Measurements([], by_process=True)
        self.group = self.fixture.group(self.members, measurements, timed_loads=0)
        self._losses: dict[object, Comparison] = {}
        if self.fixture.reference and self.fixture.samples:
            self.group.ask, self.group.judge = self._ask, self._judge
        self.screening = Screening(measurements, self.group, lambda name: self.holds(self.members[name]))
        self._seen: set[str] = set()
        self._long_shots: set[str] = set()
        self._end, self._reserved, self._seconds_each = math.inf, 0.0, _MEASURE_S

    def holds(self, prepared: PreparedVariant) -> bool:
        return not prepared.is_wrong and self.moves.goal.fits(prepared)

    def run(self, engines: Sequence[Engine], seconds: float, grace: float) -> None:
        """Nothing new is begun after `seconds`. A model that was being rewritten then has `grace` more to be tried."""
        context, default = self.fixture.context, self.moves.default
        self._total, self._end = seconds, time.monotonic() + seconds
        with context.deadline.within(seconds + grace, context.pool):
            others = [self._on(engine) for engine in self._usable(engines)]
            self._try([default, *map(self.moves.start, others)], [])
            self._end -= (owed := self._owed_to_confirming())
            for stage in self.moves.opening:
                self._stage(stage, math.inf)
            self._by_layer()
            self._reserved = _SHARE_FOR_FINALS * (seconds - owed)
            before = 0
            while len(self._seen) > before and not self.hurried:
                before = len(self._seen)
                for stage in [*self.moves.later, *self.moves.opening[-1:]]:
                    self._stage(stage, _ENGINE_LAG)
            self.exhausted = not self.hurried
            # Once only: among so many, luck alone would find a new leader to go on from, time after time.
            usual = set(self.members)
            for stage in self.moves.last:
                self._stage(stage, _ENGINE_LAG)
                self._long_shots = self.members.keys() - usual
            self._stage(self._pairs, _ENGINE_LAG)
            self._long_shots = self.members.keys() - usual
            self._finals()

    def ranking(self) -> list[PreparedVariant]:
        """Those that hold, the best first."""
        timed = (each for each in self.members.values() if math.isfinite(self._merit(each)) and self.holds(each))
        return sorted(timed, key=self._merit)

    def sound(self, candidates: Iterable[PreparedVariant]) -> PreparedVariant | None:
        """The first that holds on every sample, ready to race afresh."""
        samples = self.fixture.samples
        for each in itertools.islice(candidates, _MOST_FULL_CHECKS):
            fresh, found = self.fixture.ready(each.variant), each.comparison
            if not samples or not found:
                return fresh
            is_whole = found.scores and len(found.scores.by_sample) == len(samples)
            if not is_whole or self.moves.is_lossy(each.variant):
                self.fixture.context.progress.show(0.7, f"checking {each.variant.name} on every sample")
                each.comparison = self.fixture.check(fresh)
            fresh.comparison = each.comparison
            if not each.is_wrong:
                return fresh
        return None

    def _ask(self, prepared: PreparedVariant, worker: Worker) -> Answers:
        """Each way of losing precision is checked on all the samples, once. For the rest a few will do here."""
        reference, samples, loss = self.fixture.reference, self.fixture.samples, self.moves.loss_of(prepared.variant)
        assert reference is not None
        assert samples is not None
        count = max(_FEWEST_CHECKED, int(_CHECKING_S / prepared.first_s[-1]))
        return prepared.answers(reference, worker, () if loss and loss not in self._losses else samples.few[:count])

    def _judge(self, prepared: PreparedVariant, answers: Answers) -> Comparison:
        found, loss = self.fixture.judge(prepared, answers), self.moves.loss_of(prepared.variant)
        return self._losses.setdefault(loss, found) if loss and math.isfinite(found.error) else found

    def _by_layer(self) -> None:
        """The best of `quantize`'s search join the set-ups, before any small change is tried."""
        default, seconds = self.members.get(self.moves.default.name), _SHARE_FOR_LAYERS * self._left()
        on_onnx = [each.variant for each in self.members.values() if "onnx" in each.variant.engine.formats]
        if not (self.moves.lossy and default and default.first_s and on_onnx) or self.moves.is_lossy(default.variant):
            return
        if seconds < _LEAST_FOR_LAYERS_S:
            self.notes.append(
                "There was no time to choose which layers to quantise. Raise --budget, or see `quantize`."
            )
            return
        engines = list({each.engine.name: each.engine for each in on_onnx}.values())
        try:
            found = quantized_variants(self.fixture, default, engines, seconds)
        except PerflabError as error:
            self.notes.append(f"No layers were chosen to quantise. {error}")
        else:
            self._try(found, self._leaders(math.inf))

    def _pairs(self, leader: PreparedVariant) -> Iterator[Variant]:
        """Two changes that are each too slight to earn their place may do so together."""
        engine = leader.variant.engine.name
        own = [each.variant for each in self.ranking() if each.variant.engine.name == engine and each is not leader]
        best = sorted(own, key=lambda variant: self.screening.score(variant.name))[:_PAIRED]
        pairs = sorted(itertools.combinations(best, 2), key=lambda pair: best.index(pair[1]))
        return itertools.starmap(self.moves.joined, pairs)

    def _merit(self, prepared: PreparedVariant) -> float:
        variant = prepared.variant
        changes = len(changes_of(variant)) + (variant.engine.name != self.moves.default.engine.name)
        price = _PRICE_OF_A_CHANGE * changes + _PRICE_OF_LOSS * self.moves.is_lossy(variant)
        price += _PRICE_OF_A_LONG_SHOT * (variant.name in self._long_shots)
        luck = _LUCK / math.sqrt(self.screening.runs_of(variant.name) or 1)
        return self.screening.score(variant.name) + price + luck

    def _left(self) -> float:
        return self._end - time.monotonic()

    def _owed_to_confirming(self) -> float:
        """The seconds to give up, where the last race would else have too few calls to decide on a percentile."""
        statistic, name = self.screening.measurements.statistic, self.moves.default.name
        times = [each for turn in self.screening.measurements.turns if turn.variant == name for each in turn.times]
        if not isinstance(statistic, Percentile) or not times:
            return 0.0
        calls = 2 * FEWEST_RUNS * statistic.calls_a_run
        needed = calls * fmean(times) / self.moves.goal.load.concurrency
        return min(max(0.0, needed - _CONFIRMING_PER_SEARCH * self._total), self._total / 2)

    def _on(self, engine: Engine) -> Variant:
        default = self.moves.default
        return Variant("", engine, default.model, Settings(threads=default.settings.threads))

    def _usable(self, named: Sequence[Engine]) -> Iterator[Engine]:
        """The other engines: those that the user named, or else all that are installed and can take the model."""
        context, default = self.fixture.context, self.moves.default
        formats = [found.format for _, found in identify(default.model)]
        for engine in named or [each for each in all_engines() if importlib.util.find_spec(each.package)]:
            direct = context.cache.staging.loads_as_given(engine, default.model)
            way = direct or any(shortest_way(each, engine.formats) for each in formats)
            if engine.name == default.engine.name or not (way or named):
                continue
            if not direct and not named and self._left() < _LEAST_FOR_CONVERSION_S:
                self.notes.append(f"{engine.name} needs a conversion, and there was no time. Name it in --engine.")
                continue
            try:
                context.cache.check(self._on(engine))
            except PerflabError as error:
                if named:
                    raise
                self.notes.append(f"{engine.name} was left out. {error}")
            else:
                yield engine

    def _leaders(self, lag: float) -> list[PreparedVariant]:
        """The best on each engine that is not far behind. Where nothing holds yet, it is the engine's first."""
        ranking, tried = self.ranking(), list(self.members.values())
        # The default's engine goes first, for which the lossy passes were made.
        leaders = {each.variant.engine.name: each for each in [*tried, *tried[::-1], *ranking[::-1]]}
        return [
            each
            for each in leaders.values()
            if each not in ranking or self._merit(each) <= self._merit(ranking[0]) + lag
        ]

    def _stage(self, stage: Stage, lag: float) -> None:
        if not self.hurried:
            leaders = self._leaders(lag)
            self._try((variant for leader in leaders for variant in stage(leader)), leaders)

    def _try(self, variants: Iterable[Variant], leaders: list[PreparedVariant]) -> None:
        """In process runs with the leaders, so that a newcomer is measured beside what it was made from."""
        batch: list[PreparedVariant] = []
        for variant in variants:
            if self._title(variant) in self._seen:
                continue
            if self._left() - self._reserved < self._seconds_each * (len(batch) + 1 + len(leaders)):
                self.hurried = True
                break
            batch += self._enter(variant)
            if len(batch) == _MOST_NEW:
                self._try_batch(batch, leaders)
                batch = []
        if batch:
            self._try_batch(batch, leaders)

    def _try_batch(self, batch: list[PreparedVariant], leaders: list[PreparedVariant]) -> None:
        engines = {each.variant.engine.name for each in batch}
        self._process_run([*(each for each in leaders if each.variant.engine.name in engines), *batch])

    @staticmethod
    def _title(variant: Variant) -> str:
        return ", ".join([variant.engine.name, *changes_of(variant)])

    def _enter(self, variant: Variant) -> list[PreparedVariant]:
        """The prepared variant, unless it is refused by its engine, or can't be rewritten."""
        context, title = self.fixture.context, self._title(variant)
        variant = replace(variant, name=title if self._seen else self.moves.default.name)
        self._seen.add(title)
        with contextlib.suppress(PerflabError):
            context.cache.check(variant)
            prepared = self.fixture.enter(variant)
            try:
                prepared.file = context.cache.file(prepared.variant)
            except PerflabError as error:
                self.screening.measurements.failures[variant.name] = Failure(str(error))
            self.members[variant.name] = prepared
            return [] if variant.name in self.screening.measurements.failures else [prepared]
        return []

    def _process_run(self, members: list[PreparedVariant], final: bool = False) -> None:
        seconds, share_for_tails = (
            (_FINAL_MEASURE_S, _SHARE_FOR_FINAL_TAILS) if final else (_MEASURE_S, _SHARE_FOR_TAILS)
        )
        failures = self.screening.measurements.failures
        names = [name for name in dict.fromkeys(each.variant.name for each in members) if name not in failures]
        tried = f"{len(self.members)} set-ups tried"
        self.fixture.context.progress.show(0.6 * (1 - self._left() / self._total), tried)
        began = time.monotonic()
        with self.fixture.context.pool.suspended():
            self.screening.process_run(names, seconds * len(names), share_for_tails * self._left())
        self._seconds_each = (time.monotonic() - began) / max(1, len(names))

    def _finals(self) -> None:
        """The best few meet again in fresh processes, so that the one to be confirmed is not just the luckiest."""
        for _ in range(_MOST_FINAL_RUNS):
            ranking = self.ranking()
            # Every engine has a place, since one process run's luck can lift all the set-ups of another.
            leaders = [each for each in self._leaders(_ENGINE_LAG) if each in ranking]
            others = [each for each in ranking if self._merit(each) <= self._merit(ranking[0]) + _FINALISTS_LAG]
            close = list(dict.fromkeys([*ranking[:1], *leaders, *others]))[:_FINALISTS]
            while close and self._seconds_each * len(close) > self._left():
                close.pop()
            if len(close) < 2:
                return
            self._process_run(close, final=True)
