"""Variants of a language model raced on prompts, and the result."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import pandas as pd

from perflab.accuracy.fingerprints import fingerprints_table
from perflab.core.errors import PerflabError
from perflab.core.findings import Finding, caveats, faults, notes
from perflab.core.frames import TEXT
from perflab.core.machine import free_memory, usable_cores
from perflab.core.result import Result, extended
from perflab.models.language import shared_start
from perflab.runner.checking.summary import UNCHECKED, own_findings
from perflab.runner.context import Context
from perflab.runner.effects import Effect
from perflab.runner.group import PreparedVariant, WorkerGroup
from perflab.runner.language.fixture import GenerationPlan, LanguageFixture
from perflab.runner.language.reference import Quality
from perflab.runner.race import ready_to_race
from perflab.runner.results import variants_result
from perflab.timing.bandwidth import read_rate
from perflab.timing.measurements import Failure, Measurements
from perflab.timing.outcome import Outcome
from perflab.timing.process_races import ProcessRace, Sampler
from perflab.timing.tables import race_tables
from perflab.workloads.generation import PROMPT
from perflab.workloads.prompts import Prompts

REFERENCE = "the reference"
_FIRST = ["variant", "ttft_s", "tokens_per_s", "ratio", "ratio_low", "ratio_high", "verdict", "top1_agreement", "kl"]
_OF_THE_PROMPT = {"median_s": "ttft_s", "median_low_s": "ttft_low_s", "median_high_s": "ttft_high_s"}
_OF_THE_PROMPT |= {name: f"ttft_{name}" for name in ("ratio", "ratio_low", "ratio_high", "verdict")}
_TEXTS = {"prompt": "int64", "variant": TEXT, "prompt_text": TEXT, "text": TEXT, "tokens": TEXT}
_TEXTS |= {"same_tokens": "int64", "same_characters": "int64"}
_DECIDING_RUNS = 7
# Far more than any processor's caches hold. Weights under the second size may stay in them.
_READ_BYTES, _CACHED_BYTES = 2**29, 2**25


def race_plan(plan: GenerationPlan, context: Context) -> Result:
    fixture = LanguageFixture(plan, context).prepare()
    return race_generation(fixture, list(map(fixture.enter, plan.variants)), fixture.prompts, plan.budget, "generate")


def race_generation(
    fixture: LanguageFixture,
    members: Sequence[PreparedVariant],
    prompts: Prompts,
    budget: float,
    kind: str,
    decides: bool = False,
) -> Result:
    """The `members` have been entered. One that `decides` what is written would sooner run late than end unclear.

    An interrupt carries what was measured until then.
    """
    context, plan, by_name = fixture.context, fixture.plan, {each.variant.name: each for each in members}
    measurements = Measurements(list(by_name), by_process=True)
    digests = context.cache.digests([fixture.original, *plan.variants])
    effects, tables, said = ready_to_race(by_name, measurements, context)
    for name in measurements.running:
        try:
            fixture.spec(by_name[name])
        except PerflabError as error:
            measurements.failures[name] = Failure(str(error))
    context.pool.shut_down()
    group, outcome = fixture.group(by_name, measurements, prompts), Outcome(measurements, budget, plan.margin)
    rates = defaultdict[int, list[float]](list)

    def process_run(names: list[str]) -> Generator[dict[str, Sampler], None, None]:
        """A shared machine's bandwidth wanders, so it is read after each."""
        yield from group(names)
        for threads in {_threads(fixture, by_name[name]) for name in measurements.running} - {0}:
            size = min(_READ_BYTES, free_memory() // 4)
            rates[threads].append(context.pool.spare("the memory's bandwidth").call(read_rate, threads, size))

    def result() -> Result:
        return extended(
            _result(kind, fixture, prompts, outcome, group, effects, rates), tables, {"digests": digests}, said
        )

    with outcome.watch(result, context.progress):
        fewest = _DECIDING_RUNS * decides
        ProcessRace(measurements, process_run, budget, plan.margin, context.progress.show, fewest=fewest).run()
    return result()


def _threads(fixture: LanguageFixture, prepared: PreparedVariant) -> int:
    """Those that read the weights from the processor's memory, or 0 if that is not what bounds it."""
    options = prepared.variant.settings.options
    on_cpu = all("cpu" in str(options.get(key, "cpu")).lower() for key in ("device", "provider"))
    is_bound = on_cpu and fixture.spec(prepared).weight_bytes > _CACHED_BYTES
    return max(1, round(min(prepared.threads or math.inf, usable_cores()))) * is_bound


def _result(
    kind: str,
    fixture: LanguageFixture,
    prompts: Prompts,
    outcome: Outcome,
    group: WorkerGroup,
    effects: Sequence[Effect],
    rates: Mapping[int, Sequence[float]],
) -> Result:
    measurements, reference, members = outcome.measurements, fixture.reference, list(group.members.values())
    raced = variants_result(kind, fixture.plan.model, outcome, group, fixture.context, effects)
    frame, first = raced.frame, race_tables(measurements.of_phase(PROMPT), outcome.margin)["summary"]
    first["verdict"] = first["verdict"].mask(frame["verdict"] == "wrong", "wrong")
    ran = [each if each.variant.name in measurements.running else None for each in members]
    qualities = [fixture.qualities.get(each.variant.name, Quality(math.nan, math.nan)) for each in members]
    frame = frame.assign(
        **{name: first[column] for column, name in _OF_THE_PROMPT.items()},
        tokens_per_s=frame["throughput_per_s"] * prompts.batch,
        top1_agreement=[each.agreement for each in qualities],
        kl=[each.kl for each in qualities],
        token_bytes=[_token_bytes(fixture, prompts, each) if each else math.nan for each in ran],
        memory_bytes_per_s=[
            median(rates.get(_threads(fixture, each)) or [math.nan]) if each else math.nan for each in ran
        ],
    )
    frame["bandwidth_share"] = frame["token_bytes"] * frame["throughput_per_s"] / frame["memory_bytes_per_s"]
    given = [("prompts", f"{prompts.span} tokens"), ("new tokens", f"{prompts.batch}x{prompts.new_tokens}")]
    tables = {
        "summary": frame[[*_FIRST, *(name for name in frame if name not in _FIRST)]],
        "inputs": pd.DataFrame(given, columns=["input", "shape"]).assign(dtype="int64", generated=False),
        "fingerprints": fingerprints_table(reference.fingerprints() if reference else []),
        "texts": pd.DataFrame(list(_texts(fixture, list(group.members))), columns=list(_TEXTS)).astype(_TEXTS),
    }
    options = reference.options() if reference else {"tolerance": None, "check": False}
    options |= measurements.load.options() | {"samples": 0, "prompts": len(prompts)}
    options |= {"new_tokens": prompts.new_tokens, "batch": prompts.batch}
    findings = [*_check_findings(fixture, members), *_conditions(fixture, prompts, raced, list(filter(None, ran)))]
    return extended(replace(raced, findings=[*findings, *raced.findings]), tables, {"options": options})


def _token_bytes(fixture: LanguageFixture, prompts: Prompts, prepared: PreparedVariant) -> float:
    """The weights, and the cache at its mean length."""
    spec, length = fixture.spec(prepared), sum(prompts.lengths) // len(prompts) + prompts.new_tokens // 2
    return spec.weight_bytes + spec.cache_bytes(prompts.batch, length) if spec.weight_bytes else math.nan


def _texts(fixture: LanguageFixture, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    language, made = fixture.plan.language, {name: fixture.texts[name] for name in names if name in fixture.texts}
    for number in sorted({number for each in made.values() for number in each}):
        assert fixture.reference is not None
        expected, prompt = fixture.reference.tokens[number], language.text(fixture.prompts.tokens[number])
        for name, tokens in [
            (REFERENCE, expected),
            *((name, own[number]) for name, own in made.items() if number in own),
        ]:
            same, text = shared_start(tokens, expected), language.continuation(number, tokens)
            characters = shared_start(text, language.continuation(number, tokens[:same]))
            yield number, name, prompt, text, " ".join(map(str, tokens)), same, characters


def _check_findings(fixture: LanguageFixture, members: Sequence[PreparedVariant]) -> Iterator[Finding]:
    if fixture.reference is None:
        yield UNCHECKED
        return
    for each in members:
        if (found := each.comparison) and found.differs:
            remedy = "raise --tolerance" if fixture.reference.terms.metric else "say so: --metric top1 --tolerance 0.1"
            advice = f" If such a loss is acceptable, {remedy}." * math.isfinite(found.error)
            advice += " `quantize` finds the layers that can bear fewer bits." * bool(
                each.variant.passes and each.is_coarser
            )
            yield from faults("wrong", f"{each.variant.name!r} is wrong: {found.mismatch}.{advice}")
        elif found:
            yield from own_findings(found, None, repr(each.variant.name))


def _conditions(
    fixture: LanguageFixture, prompts: Prompts, raced: Result, ran: Sequence[PreparedVariant]
) -> Iterator[Finding]:
    timed = min(raced.tables["samples"].groupby("variant")["sample"].nunique(), default=len(prompts))
    if timed < len(prompts):
        yield from notes(
            "part of the mix",
            f"Each variant was timed on {timed:,} or more of the {len(prompts):,} prompts, spread over their lengths.",
        )
    for each in (each for each in ran if not fixture.spec(each).pasts):
        yield from caveats(
            "no cache",
            f"{each.variant.name!r} has no key-value cache, so it reads all the tokens again for each new one. "
            "`convert` exports a model with one.",
        )
