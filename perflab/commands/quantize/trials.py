"""Measuring candidates: their outputs on the search's samples, their time by layer, and their time in all."""

import contextlib
import dataclasses
import itertools
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

from perflab.accuracy.comparison import Comparison
from perflab.accuracy.metrics.protocol import Metric, Pair
from perflab.accuracy.scores import WORST
from perflab.commands.quantize.planning import Choice, Costs, likely_worst
from perflab.commands.quantize.workbench import Plain, Whole, write_trial
from perflab.core.errors import PerflabError
from perflab.engines.operators import ProfiledTurns, Turns, prepare_turns
from perflab.engines.server import WorkerServer
from perflab.graph.quantizers.protocol import Quantizer
from perflab.models.variants import Variant
from perflab.runner.checking.reference import Answers, Reference
from perflab.runner.fixture import Fixture
from perflab.runner.group import PreparedVariant
from perflab.timing.measurements import Measurements
from perflab.timing.screening import Screening
from perflab.workers.worker import Worker

_PROFILED_S, _FEWEST_TURNS, _MOST_TURNS = 0.3, 3, 8
_TIMED_S = 0.25
_FIRST_LOOK, _HOPELESS = 20, 3


@dataclass(eq=False)
class Recipe:
    """One way to lower the precision, on the engine and with the settings of `variant`.

    One with no `spec` is only a setting, or else float itself. `alone` has the error of each layer by itself.
    """

    precision: str
    variant: Variant
    spec: Quantizer | None = None
    whole: Whole | None = None
    costs: Costs | None = None
    alone: dict[int, float] = field(default_factory=dict)
    front: list[Choice] = field(default_factory=list)

    @property
    def file(self) -> Path | None:
        return self.whole.file if self.whole else None


class Judged:
    """A candidate, with what was `found` of it on the search's samples."""

    found: Comparison | None

    @property
    def error(self) -> float:
        found = self.found or Comparison()
        return found.error if math.isnan(found.metric) else found.metric

    @property
    def holds(self) -> bool:
        return self.found is not None and not self.found.differs and not math.isnan(self.error)

    @property
    def is_safe(self) -> bool:
        """Whether it holds with room for other samples."""
        if not (self.holds and self.found and self.found.scores):
            return self.holds
        return likely_worst(self.found.scores) <= self.found.scores.limit

    @property
    def outcome(self) -> str:
        if self.found and not math.isfinite(self.error):
            return self.found.mismatch
        return "holds" if self.is_safe else "near the limit" if self.holds else "over the limit"


@dataclass(eq=False)
class Trial(Judged):
    """A recipe on some layers."""

    recipe: Recipe
    choice: Choice
    file: Path
    found: Comparison | None = None
    name: str = ""


