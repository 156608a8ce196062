"""`tune` on prompts: the engine, the precision and the settings that decode fastest, confirmed against the default."""

import importlib.util
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from perflab.commands.quantize.language.quantizing import allow_output, require_two, take_parts
from perflab.commands.quantize.language.search import RECIPES, TokenSearch
from perflab.commands.shared.handing_over import hand_over
from perflab.commands.tune.goals import Goal, allows_loss
from perflab.commands.tune.result import tried_tables
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.findings import advice, as_findings, notes
from perflab.core.machine import usable_cores
from perflab.core.result import Result, drop_partial, extended
from perflab.engines.protocol import Engine, Settings
from perflab.engines.registry import DEFAULT_ENGINE, all_engines
from perflab.models.variants import Variant
from perflab.runner.context import Context
from perflab.runner.group import PreparedVariant
from perflab.runner.language.fixture import GenerationPlan, LanguageFixture
from perflab.runner.language.race import race_generation
from perflab.runner.plan import RacePlan

_SHARE_FOR_THE_REFERENCE, _SHARE_FOR_QUANTISING, _SHARE_FOR_THE_RACE = 0.15, 0.5, 0.35
_TIMED_S, _AT_A_TIME = 0.3, 3
# A setting must look this much faster to be worth its words.
_WORTH_IT = 0.97


@dataclass(frozen=True)
class LanguageTuning:
    """The plan's one variant is the default, and its budget is wall time. `prompts` are as they were given."""

    plan: GenerationPlan
    goal: Goal
    engines: Sequence[Engine]
    threads: Sequence[int]
    output: object
    prompts: object


@dataclass
class _Search:
    """Its `members` are by name, the default first. Each is judged on the prompts `numbers`, if it would lead."""

    fixture: LanguageFixture
    goal: Goal
    numbers: Sequence[int]
    members: dict[str, PreparedVariant] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.screening = self.fixture.screening(self.members, self.numbers[0])
        self.leader = self.default = self.fixture.ready(self.fixture.plan.variants[0])
        self.members[self.default.variant.name] = self.default

    def challenge(self, variants: Sequence[Variant]) -> None:
        """The fastest of them that is right takes the lead, if it is clearly faster."""
        fixture, score, rivals = self.fixture, self.screening.score, list[PreparedVariant]()
        for variant in variants:
            try:
                fixture.context.cache.check(variant)
                fixture.spec(prepared := fixture.ready(variant))
                rivals.append(self.members.setdefault(variant.name, prepared))
            except PerflabError as error:
                self.notes.append(f"{variant.name!r} was left out: {error}")
        names = [each.variant.name for each in (self.leader, *rivals)]
        fixture.context.progress.show(0.5, f"timing {', '.join(names[1:])}")
        with fixture.context.pool.suspended():
            self.screening.process_run(names, _TIMED_S * len(names))
        most = score(names[0]) + math.log(_WORTH_IT) if self.goal.fits(self.leader) else math.inf
        for each in sorted(rivals, key=lambda each: score(each.variant.name)):
            if score(each.variant.name) < most and self.goal.fits(each):
                each.comparison = fixture.check(each, self.numbers) if fixture.reference else None
                if not each.is_wrong:
                    self.leader = each
                    return


def tune_language(tuning: LanguageTuning, context: Context) -> Result:
    began, plan = time.monotonic(), tuning.plan
    files, is_lossy = RacePlan(plan.model, [], tuning.prompts, None), allows_loss(plan.terms)
    if is_lossy:
        require_two(plan)
    allow_output(files, plan, tuning.output, context)

    def left_s() -> float:
        return (1 - _SHARE_FOR_THE_RACE) * plan.budget - (time.monotonic() - began)

    fixture = LanguageFixture(plan, context).prepare(takes_reference=False)
    guiding, judging = (
        take_parts(fixture, _SHARE_FOR_THE_REFERENCE * plan.budget) if plan.terms else ([], fixture.prompts.order)
    )
    search = _Search(fixture, tuning.goal, judging if is_lossy else [*guiding, *judging])
    engines, default = _engines(tuning), search.default.variant
    others = [
        Variant(each.name, each, default.model, Settings(threads=default.settings.threads))
        for each in engines
        if each.name != default.engine.name
    ]
    if is_lossy and DEFAULT_ENGINE in [each.name for each in engines]:
        base = next((each for each in others if each.engine.name == DEFAULT_ENGINE), default)
        others += _quantized(search, base, guiding, _SHARE_FOR_QUANTISING * left_s())
    search.challenge(others)
    changes, exhausted = _changes(search.leader, tuning.threads), False
    while left_s() > 0 and not exhausted:
        batch = [_changed(search.leader.variant, each) for each in itertools.islice(changes, _AT_A_TIME)]
        if not (exhausted := not batch):
            search.challenge(batch)
    try:
        result, winner = _confirmed(search, _SHARE_FOR_THE_RACE * plan.budget / 6)
    except KeyboardInterrupt as interrupt:
        drop_partial(interrupt)
        raise
    said = ["Nothing lossy was tried. --metric top1 --tolerance 0.05 allows quantisation."] * bool(
        plan.terms and not is_lossy
    )
    said += ["The budget ended the search before it had tried every likely change."] * (not exhausted)
    if plan.terms and (used := len(guiding) + len(judging)) < len(fixture.prompts):
        said.append(
            f"It used {used:,} of the {len(fixture.prompts):,} prompts: those that differ, as the budget allowed."
        )
    if not tuning.goal.fits(winner):
        said.append(
            "Nothing that was tried fits into --max-memory, so the answer is the default, which doesn't either."
        )
    meta = hand_over(winner, files, tuning.output, context, "tuned", plan.language)
    for name, setup in result.meta["variants"].items():
        if search.members[name].variant.quantized:
            setup["model"] = meta["output"] if search.members[name] is winner else "not written"
    meta |= {"best": winner.variant.describe(), "default": default.name, "wall_s": time.monotonic() - began}
    meta["options"] = {"budget": plan.budget, "memory_bytes": tuning.goal.memory_bytes}
    late = f"It took {units.seconds(meta['wall_s'], 2)}, past the budget: a verdict needs fresh workers."
    overrun = notes("overrun", late) * (meta["wall_s"] > 1.1 * plan.budget)
    return extended(result, {}, meta, [*advice("search", *said, *search.notes), *overrun])


