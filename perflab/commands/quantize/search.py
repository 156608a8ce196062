"""For each recipe, the fastest choice of layers that holds the limit on the search's samples."""

import importlib.util
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from perflab.accuracy.metrics.protocol import Metric
from perflab.accuracy.metrics.squared import SquaredError
from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.commands.quantize.planning import Choice, Costs, additive, front
from perflab.commands.quantize.trials import Bench, Recipe, Trial
from perflab.commands.quantize.workbench import Ways, make_plain, write_whole_file
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.engines.protocol import Engine, Settings
from perflab.engines.registry import DEFAULT_ENGINE, all_engines, find_engine
from perflab.graph.quantizers.protocol import Quantizer
from perflab.models.variants import Variant
from perflab.runner.fixture import Fixture
from perflab.runner.group import PreparedVariant

FLOAT = "float32"
NO_TIME = "there was no time"
# No kernel is more times as fast as its float twin.
_MOST_GAIN = 6
_WORTH_IT, _CLOSE = 0.98, 1.15
_FEWEST_GUIDING, _MOST_GUIDING = 3, 24
# Of the time left, what the layers' errors may take, and what is kept for timing the finalists.
_SHARE_FOR_LAYERS, _SHARE_FOR_FINALS = 0.4, 0.06
_FINAL_RUNS = 3
_STRIPE = 3
_MORE_CAREFUL = 0.7
_GRADED = 0.9


def usable_engines(named: Sequence[Engine]) -> list[Engine]:
    """Those that run ONNX files."""
    engines = named or [each for each in all_engines() if importlib.util.find_spec(each.package)]
    return [each for each in engines if "onnx" in each.formats]