class Bench:
    """`base` is the float model as an ONNX file. `numbers` are the samples that judge, or none where there are none."""

    def __init__(self, fixture: Fixture, base: PreparedVariant, plain: Plain, numbers: Sequence[int]) -> None:
        assert fixture.reference is not None
        self.fixture, self.base, self.plain, self.numbers = fixture, base, plain, numbers
        self.reference: Reference = fixture.reference
        self.load_s = 0.0
        self._made: dict[tuple[Recipe, Choice], Trial] = {}
        self._members: dict[str, PreparedVariant] = {}
        measurements = Measurements([], by_process=True)
        group = fixture.group(self._members, measurements, timed_loads=0)
        group.ask = None
        self._screening = Screening(measurements, group, lambda name: True, drops=False)

    @property
    def worker(self) -> Worker:
        return self.fixture.context.pool.spare("quantising")

    def trial(self, recipe: Recipe, choice: Choice) -> Trial:
        if (recipe, choice) not in self._made:
            file = self.plain.file.with_name(f"trial {len(self._made)}.onnx")
            self.worker.call(write_trial, self.plain.file, recipe.file, choice, file)
            self._made[recipe, choice] = Trial(recipe, choice, file)
        return self._made[recipe, choice]

    def judge(self, trial: Trial) -> None:
        """One that is hopeless on the first few samples is spared the rest."""
        try:
            answers = self._answers(trial, self.numbers[:_FIRST_LOOK])
            trial.found = found = self.reference.judge(answers, True, True)
            if (rest := self.numbers[_FIRST_LOOK:]) and not trial.error > _HOPELESS * found.limit + self._step:
                sampled = itertools.chain(answers.sampled, self._answers(trial, rest, loaded=True).sampled)
                trial.found = self.reference.judge(answers._replace(sampled=sampled), True, True)
        except PerflabError as error:
            trial.found = Comparison.of_failure(error)

    def guide(self, trial: Trial, metric: Metric | None, count: int) -> float:
        """The mean error on the first few samples, by this metric or else by the check's own."""
        reference, errors = self.reference, []
        try:
            answers = self._answers(trial, self.numbers[:count])
        except PerflabError:
            return math.inf
        answered = [(reference.comparators[0], answers.own[0])]
        if sampled := reference.sampled:
            answered = [(sampled.comparator(number), outputs) for number, outputs in answers.sampled]
        for comparator, outputs in answered:
            if outputs is None or isinstance(outputs, PerflabError):
                return math.inf
            error = comparator.without_trials().compare(outputs, True).error
            if metric and math.isfinite(error):
                by_output = metric.errors(pair := comparator.pair(outputs), self._judged(metric, pair))
                error = max(float(each.mean()) for each in by_output.values())
            errors.append(error)
        return fmean(errors)

    def profile(self, trials: Sequence[Trial]) -> list[dict[int | None, float]]:
        """For each, the seconds of each layer in one call, and under None those of all else. They take turns."""
        context, feed = self.fixture.context, self.base.feed.values
        with contextlib.ExitStack() as stack, context.pool.suspended():
            workers, times = [], list[float]()
            for trial in trials:
                variant, folder = trial.recipe.variant, Path(tempfile.mkdtemp(dir=context.folder))
                workers.append(worker := stack.enter_context(context.pool.fresh(variant.engine, variant.python)))
                worker.ask(WorkerServer.start, variant.engine)
                worker.call(prepare_turns, variant.engine, trial.file, variant.settings, feed, folder, "")
                worker.suspend()
            for turn in range(_MOST_TURNS):
                for worker in workers if turn < _FEWEST_TURNS or sum(times) < _PROFILED_S else ():
                    worker.resume()
                    times += worker.ask(Turns.take, 2)[: 2 * (worker is workers[0])]
                    worker.suspend()
            profiles = list(map(_by_layer, workers))
        scale = median(times) / (sum(profiles[0].values()) or 1)
        return [defaultdict(float, {layer: scale * each for layer, each in own.items()}) for own in profiles]

    def time(self, default: PreparedVariant, trials: Sequence[Trial], seconds: float = _TIMED_S) -> None:
        """One more process run, with so many seconds for each."""
        self._members.setdefault("", self._member("", default.variant, default.file, default))
        for trial in trials:
            name = trial.file.name
            self._members.setdefault(name, self._member(name, trial.recipe.variant, trial.file, self.base))
        failures = self._screening.measurements.failures
        names = [name for name in dict.fromkeys(["", *(each.file.name for each in trials)]) if name not in failures]
        with self.fixture.context.pool.suspended():
            self._screening.process_run(names, seconds * len(names))

    def ratio(self, trial: Trial) -> float:
        """Its rough time over the default's, or infinity if it was not timed."""
        own, default = self._screening.score(trial.file.name), self._screening.score("")
        return math.exp(own - default) if math.isfinite(default) else math.inf

    @staticmethod
    def _member(name: str, variant: Variant, file: Path, like: PreparedVariant) -> PreparedVariant:
        return PreparedVariant(dataclasses.replace(variant, name=name), file, like.feed)

    @property
    def _step(self) -> float:
        """What a few unlucky samples add to a rate."""
        return _HOPELESS / _FIRST_LOOK if (metric := self.reference.terms.metric) and metric.aggregate != WORST else 0.0

    def _answers(self, trial: Trial, numbers: Sequence[int], loaded: bool = False) -> Answers:
        variant, began = trial.recipe.variant, time.monotonic()
        worker = self.fixture.context.pool.runner_of(variant)
        if not loaded:
            worker.ask(WorkerServer.load, trial.file, variant.settings)
            self.load_s = time.monotonic() - began
        return PreparedVariant(variant, trial.file, self.base.feed).answers(self.reference, worker, numbers)

    def _judged(self, metric: Metric, pair: Pair) -> list[str]:
        """Those of the user's metric, as far as they suit this one."""
        if metric is self.reference.terms.metric:
            return self.reference.measured
        suited = metric.outputs(pair)
        return [name for name in suited if name in self.reference.measured] or suited


def _by_layer(worker: Worker) -> dict[int | None, float]:
    """A node's least time is the one that no other process disturbed."""
    worker.resume()
    totals, seconds = worker.ask(ProfiledTurns.finish), defaultdict[int | None, float](float)
    for node in totals.nodes:
        layer = int(node.module) if node.module and node.module.isdigit() else None
        seconds[layer] += (node.min_s * node.calls if node.min_s >= 0 else node.total_s) / totals.runs
    return seconds