def _engines(tuning: LanguageTuning) -> list[Engine]:
    """A named output is an ONNX file, so only engines that run those are tried beside the default."""
    engines = tuning.engines or [each for each in all_engines() if importlib.util.find_spec(each.package)]
    return [each for each in engines if "onnx" in each.formats]


def _quantized(search: _Search, base: Variant, numbers: Sequence[int], seconds: float) -> list[Variant]:
    fixture = search.fixture
    specs = [each for each in RECIPES if each.name not in base.passes_off]
    try:
        found = TokenSearch(
            fixture, fixture.ready(base), specs, numbers, lambda doing: fixture.context.progress.show(0.3, doing)
        )
        found.run(seconds)
    except PerflabError as error:
        search.notes.append(f"Nothing was quantised. {error}")
        return []
    # The second is in case the first fails on the prompts that the search never saw.
    ranking = found.ranking()
    finalists = dict.fromkeys([*ranking[:1], *[each for each in ranking if not each.chosen][:1]])
    return [found.written(each).variant for each in finalists]


def _changes(leader: PreparedVariant, threads: Sequence[int]) -> Iterator[Settings]:
    """The likeliest first. Nothing that the user has set is changed."""
    own, cores = leader.variant.settings, max(1, int(usable_cores()))
    counts = threads or dict.fromkeys([cores, max(1, cores // 2), max(1, cores // 4)])
    yield from (Settings(threads=count) for count in counts if count != (own.threads or leader.threads))
    tunables = leader.variant.engine.tunables(leader.file)
    for change in (*tunables.frugal, *tunables.exact, *tunables.unlikely):
        if not (change.level and own.level) and not change.options.keys() & own.options.keys():
            yield change


def _changed(variant: Variant, change: Settings) -> Variant:
    own, words = variant.settings, replace(variant, settings=change, passes=()).spelt()
    settings = replace(
        own,
        on=(*own.on, *change.on),
        threads=change.threads or own.threads,
        level=change.level or own.level,
        options={**own.options, **change.options},
    )
    name = ", ".join([variant.name, *(each.removeprefix("--").removeprefix("option ") for each in words)])
    return replace(variant, name=name, settings=settings)


def _confirmed(search: _Search, seconds: float) -> tuple[Result, PreparedVariant]:
    """A winner must decode faster, and take less time for a whole generation too."""
    fixture, default, best = search.fixture, search.default, search.leader
    finalists = {
        each.variant.name: replace(fixture.enter(each.variant), comparison=each.comparison) for each in (default, best)
    }
    race = race_generation(
        fixture, list(finalists.values()), fixture.prompts.part(search.numbers), seconds, "tune", decides=True
    )
    rows = race.frame
    whole_s = rows["ttft_s"] + (fixture.prompts.new_tokens - 1) / rows["tokens_per_s"]
    is_faster = rows["verdict"].iloc[-1] == "faster" and whole_s.iloc[-1] < whole_s.iloc[0]
    must_give_way = not search.goal.fits(default) or rows["verdict"].iloc[0] in ("wrong", "failed")
    wins = best is not default and (
        is_faster or (must_give_way and rows["verdict"].iloc[-1] not in ("wrong", "failed"))
    )
    has_metric = bool(fixture.plan.terms and fixture.plan.terms.metric)
    tables = tried_tables(search.screening, search.members, search.goal, lambda each: bool(each.quantized), has_metric)
    findings: list[str] = [
        each for each in as_findings(race.findings) if each.kind not in ("overrun", "effect", "unclear")
    ]
    tables["summary"] = rows[::-1].reset_index(drop=True) if wins else rows
    return extended(replace(race, findings=findings), tables, {}), best if wins else default
