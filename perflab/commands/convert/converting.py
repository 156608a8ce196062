"""`convert`: take a model to another format under the probe, check the outcome, and only then write it."""

import contextlib
import dataclasses
import json
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from perflab.commands.convert.check import ConversionCheck, as_given
from perflab.commands.convert.check_sizes import traced_arrays
from perflab.commands.convert.decoder_check import STEPS, DecoderCheck, made_up_language
from perflab.commands.convert.free_axes import FreeAxes
from perflab.commands.convert.result import conversion_result
from perflab.commands.profile import Profiler
from perflab.conversion.chain import Chain, checked_names, failure
from perflab.conversion.dynamic import read_dynamic
from perflab.conversion.probe import Probe
from perflab.conversion.protocol import ExportOptions
from perflab.conversion.quiet import quietly
from perflab.conversion.routes import Leg, refuse_ignored, shortest_way, ways_from
from perflab.conversion.stages import OTHER
from perflab.conversion.watching import watching
from perflab.core.errors import PerflabError
from perflab.core.findings import caveats, notes
from perflab.core.result import Result, carry, extended
from perflab.engines.example import tensors_in
from perflab.engines.pretrained import is_causal, is_pretrained, read_config
from perflab.engines.protocol import Found
from perflab.engines.registry import identify
from perflab.models.drafts import Output
from perflab.models.files import written_meta
from perflab.models.language import home_of, read_language
from perflab.models.sources import label, short_label, stem_of
from perflab.models.stock import is_transformers_model
from perflab.runner.checking.summary import accuracy_tables, check_meta
from perflab.runner.checking.terms import Terms
from perflab.runner.context import Context
from perflab.runner.results import logs_table
from perflab.workloads.samples.sources import files_among

CHECK = "check"


@dataclass(frozen=True)
class ConvertPlan:
    """`terms` is None where the outputs go unchecked. `profiler` is entered for the timed part alone."""

    model: object
    to: str
    inputs: object
    shapes: object
    output: object
    dynamic: object
    options: ExportOptions
    scratch: object
    terms: Terms | None
    profiler: Profiler | None
    samples: object = None
    prompts: object = None
    tokenizer: object = None


def convert_model(plan: ConvertPlan, context: Context) -> Result:
    """An error or an interrupt carries the timings so far."""
    staging, has_data = context.cache.staging, not (plan.inputs is None and plan.samples is None and not plan.shapes)
    language = None
    if plan.prompts is not None:
        language = read_language(plan.model, plan.prompts, STEPS, plan.tokenizer, context.progress)
    if not has_data and is_transformers_model(plan.model):
        staging.set_down(plan.model, home_of(plan.model, context.progress))
    found, steps = _way(plan, staging.located(plan.model))
    refuse_ignored(dataclasses.replace(plan.options, dynamic={"": {}} if plan.dynamic else {}), steps)
    if is_pretrained(found.model) and not has_data and is_causal(read_config(found.model)):
        language = language or made_up_language(found.model)
    inputs, samples = staging.offer_samples(
        plan.model, plan.inputs, plan.shapes, plan.samples, lambda: context.cache.inputs(as_given(plan.model))
    )
    chain = staging.chain(found, steps, plan.options)
    names = list(chain.example.arrays) if chain.example else []
    # Samples of several sizes say which axes must be free.
    chain = _named(chain, plan.dynamic or (staging.free_axes if "dynamic" in steps[0].route.takes else None))
    if samples and chain.example and names != list(chain.example.arrays):
        samples = samples.renamed(dict(zip(names, chain.example.arrays, strict=True)))
    check: ConversionCheck | DecoderCheck = ConversionCheck(context, chain, plan.terms, samples)
    if language:
        language.allow_beside(plan.output)
        check = DecoderCheck(context, plan.model, language, plan.terms)
    attempt = _Attempt(plan, context, chain, check, _output(plan, chain, found.model))
    try:
        attempt.run(inputs)
    except BaseException as error:
        if attempt.probe:
            carry(error, attempt.result(error))
        raise
    return attempt.result(None)


