"""From samples in three parts, through the search, to a verdict on the file that is to be written."""

import hashlib
import math
import os
import pickle
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from perflab.commands.quantize.result import Verdict, quantize_result
from perflab.commands.quantize.search import LayerSearch, usable_engines
from perflab.commands.quantize.trials import Trial
from perflab.commands.shared.handing_over import hand_over, output_for
from perflab.core import units
from perflab.core.errors import PerflabError, missing_extra, suggest
from perflab.core.result import Result, carry
from perflab.engines.protocol import Engine
from perflab.engines.registry import DEFAULT_ENGINE, own_engine
from perflab.engines.server import WorkerServer
from perflab.graph.quantizers.protocol import Quantizer, quantizers
from perflab.runner.context import Context
from perflab.runner.fixture import Fixture, checked_fixture, prepare_fixture
from perflab.runner.group import PreparedVariant
from perflab.runner.plan import RacePlan
from perflab.runner.results import race_result
from perflab.timing.measurements import Measurements
from perflab.timing.outcome import Outcome
from perflab.timing.process_races import ProcessRace
from perflab.workloads.samples.mix import Samples

# For each part of the samples: its share of them, the most, its share of the budget, and the calls that a sample costs.
_CALIBRATION, _SEARCH, _VERDICT = (0.2, 100, 0.05, 4), (0.4, 500, 0.35, 6), (1.0, 2000, 0.2, 2.5)
_FEWEST_IN_A_PART = 8
_SHARE_FOR_THE_RACE, _LEAST_FOR_THE_RACE_S, _SHARE_OF_GRACE = 0.1, 3.0, 0.05
_LEAST_FOR_THE_SEARCH_S = 8.0
_MOST_VERDICTS = 3
_NEEDS_SAMPLES = (
    "`quantize` needs real inputs: one part calibrates, one guides the search, and one is kept for the verdict. "
    "Pass --samples, best a few hundred."
)


@dataclass(frozen=True)
class QuantizePlan:
    """The race's one variant is the default, and its budget is wall time. No `engines` or `recipes` mean any."""

    race: RacePlan
    engines: Sequence[Engine]
    recipes: Sequence[str]
    output: object


class Parts(NamedTuple):
    calibration: list[int]
    search: list[int]
    verdict: list[int]


def split(samples: Samples, call_s: float, budget: float) -> Parts:
    """At random, and no more than the budget has time for. A sample that is repeated counts once."""
    firsts = {hashlib.sha256(pickle.dumps(samples[n], 5)).digest(): n for n in reversed(range(len(samples)))}
    if len(firsts) < len(Parts._fields):
        raise PerflabError(f"{_NEEDS_SAMPLES} It got {units.counted(len(firsts), 'different sample')}.")
    left, parts = random.Random(0).sample(sorted(firsts.values()), len(firsts)), []
    for share, most, of_budget, calls in (_CALIBRATION, _SEARCH, _VERDICT):
        count = min(
            max(1, int(share * len(firsts))), most, max(_FEWEST_IN_A_PART, int(of_budget * budget / calls / call_s))
        )
        parts.append(sorted(left[:count]))
        del left[:count]
    return Parts(*parts)


def quantize_model(plan: QuantizePlan, context: Context) -> Result:
    """An interrupt carries what the search found, and writes nothing."""
    began, race = time.monotonic(), plan.race
    engines = _engines(plan)
    specs = _specs(plan.recipes, engines)
    if race.samples is None:
        raise PerflabError(_NEEDS_SAMPLES)
    output_for(race, plan.output, _suffix(plan.output), context.progress, "quantized").check()

    def left_s() -> float:
        return race.budget - (time.monotonic() - began)

    def report(doing: str) -> None:
        context.progress.show(1 - left_s() / race.budget, doing)

    staged = prepare_fixture(replace(race, terms=None), context)
    samples = staged.samples
    assert samples is not None
    parts = split(samples, call_s := _call_seconds(staged), race.budget)

    def on(numbers: Sequence[int]) -> Fixture:
        load = replace(staged.plan.load, mix=len(numbers) * (len(numbers) > 1))
        return checked_fixture(
            replace(staged.plan, terms=race.terms, load=load), context, staged.original, samples.part(numbers)
        )

    fixture, calibration = on(parts.search), [samples[number] for number in parts.calibration]
    assert fixture.samples is not None
    default = fixture.ready(race.variants[0])
    search = LayerSearch(
        fixture, default, specs, engines, calibration, fixture.samples.order, call_s, report, not plan.recipes
    )
    search.prepare()
    counts = {"given": len(samples)} | {name: len(numbers) for name, numbers in parts._asdict().items()}
    race_s = max(_LEAST_FOR_THE_RACE_S, _SHARE_FOR_THE_RACE * race.budget)
    try:
        seconds = left_s() - race_s - _VERDICT[3] * call_s * len(parts.verdict)
        grace = max(_SHARE_OF_GRACE * race.budget, _LEAST_FOR_THE_SEARCH_S)
        search.run(max(seconds, _LEAST_FOR_THE_SEARCH_S), grace, insists=True)
        verdict = Verdict()
        if search.ranking():
            _judge(search, unseen := on(parts.verdict), verdict)
            if verdict.prepared:
                _race(unseen, verdict, min(race_s, max(left_s(), _LEAST_FOR_THE_RACE_S)), report)
    except KeyboardInterrupt as interrupt:
        if search.trials:
            carry(interrupt, quantize_result(search, Verdict(interrupted=True), counts, time.monotonic() - began))
        raise
    if verdict.passed and verdict.prepared:
        verdict.handed = hand_over(verdict.prepared, race, plan.output, context, "quantized")
    return quantize_result(search, verdict, counts, time.monotonic() - began)


