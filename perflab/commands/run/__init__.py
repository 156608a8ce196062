from dataclasses import replace

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.races import RACE, ModelRaceMeta
from perflab.core.result import Result


@command(
    '%perflab run model.onnx --vs "--off ConstantFolding" --vs "--threads 1"',
    '%perflab run model.onnx --shape input_ids=1x128 --vs "--model smaller.onnx" --no-check',
    kind=replace(RACE, meta=ModelRaceMeta, view=".view:run_view", experiment=True),
)
def run(
    model: shared.Model,
    variants: shared.Variants = None,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    budget: shared.Budget = 5.0,
    tolerance: shared.Tolerance = None,
    *,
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
    """
    from perflab.models.variants import variants_of
    from perflab.runner.checking.reference import Terms
    from perflab.runner.context import open_context
    from perflab.runner.fixture import RacePlan, checked_plan
    from perflab.runner.race import race_models

    chosen = variants_of(variants, model, engine, on, off, threads, level, options, python)
    plan = checked_plan(RacePlan(model, chosen, inputs, shapes, budget, margin, Terms.checked(tolerance, check), sync))
    with open_context("run", timeout) as context:
        return race_models(plan, context)
