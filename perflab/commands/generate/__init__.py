from dataclasses import replace
from typing import Annotated

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.races import RACE, ModelRaceMeta
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.result import Result


@command(
    '%perflab generate hf://distilbert/distilgpt2 --prompts prompts.txt --vs "--engine onnxruntime"',
    '%perflab generate model.onnx --prompts prompts.txt --vs "--on quantize_int4" --metric top1 --tolerance 0.1',
    kind=replace(
        RACE,
        meta=ModelRaceMeta,
        view=".view:generate_view",
        plot=".plot:generate_plot",
        annex=shared.GRAPH_ANNEX,
        experiment=True,
    ),
)
def generate(
    model: shared.Model,
    variants: shared.Variants = None,
    prompts: shared.Prompts = None,
    new_tokens: shared.NewTokens = shared.NEW_TOKENS,
    budget: shared.Budget = 20.0,
    *,
    tokenizer: shared.Tokenizer = None,
    batch: Annotated[int, Option("rows that are generated at once, all from one prompt", "N", read=readers.whole)] = 1,
    metric: shared.Metric = None,
    tolerance: shared.Tolerance = None,
    aggregate: shared.Aggregate = None,
    engine: shared.Engine = None,
    on: shared.On = (),
    off: shared.Off = (),
    threads: shared.Threads = None,
    level: shared.Level = None,
    options: shared.EngineOptions = None,
    python: shared.Python = None,
    margin: shared.Margin = 0.02,
    check: shared.Check = True,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Race variants of a language model: the time to the first token, and tokens a second.

    Each variant generates greedily from your prompts, and makes the same number of tokens. The prompt and the decoding
    each get a verdict. Quality is judged with the reference's tokens forced on each variant, so that one other token
    doesn't spoil all that follow.
    """
    from perflab.models.language import read_language
    from perflab.models.variants import variants_of
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.runner.language.fixture import GenerationPlan, engine_for
    from perflab.runner.language.race import race_plan

    engine = engine_for(model, engine, on, variants)
    chosen = variants_of(variants, model, engine, on, off, threads, level, options, python)
    terms = Terms.checked(tolerance, check, metric, aggregate)
    with open_context("generate", timeout) as context:
        language = read_language(model, prompts, new_tokens, tokenizer, context.progress, batch)
        return race_plan(GenerationPlan(model, chosen, language, budget, margin, terms).checked(), context)
