from typing import Annotated

from perflab.commands import options as shared
from perflab.commands.definition import Option, command
from perflab.commands.keeping import Keeper
from perflab.core import checks
from perflab.core.result import Result
from perflab.core.snippet import require_callable


@command(
    '%perflab run model.onnx --vs "--off ConstantFolding" --vs "--threads 1"',
    '%perflab run model.onnx --shape input_ids=1x128 --vs "--model smaller.onnx" --no-check',
)
def run(
    model: shared.Model,
    variants: shared.Variants = None,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    budget: shared.Budget = 5.0,
    tolerance: shared.Tolerance = 1e-4,
    *,
    engine: shared.Engine = None,
    on: shared.On = (),
    off: shared.Off = (),
    threads: shared.Threads = None,
    level: shared.Level = None,
    options: shared.EngineOptions = None,
    margin: shared.Margin = 0.02,
    check: Annotated[
        bool, Option("don't compare outputs: for different models, or random ones", form="switch", flag="--no-check")
    ] = True,
    sync: shared.Sync = None,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Race variants of a model, and check that each is still right.

    The top-level options define the baseline, and each --vs adds a row that overrides them. In Python,
    `variants` is a dict of such overrides by name, and its first entry is the baseline. Every variant runs
    in fresh worker processes, and its outputs are compared with those of the unoptimised model.
    """
    from perflab.experiments.race import RacePlan, race_models
    from perflab.experiments.variants import resolve_variants
    from perflab.experiments.workshop import open_workshop
    from perflab.timing.verdicts import checked_margin

    if sync is not None:
        require_callable(sync, "sync")
    common = {"model": model, "engine": engine, "on": on, "off": off}
    common |= {"threads": threads, "level": level, "options": options}
    plan = RacePlan(
        model,
        resolve_variants(common, variants),
        inputs,
        shapes,
        checks.positive("budget", budget),
        checked_margin(margin),
        checks.positive("tolerance", tolerance, or_zero=True) if check else None,
        sync,
    )
    keeper = Keeper(name)
    with open_workshop("run", timeout) as shop:
        race_models(plan, shop, keeper)
    return keeper.result