@dataclass
class LayerSearch:
    """`default` is what is to be beaten. `call_s` is about what it takes. `left_out` says why, by precision.

    `trials` are those that were judged. `guide` is the metric that ranks layers, with None for the check's own error.
    """

    fixture: Fixture
    default: PreparedVariant
    specs: Sequence[Quantizer]
    engines: Sequence[Engine]
    calibration: Sequence[Mapping[str, Any]]
    numbers: Sequence[int]
    call_s: float
    report: Callable[[str], None]
    tries_settings: bool = True
    trials: list[Trial] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    floats: dict[str, Trial] = field(default_factory=dict)
    float_s: Mapping[int | None, float] = field(default_factory=dict)
    guide: Metric | None = None
    grouped: bool = False
    bench: Bench = field(init=False)

    def prepare(self) -> None:
        context, engine = self.fixture.context, find_engine(DEFAULT_ENGINE)
        self.report("reading the layers")
        base = self.fixture.ready(self._on(engine))
        if engine.rewriting(base.file) is None:
            raise PerflabError("Only a model that is in ONNX, or converts to it, can be quantised.")
        plain = context.pool.spare("quantising").call(make_plain, base.file, Path(tempfile.mkdtemp(dir=context.folder)))
        if not plain.layers:
            raise PerflabError(
                "The model has no layer with float32 weights. If it is quantised or in float16, pass its source."
            )
        self.bench = Bench(self.fixture, base, plain, self.numbers)

    def run(self, seconds: float, grace: float, insists: bool = False) -> None:
        """No recipe is begun after `seconds`, and all ends after `grace` more. If it `insists`, it tries one."""
        context, bench, last = self.fixture.context, self.bench, time.monotonic() + seconds + grace
        self._end = time.monotonic() + seconds * (1 - _SHARE_FOR_FINALS)
        self.float_s = bench.profile([self._float(bench.base.variant.engine)])[0]
        waiting = sorted(self.specs, key=lambda spec: self._hope(spec, spec.likely))

        def try_next(despite_the_time: bool) -> None:
            try:
                self._try(waiting[0], despite_the_time)
            except PerflabError as error:
                self.left_out[waiting[0].precision] = str(error).rstrip(".")
            del waiting[0]

        while insists and waiting and not self.trials:
            try_next(True)
        with context.deadline.within(max(last - time.monotonic(), grace), context.pool):
            while waiting:
                try_next(False)
            for engine in self.engines:
                self._try_settings(engine)
            close = [each for each in self.ranking() if bench.ratio(each) <= _CLOSE * self._best_ratio()]
            for _ in range(_FINAL_RUNS * (len(close) > 1)):
                self.report("timing the finalists")
                bench.time(self.default, close)
        self.left_out |= {spec.precision: NO_TIME for spec in waiting}

    def ranking(self) -> list[Trial]:
        """Of each recipe, the best that holds and beats float. Within one, costs order them better than a timing."""
        best: dict[Recipe, Trial] = {}
        for trial in sorted(
            (each for each in self.trials if each.holds), key=lambda t: (not t.is_safe, self._seconds(t))
        ):
            best.setdefault(trial.recipe, trial)
        faster = [each for each in best.values() if self.bench.ratio(each) < self._float_ratio(each.recipe)]
        return sorted(faster, key=lambda each: (not each.is_safe, self.bench.ratio(each)))

    def nearest(self) -> Trial | None:
        """The one with least error among those that looked faster, or else the fastest."""
        timed = [each for each in self.trials if math.isfinite(self.bench.ratio(each)) and math.isfinite(each.error)]
        faster = [each for each in timed if self.bench.ratio(each) < 0.9]
        return min(faster, key=lambda each: each.error) if faster else min(timed, key=self.bench.ratio, default=None)

    def more_careful(self, trial: Trial) -> Trial | None:
        recipe = trial.recipe
        most = _MORE_CAREFUL * sum(recipe.alone.get(layer, 0) for layer in trial.choice)
        choices = [each for each in recipe.front if sum(recipe.alone[layer] for layer in each) <= most]
        return self._trial(recipe, choices[-1]) if choices else None

    def write(self, trial: Trial, target: Path) -> None:
        self.bench.worker.call(write_whole_file, self.bench.plain, trial.recipe.file, trial.choice, target)

    def variant_of(self, trial: Trial, file: Path) -> Variant:
        return replace(trial.recipe.variant, name=trial.name, model=file, passes=(), quantized=trial.name)

    def _left(self) -> float:
        return self._end - time.monotonic()

    def _on(self, engine: Engine) -> Variant:
        own = self.default.variant
        if engine.name == own.engine.name:
            return own
        settings = Settings(
            threads=own.settings.threads, shapes=own.settings.shapes, dimensions=own.settings.dimensions
        )
        return Variant(f"{FLOAT} on {engine.name}", engine, own.model, settings)

    def _float(self, engine: Engine) -> Trial:
        if engine.name not in self.floats:
            self.floats[engine.name] = self._trial(Recipe(FLOAT, self._on(engine)), Choice())
        return self.floats[engine.name]

    def _float_ratio(self, recipe: Recipe) -> float:
        engine = recipe.variant.engine
        return (
            1.0 if engine.name == self.default.variant.engine.name else min(1.0, self.bench.ratio(self._float(engine)))
        )

    def _best_ratio(self) -> float:
        return min((self.bench.ratio(each) for each in self.ranking() if each.is_safe), default=1.0)

    def _share(self, spec: Quantizer) -> float:
        """Of the float model's time, what its layers have."""
        layers = self.bench.plain.layers
        own = (self.float_s[at] for at, each in enumerate(layers) if each.op in spec.operators and not each.nested)
        return sum(own) / (sum(self.float_s.values()) or 1)

    def _hope(self, spec: Quantizer, gain: float) -> float:
        return 1 - self._share(spec) * (1 - 1 / gain)

    @staticmethod
    def _seconds(trial: Trial) -> float:
        return trial.recipe.costs.seconds(trial.choice) if trial.recipe.costs else 0.0

    def _trial(self, recipe: Recipe, choice: Choice) -> Trial:
        trial, engine, whole = self.bench.trial(recipe, choice), recipe.variant.engine.name, recipe.whole
        parts = [recipe.precision, *[f" ({whole.label})" if whole and whole.label else ""]]
        parts += [f" on {engine}"] * (engine != self.default.variant.engine.name)
        parts += [f", {len(choice)} of {units.counted(len(whole.taken), 'layer')}"] if whole else []
        trial.name = "".join(parts)
        return trial

    def _judge(self, trial: Trial) -> Trial:
        if trial.found is None:
            self.report(f"checking {trial.name}")
            self.bench.judge(trial)
            self.trials.append(trial)
        return trial

    def _time(self, trials: Sequence[Trial]) -> None:
        """Beside the best so far, and beside float on their engine where that is not the default."""
        engines = {each.recipe.variant.engine.name: each.recipe.variant.engine for each in trials}
        floats = [self._float(each) for name, each in engines.items() if name != self.default.variant.engine.name]
        self.bench.time(self.default, [*trials, *floats, *self.ranking()[:1]])

    def _try(self, spec: Quantizer, despite_the_time: bool) -> None:
        bench = self.bench
        engine = next((each for each in self.engines if each.name == spec.engine), None)
        assert engine is not None
        if not any(each.op in spec.operators and not each.nested for each in bench.plain.layers):
            raise PerflabError(f"the model has no {' or '.join(spec.operators)} with weights")
        if "calibration" in spec.uses and not self.calibration:
            raise PerflabError("it must be calibrated on real inputs, and there are none")
        if self.ranking() and self._hope(spec, _MOST_GAIN) > _WORTH_IT * self._best_ratio():
            raise PerflabError(
                f"its layers have {units.percent(round(self._share(spec), 2))} of the time, too little to win"
            )
        if self._left() < 0 and not despite_the_time:
            raise PerflabError(NO_TIME)
        self.report(f"quantising to {spec.precision}")
        began = time.monotonic()
        bench.worker.ask(Ways.begin, bench.plain, spec, self.calibration if spec.uses else (), bench.base.feed.values)
        whole = bench.worker.ask(Ways.next)
        if whole is None or not whole.taken:
            raise PerflabError("its quantiser took none of the layers")
        each_way_s = time.monotonic() - began
        recipe, everything = Recipe(spec.precision, self._on(engine), spec, whole), Choice(whole.taken)
        recipe.costs = costs = self._costs(recipe)
        is_quicker = costs.seconds(fastest := costs.best({})) < 0.95 * costs.seconds(everything)
        fastest = fastest if is_quicker and fastest else everything
        self._time([first := self._trial(recipe, fastest)])
        if bench.ratio(first) > _WORTH_IT * self._best_ratio() and self.trials:
            self._judge_briefly(first)
            return
        if not self._judge(first).is_safe:
            recipe = self._best_way(first, each_way_s)
        self._rank_layers(recipe, self._trial(recipe, fastest))
        if not self._judge(self._trial(recipe, fastest)).is_safe:
            self._bisect(recipe)
        if untimed := [each for each in self.trials if each.recipe is recipe and math.isinf(bench.ratio(each))]:
            self.report(f"timing {spec.precision}")
            self._time(untimed)

    def _judge_briefly(self, trial: Trial) -> None:
        """It can't win, and is only a point on the plot."""
        if self._left() > 10 * len(self.numbers) * self.call_s:
            self._judge(trial)
        else:
            ratio = units.significant(self.bench.ratio(trial), 2)
            self.left_out[trial.recipe.precision] = f"at best it took about {ratio} of the default's time"

    def _costs(self, recipe: Recipe) -> Costs:
        """A model in stripes, which is all borders, gives their price."""
        whole = recipe.whole
        assert whole is not None
        stripes = Choice(layer for place, layer in enumerate(whole.taken) if place // _STRIPE % 2)
        crossing = sum(size for a, b, size in whole.links if (a in stripes) != (b in stripes))
        choices = [Choice(whole.taken), *[stripes] * bool(crossing)]
        trials = [self._float(recipe.variant.engine), *(self._trial(recipe, each) for each in choices)]
        self.report(f"profiling {recipe.precision}")
        floats, quantized, *striped = self.bench.profile(trials)
        saved = {layer: floats[layer] - quantized[layer] for layer in whole.taken}
        # What is gained or lost under other names is shared out, so that the whole adds up.
        rest = sum(floats.values()) - sum(quantized.values()) - sum(saved.values())
        share = rest / (sum(quantized[layer] for layer in saved) or math.inf)
        costs = Costs(sum(floats.values()), {layer: own + share * quantized[layer] for layer, own in saved.items()})
        price = max(0.0, sum(striped[0].values()) - costs.seconds(stripes)) / crossing if striped else 0.0
        return replace(costs, borders=[(a, b, price * size) for a, b, size in whole.links if price])

    def _choose_guide(self, trial: Trial) -> None:
        """The user's metric, unless it moves in steps, as a count of changed classes does."""
        reference, scores = self.bench.reference, trial.found and trial.found.scores
        own, errors = reference.terms.metric, list(scores.by_sample.values()) if scores else []
        is_graded = len({each for each in errors if each}) >= _GRADED * len(errors) and not (own and own.is_rate)
        has_floats = any(SquaredError().suits(each.tensor) for each in reference.comparators[0].expected.values())
        self.guide = own if (own and is_graded) or not has_floats else SquaredError()

    def _best_way(self, first: Trial, each_way_s: float) -> Recipe:
        """Of the quantiser's ways to calibrate, the one with least error."""
        bench, recipe = self.bench, first.recipe
        self._choose_guide(first)
        others = []
        while self._left() > 5 * each_way_s and (whole := bench.worker.ask(Ways.next)):
            self.report(f"calibrating by {whole.label}")
            others += [self._trial(replace(recipe, whole=whole), first.choice)] * (
                whole.taken == sorted(recipe.costs.saved_s if recipe.costs else ())
            )
        if not others:
            return recipe
        return min([first, *others], key=lambda each: bench.guide(each, self.guide, _MOST_GUIDING)).recipe

    def _rank_layers(self, recipe: Recipe, whole: Trial) -> None:
        """Where there is no time for each layer alone, neighbours go together and share their error."""
        bench, costs = self.bench, recipe.costs
        assert costs is not None
        self._choose_guide(self._judge(whole))
        layers, seconds = sorted(costs.saved_s), max(0.0, _SHARE_FOR_LAYERS * self._left())
        wanted = _FEWEST_GUIDING if whole.is_safe else _MOST_GUIDING
        count = int(np.clip((seconds / len(layers) - bench.load_s) / self.call_s, _FEWEST_GUIDING, wanted))
        groups = int(np.clip(seconds / (bench.load_s + count * self.call_s), min(len(layers), 4), len(layers)))
        self.grouped, alone = self.grouped or groups < len(layers), dict[int, float]()
        for number, group in enumerate(np.array_split(layers, groups)):
            self.report(f"{recipe.precision}, the error of layer {number + 1} of {groups}")
            error = bench.guide(bench.trial(recipe, Choice(group.tolist())), self.guide, count)
            alone |= dict.fromkeys(group.tolist(), error / len(group))
        recipe.alone = alone
        recipe.front = front(costs, additive(alone, bench.guide(whole, self.guide, count)))

    def _bisect(self, recipe: Recipe) -> None:
        """Error grows along the front, so halving finds its last safe choice. Those that can't win are not tried."""
        costs, whole = recipe.costs, next(each for each in reversed(self.trials) if each.recipe.spec is recipe.spec)
        timed = next(each for each in self.trials if each.recipe.spec is recipe.spec)
        assert costs is not None
        most_s = (
            costs.seconds(timed.choice) * self._best_ratio() / self.bench.ratio(timed) if self.ranking() else math.inf
        )
        choices = [each for each in recipe.front if costs.seconds(each) < most_s and each != whole.choice]
        low, high = 0, len(choices)
        while low < high and (self._left() > 0 or not low):
            middle = (low + high) // 2
            low, high = (
                (middle + 1, high) if self._judge(self._trial(recipe, choices[middle])).is_safe else (low, middle)
            )

    def _try_settings(self, engine: Engine) -> None:
        """Such as OpenVINO's bfloat16, which needs no other file."""
        base, errors = self._on(engine), list[float]()
        for change in self._precision_settings(engine):
            (precision,) = map(str, change.options.values())
            if self._left() < 0:
                self.left_out[precision] = NO_TIME
                continue
            variant = replace(
                base, settings=replace(base.settings, options={**base.settings.options, **change.options})
            )
            trial = self._trial(Recipe(precision, variant), Choice())
            # An engine that lacks a precision falls back to float32, or to one that was tried before.
            errors.append(error := self.bench.guide(trial, None, 1))
            if error <= EXACT_TOLERANCE or error in errors[:-1]:
                self.left_out[precision] = f"{engine.name} doesn't compute in it on this processor"
            else:
                self._time([self._judge(trial)])

    def _precision_settings(self, engine: Engine) -> Iterator[Settings]:
        return (each for each in engine.tunables(self.bench.plain.file).lossy if each.options and self.tries_settings)
