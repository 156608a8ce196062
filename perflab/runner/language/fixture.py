"""What the variants of a language model share: their prompts, and the reference's tokens."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from perflab.accuracy.comparison import Comparison
from perflab.core import checks, units
from perflab.core.errors import PerflabError
from perflab.core.machine import MEMORY_HEADROOM, free_memory
from perflab.core.spool import Spool
from perflab.engines.decoding import TOKENS, DecoderSpec
from perflab.engines.protocol import Settings
from perflab.engines.registry import DEFAULT_ENGINE, own_engine
from perflab.engines.server import WorkerServer
from perflab.graph.passes.catalogue import catalogue, pass_names
from perflab.models.files import model_of
from perflab.models.language import Language
from perflab.models.sources import short_label
from perflab.models.variants import Variant
from perflab.runner.checking.reference import Answers
from perflab.runner.checking.terms import Terms
from perflab.runner.context import Context
from perflab.runner.group import PreparedVariant, WorkerGroup
from perflab.runner.language.reference import Decoding, Quality, TokenReference
from perflab.timing.intervals import checked_margin
from perflab.timing.load import Load
from perflab.timing.measurements import Measurements
from perflab.timing.screening import Screening
from perflab.timing.turns import Sync
from perflab.workers.worker import Worker
from perflab.workloads.generation import DECODING, Generation, greedy, require_causal, stepwise
from perflab.workloads.inputs.feed import Feed
from perflab.workloads.prompts import Prompts

_MOST_CALIBRATING, _MOST_TEXTS = 16, 12
_SCREENED_TOKENS = 12


@dataclass(frozen=True)
class GenerationPlan:
    """`model` is the one that the user named first, and `terms` is None where outputs go unchecked."""

    model: object
    variants: list[Variant]
    language: Language
    budget: float = 1.0
    margin: float = 0.0
    terms: Terms | None = None
    sync: Sync | None = None

    def checked(self) -> "GenerationPlan":
        budget, margin = checks.positive("budget", self.budget), checked_margin(self.margin)
        return replace(self, model=model_of(self.model), budget=budget, margin=margin)


def engine_for(model: object, engine: object, on: object, variants: object) -> Any:
    """perflab's passes rewrite ONNX, so where one is on, a transformers model is raced on onnxruntime."""
    rows = [each for each in variants.values() if isinstance(each, Mapping)] if isinstance(variants, Mapping) else []
    names = [
        name for each in (on, *(row.get("on") for row in rows if not row.get("engine"))) for name in pass_names(each)
    ]
    own = own_engine(model_of(model))
    needs_onnx = own and "onnx" not in own.formats and catalogue().keys() & set(names)
    return DEFAULT_ENGINE if engine is None and needs_onnx else engine


