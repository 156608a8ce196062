"""From prompts in two parts, through the search, to a verdict on the file that is to be written."""

import time
from collections.abc import Sequence
from dataclasses import replace

from perflab.commands.quantize.language.result import Verdict, quantize_result
from perflab.commands.quantize.language.search import RECIPES, TokenSearch
from perflab.commands.quantize.result import is_won
from perflab.commands.shared.handing_over import hand_over, output_for
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result, carry, drop_partial
from perflab.engines.registry import DEFAULT_ENGINE, own_engine
from perflab.engines.server import WorkerServer
from perflab.graph.quantizers.protocol import Quantizer
from perflab.runner.context import Context
from perflab.runner.language.fixture import GenerationPlan, LanguageFixture
from perflab.runner.language.race import race_generation
from perflab.runner.plan import RacePlan
from perflab.workloads.generation import greedy

_SHARE_FOR_THE_REFERENCE, _SHARE_FOR_THE_VERDICT = 0.17, 0.35
_FEWEST_PROMPTS, _MOST_VERDICTS = 8, 3
_LEAST_FOR_THE_SEARCH_S, _LEAST_FOR_THE_RACE_S = 5.0, 1.0


def recipes_named(names: Sequence[str]) -> list[Quantizer]:
    known = [each.name for each in RECIPES]
    if unknown := [name for name in names if name not in known]:
        raise PerflabError(f"The recipe {unknown[0]!r} is not for prompts. These are: {', '.join(known)}.")
    return [each for each in RECIPES if each.name in (names or known)]


def take_parts(fixture: LanguageFixture, seconds: float) -> tuple[list[int], list[int]]:
    """The prompts for the search and those for the verdict: as many as the reference gets through in that time."""
    prompts, reference, end = fixture.prompts, fixture.reference, time.monotonic() + seconds
    assert reference is not None
    distinct = list({prompts.tokens[number]: number for number in prompts.order}.values())
    default, pool = fixture.ready(fixture.plan.variants[0]), fixture.context.pool
    drafts = default.variant.engine.name != fixture.original.engine.name
    if drafts:
        pool.runner_of(default.variant).ask(WorkerServer.load, default.file, default.variant.settings)

    def draft(number: int) -> list[int]:
        work = fixture.spec(default), prompts.rows(number), prompts.new_tokens
        return pool.runner_of(default.variant).call(greedy, *work) if drafts else []

    taken = reference.take(distinct, lambda done: done < _FEWEST_PROMPTS or time.monotonic() < end, draft)
    return taken[::2], taken[1::2]


def require_two(plan: GenerationPlan) -> None:
    if (count := len(set(plan.language.prompts.tokens.values()))) < 2:
        raise PerflabError(
            "To quantise, it takes one part of the prompts to guide the search, and another for the verdict. "
            f"It got {units.counted(count, 'different prompt')}. Pass more, best a few dozen."
        )


def allow_output(files: RacePlan, plan: GenerationPlan, output: object, context: Context) -> None:
    output_for(files, output, ".onnx", context.progress).check()
    plan.language.allow_beside(output)
    if output is not None and (owner := own_engine(output)) and owner.name != DEFAULT_ENGINE:
        raise PerflabError("With --prompts, the model is written as ONNX. End --output in .onnx.")


def quantize_language(
    plan: GenerationPlan, specs: Sequence[Quantizer], output: object, given: object, context: Context
) -> Result:
    """The plan's one variant is the default, and its budget is wall time. `given` are the prompts as they came."""
    began, files = time.monotonic(), RacePlan(plan.model, [], given, None)
    require_two(plan)
    allow_output(files, plan, output, context)

    def left_s() -> float:
        return plan.budget - (time.monotonic() - began)

    def report(doing: str) -> None:
        context.progress.show(1 - left_s() / plan.budget, doing)

    fixture = LanguageFixture(plan, context).prepare(takes_reference=False)
    numbers, unseen = take_parts(fixture, _SHARE_FOR_THE_REFERENCE * plan.budget)
    search, verdict = TokenSearch(fixture, fixture.ready(plan.variants[0]), specs, numbers, report), Verdict(unseen)
    try:
        search.run(max(_LEAST_FOR_THE_SEARCH_S, left_s() - _SHARE_FOR_THE_VERDICT * plan.budget))
        for mixture in search.ranking()[:_MOST_VERDICTS]:
            prepared = search.written(mixture)
            prepared.comparison = fixture.check(prepared, unseen)
            verdict.judged.append((mixture, prepared))
            if not prepared.is_wrong:
                # Its budget is for measuring, and loading takes up to as long again.
                seconds = max(_LEAST_FOR_THE_RACE_S, min(left_s(), _SHARE_FOR_THE_VERDICT * plan.budget) / 6)
                verdict.race = race_generation(
                    fixture,
                    [fixture.enter(plan.variants[0]), prepared],
                    fixture.prompts.part(unseen),
                    seconds,
                    "quantize",
                    decides=True,
                )
                break
    except KeyboardInterrupt as interrupt:
        drop_partial(interrupt)
        if search.trials:
            carry(interrupt, quantize_result(search, replace(verdict, interrupted=True), time.monotonic() - began))
        raise
    if is_won(verdict.race):
        verdict.handed = hand_over(verdict.judged[-1][1], files, output, context, "quantized", plan.language)
    return quantize_result(search, verdict, time.monotonic() - began)
