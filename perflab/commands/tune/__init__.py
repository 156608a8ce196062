import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.prompting import refuse_mixed_data
from perflab.commands.shared.races import RACE, SIZE_PLOT, RaceMeta, Setup
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, current_call, refuse_unused
from perflab.core import checks
from perflab.core.result import Result
from perflab.engines.registry import engine_names, find_engine


class TuneMeta(RaceMeta):
    """For code there is an `application`, and `best`, `output` and `code` are by the name of each model."""

    best: dict[str, Any]
    default: str
    output: str | dict[str, str | None] | None
    code: str | dict[str, str | None] | None
    wall_s: float
    model: NotRequired[str]
    variants: NotRequired[dict[str, Setup]]
    digests: NotRequired[dict[str, str]]
    application: NotRequired[dict[str, float | None]]


_MODEL = Option(
    "a model, as `run` takes it; or code that calls models: a function of no arguments, `cell` or `cell 7`",
    "MODEL",
    form="word",
    flag="--model",
    read=readers.variable_or_path,
    takes_cell=True,
)
_FOR_ONE_MODEL = (
    "inputs",
    "shapes",
    "samples",
    "prompts",
    "goal",
    "concurrency",
    "on",
    "off",
    "level",
    "options",
    "python",
)


@command(
    "%perflab tune model.onnx --shape input_ids=1x64",
    "%perflab tune model.onnx --samples real/ --metric cosine --tolerance 0.01 --output fast.onnx",
    "%%perflab tune --budget 120\nanswers = [pipeline(text) for text in texts]",
    "%perflab tune model.onnx --goal throughput --concurrency 8 --max-memory 500MB",
    kind=replace(
        RACE,
        meta=TuneMeta,
        view=".view:tune_view",
        plot=".view:tune_plot",
        plot_part=SIZE_PLOT,
        recommends=".view:tune_recommendation",
        diff=replace(RACE.diff, make=".diff:diff_winners", timed_rows=".diff:winner_row"),
    ),
)
def tune(
    model: Annotated[Any, _MODEL],
    tolerance: shared.Tolerance = None,
    budget: shared.WallBudget = 60.0,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    *,
    goal: Annotated[str, shared.GOAL] = "latency",
    concurrency: Annotated[
        int | None, Option("requests under way at a time; for throughput, one a core", "N", read=readers.whole)
    ] = None,
    max_memory: Annotated[float | str | None, Option("a cap on peak memory, such as 500MB", "BYTES")] = None,
    samples: shared.Samples = None,
    prompts: shared.Prompts = None,
    new_tokens: shared.NewTokens = shared.NEW_TOKENS,
    tokenizer: shared.Tokenizer = None,
    metric: shared.Metric = None,
    aggregate: shared.Aggregate = None,
    output: Annotated[
        str | os.PathLike[str] | None, Option("where to write the winning model; for code, a folder", "FILE")
    ] = None,
    engine: Annotated[
        str | Sequence[str] | None,
        Option("the engines to try, the default first", "ENGINE[,ENGINE]", gather="list", choices=engine_names),
    ] = None,
    threads: Annotated[
        int | Sequence[int] | None, Option("the thread counts to try, the default first", "N[,N]", gather="list")
    ] = None,
    static: Annotated[bool, Option("keep the shapes dynamic", form="switch", flag="--no-static")] = True,
    on: shared.On = (),
    off: shared.Off = (),
    level: shared.Level = None,
    options: shared.EngineOptions = None,
    python: shared.Python = None,
    margin: shared.Margin = 0.02,
    check: shared.Check = True,
    sync: shared.Sync = None,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Find the fastest set-up that is still right, and confirm it against the default.

    It tries engines, threads, levels, passes, static shapes and, if the tolerance allows, quantisation. The best is
    then raced afresh against the default, and wins only if it is faster. The result has the model's file, and
    plain code that runs it. With --prompts, it tunes a language model's decoding, and a tolerance is on top1.

    Given code, it runs that many times. It tunes each model that the code calls, and races the whole with and without
    the winners. `with result.applied():` then swaps them in.
    """
    from perflab.commands.tune.goals import Goal, for_tuning
    from perflab.commands.tune.tuning import TunePlan, tune_model
    from perflab.models.files import model_of
    from perflab.models.variants import variants_of
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.runner.language.fixture import GenerationPlan, engine_for
    from perflab.runner.plan import RacePlan, checked_plan

    refuse_mixed_data(prompts)
    metric = "top1" if prompts is not None and tolerance and metric is None else metric
    terms = for_tuning(Terms.checked(tolerance, check, metric, aggregate))
    names, counts = checks.names(engine), checks.wholes("number of threads", threads)
    aim, engines = Goal.checked(goal, concurrency, max_memory), list(map(find_engine, names))
    if (call := current_call.get()) and call.has_code_for_a_model:
        from perflab.commands.tune.application.tuning import tune_application

        refuse_unused("on code, which brings its own inputs and settings", *_FOR_ONE_MODEL)
        race = checked_plan(RacePlan(None, [], None, None, budget, margin, terms, sync))
        plan = TunePlan(race, aim, engines, counts, static, output)
        return tune_application(model, plan, checks.positive("timeout", timeout))
    settings = on, off, next(iter(counts), None), level, options, python
    first = next(iter(names), None)
    default = variants_of(None, model, first if prompts is None else engine_for(model, first, on, None), *settings)[0]
    if prompts is not None:
        from perflab.commands.tune.language import LanguageTuning, tune_language
        from perflab.models.language import read_language

        with open_context("tune", timeout) as context:
            language = read_language(model, prompts, new_tokens, tokenizer, context.progress)
            generation = GenerationPlan(model, [default], language, budget, margin, terms).checked()
            return tune_language(LanguageTuning(generation, aim, engines, counts, output, prompts), context)
    pinned = variants_of(None, model_of(model), default.engine.name, *settings)[0].settings
    race = checked_plan(RacePlan(model, [default], inputs, shapes, budget, margin, terms, sync, samples, aim.load))
    with open_context("tune", timeout) as context:
        return tune_model(TunePlan(race, aim, engines, counts, static, output, pinned), context)