class LanguageFixture:
    """`original` is the model as it was given. `qualities` and `texts`, as tokens by prompt, are by variant."""

    def __init__(self, plan: GenerationPlan, context: Context) -> None:
        self.plan, self.context, self.prompts = plan, context, plan.language.prompts
        self.original = Variant("the model", own_engine(plan.model) or plan.variants[0].engine, plan.model, Settings())
        self.reference: TokenReference | None = None
        self.qualities: dict[str, Quality] = {}
        self.texts: dict[str, dict[int, list[int]]] = {}

    def prepare(self, takes_reference: bool = True) -> "LanguageFixture":
        """Unless it `takes_reference`, the caller says on which prompts the reference is to run."""
        cache, plan, original = self.context.cache, self.plan, self.original
        for variant in (original, *plan.variants):
            cache.staging.set_down(variant.model, plan.language.home if variant.model is plan.model else None)
            if cache.staging.lives(variant.model):
                raise PerflabError(
                    f"perflab can't generate with a {short_label(variant.model)}. It takes a transformers model, "
                    "its name or its folder, or the file of a decoder."
                )
        needed = [original] * bool(plan.terms) + plan.variants
        for variant in needed:
            self._require_usable(self.enter(variant))
            cache.check(variant)
        if plan.terms:
            given = self.enter(original)
            source = Decoding(self.context, original.engine, given.file, self.spec(given))
            self.reference = TokenReference(source, plan.terms, self.prompts)
            if takes_reference:
                self.reference.take(self.prompts.order)
        return self

    def enter(self, variant: Variant) -> PreparedVariant:
        """Its file is the one before perflab's passes."""
        if variant.settings.options.get("static"):
            raise PerflabError("A cache grows with each token, so the shapes can't be fixed. Leave out static.")
        file, prompts = self.context.cache.source(variant), self.prompts
        if any("calibration" in each.uses for each in variant.specs):
            spec = self.context.cache.decoder_spec(variant, file)
            feeds = [spec.first_feed(prompts.rows(number)) for number in prompts.order[:_MOST_CALIBRATING]]
            variant = replace(variant, calibration=feeds)
        is_coarser = bool(variant.quantized) or any(each.tolerance for each in variant.specs)
        feed = Feed({TOKENS: prompts.rows(prompts.order[0])}, (), {})
        return PreparedVariant(variant, file, feed, is_coarser=is_coarser)

    def ready(self, variant: Variant) -> PreparedVariant:
        prepared = self.enter(variant)
        prepared.file = self.context.cache.file(prepared.variant)
        return prepared

    def spec(self, prepared: PreparedVariant) -> DecoderSpec:
        return self.context.cache.decoder_spec(prepared.variant, prepared.file)

    def group(
        self, members: dict[str, PreparedVariant], measurements: Measurements, prompts: Prompts, judges: bool = True
    ) -> WorkerGroup:
        """It tells the `measurements` of the load. A member that has a comparison is not judged again."""
        load, cases = Load(mix=len(prompts)), [(number, prompts.rows(number)) for number in prompts.order]
        measurements.phase, measurements.load, measurements.statistic = DECODING, load, load.statistic

        def workload(prepared: PreparedVariant) -> Generation:
            return Generation(self.spec(prepared), cases, prompts.new_tokens, self.plan.sync)

        def ask(prepared: PreparedVariant, worker: Worker) -> Answers:
            return self._ask(prepared, worker, prompts.order)

        asks = ask if self.reference and judges else None
        return WorkerGroup(members, measurements, self.context.pool.fresh, workload, asks, self._judge, None, 1)

    def screening(self, members: dict[str, PreparedVariant], number: int, drops: bool = True) -> Screening:
        """For rough times, on a few tokens after the prompt `number`. The `members` may grow, and are not judged."""
        measurements, prompts = Measurements([], by_process=True), self.prompts
        brief = replace(prompts.part([number]), new_tokens=min(prompts.new_tokens, _SCREENED_TOKENS))
        group = self.group(members, measurements, brief, judges=False)
        return Screening(measurements, group, lambda name: True, drops=drops)

    def check(self, prepared: PreparedVariant, numbers: Sequence[int]) -> Comparison:
        """Outside a race, in a worker of its own."""
        variant = prepared.variant
        try:
            with self.context.pool.fresh(variant.engine, variant.python) as worker:
                worker.ask(WorkerServer.start, variant.engine)
                worker.ask(WorkerServer.load, prepared.file, variant.settings)
                answers = self._ask(prepared, worker, numbers)
        except PerflabError as error:
            return Comparison.of_failure(error)
        return self._judge(prepared, answers)

    def _ask(self, prepared: PreparedVariant, worker: Worker, numbers: Sequence[int]) -> Answers:
        reference, prompts, name = self.reference, self.prompts, prepared.variant.name
        assert reference is not None
        spec, answers, self.texts[name] = self.spec(prepared), Spool[Any](), {}
        for done, number in enumerate(sorted(numbers)):
            self.context.progress.show(0, f"checking {name} on prompt {done + 1} of {len(numbers)}")
            work, forced = (spec, prompts.rows(number), prompts.new_tokens), reference.tokens[number]
            answers.append((number, logits := worker.call(stepwise, *work, forced)))
            if done < _MOST_TEXTS:
                self.texts[name][number] = (
                    forced if logits.argmax(-1).tolist() == forced else worker.call(greedy, *work)
                )
        return Answers((), answers)

    def _judge(self, prepared: PreparedVariant, answers: Answers) -> Comparison:
        assert self.reference is not None
        quality = self.qualities[prepared.variant.name] = self.reference.quality(answers.sampled)
        found = self.reference.judge(answers.sampled, prepared.is_coarser)
        if found.differs and not self.reference.terms.metric and not math.isnan(quality.agreement):
            return replace(found, mismatch=f"{found.mismatch}, and {quality.agreement:.1%} of its top tokens agree")
        return found

    def _require_usable(self, prepared: PreparedVariant) -> None:
        cache, prompts, variant = self.context.cache, self.prompts, prepared.variant
        if (size := cache.file_bytes(prepared.file)) * MEMORY_HEADROOM > free_memory():
            raise PerflabError(f"The model is too large for memory: it takes {units.size(size)}.")
        spec, longest = self.spec(prepared), max(prompts.lengths)
        prompts.require_within(spec.context, spec.vocabulary)
        more = spec.cache_bytes(prompts.batch, longest + prompts.new_tokens)
        more += 4 * prompts.batch * longest * (spec.vocabulary or 0)
        if (size + more) * MEMORY_HEADROOM > (free := free_memory()):
            raise PerflabError(
                f"This is too large for memory: the model, its cache and a prompt's logits take "
                f"{units.size(size + more)}, and {units.size(free)} is free. Lower the batch, or shorten the prompts."
            )
        if not spec.pasts:
            (worker := self.context.pool.runner_of(variant)).ask(WorkerServer.load, prepared.file, variant.settings)
            worker.call(require_causal, spec)
