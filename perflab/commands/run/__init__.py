from dataclasses import replace
from typing import Annotated

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.races import RACE, SIZE_PLOT, ModelRaceMeta
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.result import Result


@command(
    '%perflab run model.onnx --vs "--off ConstantFolding" --vs "--threads 1"',
    '%perflab run model.onnx --shape input_ids=1x128 --vs "--model smaller.onnx" --no-check',
    '%perflab run model.onnx --samples feeds --metric cosine --tolerance 0.01 --vs "--on quantize_int8"',
    "%perflab run model.onnx --samples feeds --rate 50 --budget 30",
    kind=replace(
        RACE,
        meta=ModelRaceMeta,
        view=".view:run_view",
        plot=".view:run_plot",
        plot_part=SIZE_PLOT,
        annex=shared.GRAPH_ANNEX,
        experiment=True,
    ),
)
def run(
    model: shared.Model,
    variants: shared.Variants = None,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    budget: shared.Budget = 5.0,
    tolerance: shared.Tolerance = None,
    *,
    samples: shared.Samples = None,
    metric: shared.Metric = None,
    aggregate: shared.Aggregate = None,
    concurrency: shared.Concurrency = None,
    rate: Annotated[
        float | None, Option("requests a second, which arrive at random and wait their turn", "N", read=readers.number)
    ] = None,
    goal: Annotated[str | None, shared.GOAL] = None,
    engine: shared.Engine = None,
    on: shared.On = (),
    off: shared.Off = (),
    threads: shared.Threads = None,
    level: shared.Level = None,
    options: shared.EngineOptions = None,
    python: shared.Python = None,
    margin: shared.Margin = 0.02,
    check: shared.Check = True,
    sync: shared.Sync = None,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Race variants of a model, and check that each is still right.

    The top-level options define the baseline, and each --vs adds a row that overrides them. In Python,
    `variants` is a dict of such overrides by name, and its first entry is the baseline. Every variant runs
    in fresh worker processes, and its outputs are compared with those of the unoptimised model.
    With --samples, the whole mix is timed, and every sample is judged.
    """
    from perflab.models.variants import variants_of
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.runner.plan import RacePlan, checked_load, checked_plan
    from perflab.runner.race import race_models

    chosen = variants_of(variants, model, engine, on, off, threads, level, options, python)
    terms, load = Terms.checked(tolerance, check, metric, aggregate), checked_load(concurrency, rate, goal)
    plan = checked_plan(RacePlan(model, chosen, inputs, shapes, budget, margin, terms, sync, samples, load))
    with open_context("run", timeout) as context:
        return race_models(plan, context)