@dataclass
class _Attempt:
    """There is a `probe` once the timing has begun."""

    plan: ConvertPlan
    context: Context
    chain: Chain
    check: ConversionCheck | DecoderCheck
    output: Output | None
    probe: Probe | None = None
    files: Sequence[Path] = ()

    def run(self, inputs: object) -> None:
        plan, context, output = self.plan, self.context, self.output
        with output.draft() if output else contextlib.nullcontext(context.folder / "unused") as draft:
            with quietly() as self._printed:
                with self.chain.borrow():
                    outputs = self.chain.name_outputs(self.check.prepare(inputs, plan.shapes))
                    self._widen()
                    context.pool.shut_down()
                    context.progress.show(0.1, f"converting to {plan.to}")
                    with self._naming_failure(OTHER), plan.profiler or contextlib.nullcontext():
                        self._convert(draft, outputs)
                context.progress.show(0.8, "checking the outputs")
                # The source is run again, so whatever the tracer left in it is first put back.
                with self.chain.borrow(), self._naming_failure(CHECK):
                    self.check.compare(draft)
            context.pool.shut_down()
            if output:
                if isinstance(self.check, DecoderCheck):
                    self.check.language.write_beside(draft)
                self.files = output.publish(draft)

    def result(self, error: BaseException | None) -> Result:
        assert self.probe is not None
        plan, check = self.plan, self.check
        cause = [str(error) if isinstance(error, Exception) else "It was interrupted."] * bool(error)
        timed = conversion_result(self.probe, short_label(plan.model), plan.profiler, cause)
        options = {"to": plan.to, **check.options, **dataclasses.asdict(self.chain.options)}
        meta = {
            "model": label(plan.model),
            "options": json.loads(json.dumps(options)),
            "output": label(self.files[0]) if self.files else None,
            **(written_meta(self.files) if self.files else {}),
            **check_meta(check.outcome),
            "failed_stage": error and (self.probe.log.failed or OTHER),
            **({"ended": "interrupt"} if error and not isinstance(error, Exception) else {}),
            "versions": self.context.pool.versions | timed.meta["versions"],
        }
        trace = traceback.format_exception(error) if isinstance(error, Exception) else []
        logs = {"conversion": "".join([self._printed.text, *self.chain.logs]), "traceback": "".join(trace)}
        tables = {"checks": check.table, "logs": logs_table(logs), **accuracy_tables({"converted": check.outcome})}
        tables |= check.tables
        unused = ", ".join(map(repr, self.chain.example.left_out if self.chain.example else ()))
        left_out = notes("unused input", f"The model doesn't take {unused}, so that was left out.") * bool(unused)
        beside = ", ".join(each.name for each in self.files if each.suffix == ".json") * isinstance(check, DecoderCheck)
        left_out += notes("written", f"Written beside the model: {beside}.") * bool(beside)
        return extended(timed, tables, meta, [*caveats("bounds", *check.findings), *left_out])

    def _widen(self) -> None:
        if example := self.chain.example:
            arrays = traced_arrays(FreeAxes(example.arrays, self.chain.options.dynamic), self.chain.evaluate)
            self.chain.example = dataclasses.replace(example, arrays=dict(arrays))

    def _convert(self, draft: Path, outputs: Sequence[str]) -> None:
        with watching(self.plan.scratch, bool(self.plan.profiler)) as self.probe:
            self.chain.run(draft, outputs, self.probe)

    @contextlib.contextmanager
    def _naming_failure(self, otherwise: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.probe is None:
                raise
            log = self.probe.log
            log.failed = log.origin(error) or log.failed or otherwise
            raise failure(error, log.failed) from error


def _way(plan: ConvertPlan, located: object) -> tuple[Found, list[Leg]]:
    claims = [found for _, found in identify(located, tensors_in(plan.inputs))]
    if not claims and not isinstance(located, Path):
        raise PerflabError(
            f"perflab can't convert a {type(located).__name__}. It takes a torch module, a Paddle layer or function, "
            "or a model's file."
        )
    claims = claims or [Found(located, "onnx")]
    for found in claims:
        if steps := shortest_way(found.format, [plan.to]):
            return found, steps
    source = claims[0].format
    why = f"is in the format {source} already" if source == plan.to else f"can't go from {source} to {plan.to}"
    others = f" With --to it can go to: {', '.join(ways_from(source))}." if ways_from(source) else ""
    raise PerflabError(f"{short_label(plan.model)!r} {why}.{others}")


def _named(chain: Chain, dynamic: object) -> Chain:
    """The chain with its inputs under their final names, and its dynamic dimensions by those."""
    if chain.example is None:
        return chain
    old, names = list(chain.example.arrays), chain.options.input_names
    example = chain.example.renamed(checked_names(names, old, "input"))
    if isinstance(dynamic, Mapping):
        dynamic = {name: axes for name, axes in dynamic.items() if name not in example.left_out}
    axes = read_dynamic(dynamic, example.arrays, old)
    return dataclasses.replace(chain, example=example, options=dataclasses.replace(chain.options, dynamic=axes))


def _output(plan: ConvertPlan, chain: Chain, source: object) -> Output | None:
    suffix = chain.steps[-1].route.suffix
    if suffix is None:
        if plan.output is not None:
            raise PerflabError(f"--to {plan.to} writes no file. Leave out --output.")
        return None
    stem = stem_of(plan.model).removesuffix(".converted")
    return Output(plan.output, stem, f".converted{suffix}", source, [plan.inputs, *files_among(plan.samples)])