def _suffix(output: object) -> str:
    path = Path(os.fspath(output)) if isinstance(output, str | os.PathLike) else Path()
    engine = own_engine(path) if path.suffix else None
    return path.suffix.lower() if engine and engine.name != DEFAULT_ENGINE else ".onnx"


def _engines(plan: QuantizePlan) -> list[Engine]:
    """A named output is a file for one engine, so only that one is tried."""
    engines, suffix = usable_engines(plan.engines), _suffix(plan.output)
    if not engines:
        raise PerflabError(f"`quantize` has no recipe for {plan.engines[0].name}. Leave out --engine.")
    if plan.output is None:
        return engines
    owner = own_engine(Path(f"model{suffix}"))
    if not (fitting := [each for each in engines if owner and each.name == owner.name]):
        raise PerflabError(
            f"A {suffix} file is not for {' or '.join(each.name for each in engines)}. "
            "End --output in .onnx for onnxruntime, or in .xml for OpenVINO."
        )
    return fitting


def _specs(recipes: Sequence[str], engines: Sequence[Engine]) -> list[Quantizer]:
    known, names = quantizers(), [each.name for each in engines]
    for name in recipes:
        if name == "quantize_nncf" and name not in known:
            raise missing_extra(f"The recipe {name}", "nncf")
        if name not in known:
            raise PerflabError(f"No recipe {name!r}. {suggest(name, known)}")
        if known[name].engine not in names:
            raise PerflabError(f"The recipe {name} is for {known[name].engine}, which --engine or --output rules out.")
    return [spec for name, spec in known.items() if spec.engine in names and name in (recipes or known)]


def _call_seconds(fixture: Fixture) -> float:
    """On a sample of median size."""
    default, times = fixture.ready(fixture.plan.variants[0]), []
    worker = fixture.context.pool.runner_of(default.variant)
    worker.ask(WorkerServer.load, default.file, default.variant.settings)
    for _ in range(3):
        began = time.perf_counter()
        worker.ask(WorkerServer.outputs, default.feed.values)
        times.append(time.perf_counter() - began)
    return min(times)


def _candidates(search: LayerSearch) -> Iterator[Trial]:
    """The best, and after it a more careful choice of its layers, unless another recipe is about as fast."""
    waiting = search.ranking()
    while waiting:
        yield (trial := waiting.pop(0))
        if careful := search.more_careful(trial):
            as_fast = bool(waiting) and search.bench.ratio(waiting[0]) < 1.05 * search.bench.ratio(trial) < math.inf
            waiting.insert(as_fast, careful)


def _judge(search: LayerSearch, unseen: Fixture, verdict: Verdict) -> None:
    """Each candidate as the very file that would be handed over, until one holds."""
    context = unseen.context
    for trial in _candidates(search):
        search.report(f"checking {trial.name} on unseen samples")
        search.write(trial, file := Path(tempfile.mkdtemp(dir=context.folder), "model.onnx"))
        if (engine := trial.recipe.variant.engine).name != DEFAULT_ENGINE:
            file = context.cache.staging.in_format(file, engine)
        prepared = unseen.ready(search.variant_of(trial, file))
        prepared.comparison = unseen.check(prepared)
        verdict.trial, verdict.samples, verdict.file_bytes = trial, unseen.samples, context.cache.file_bytes(file)
        verdict.judged.append((trial, prepared.comparison))
        if not prepared.is_wrong:
            verdict.prepared = prepared
        if verdict.prepared or len(verdict.judged) == _MOST_VERDICTS:
            return


def _race(unseen: Fixture, verdict: Verdict, seconds: float, report: Callable[[str], None]) -> None:
    assert verdict.prepared is not None
    plan, context, reference, samples = unseen.plan, unseen.context, unseen.reference, unseen.samples
    assert reference is not None
    assert samples is not None
    members: dict[str, PreparedVariant] = {
        each.variant.name: each for each in (unseen.ready(plan.variants[0]), verdict.prepared)
    }
    measurements = Measurements(list(members), by_process=True)
    group = unseen.group(members, measurements, timed_loads=1)
    # Only the default is still to be checked, and it is the reference's own model.
    group.ask = lambda prepared, worker: prepared.answers(reference, worker, samples.few)
    outcome = Outcome(measurements, plan.budget, plan.margin)
    with context.pool.suspended():
        # Its budget is for measuring, and loading takes up to as long again.
        ProcessRace(measurements, group, seconds / 2, plan.margin, lambda _, doing: report(f"racing, {doing}")).run()
    verdict.default = members[plan.variants[0].name].comparison
    verdict.race, verdict.measurements = race_result("quantize", outcome, group, unseen), measurements
