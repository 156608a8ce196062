import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.races import RACE, ModelRaceMeta, Setup
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.core.snippet import require_callable
from perflab.engines.registry import engine_names, find_engine


class TuneMeta(ModelRaceMeta):
    best: Setup
    default: str
    output: str | None
    code: str | None
    wall_s: float


@command(
    "%perflab tune model.onnx --shape input_ids=1x64",
    "%perflab tune model.onnx --tolerance 0.15 --samples real/ --output fast.onnx",
    "%perflab tune model.onnx --goal throughput --concurrency 8 --max-memory 500MB",
    kind=replace(
        RACE,
        meta=TuneMeta,
        view=".view:tune_view",
        plot=".view:tune_plot",
        diff=replace(RACE.diff, make=".diff:diff_winners", timed_rows=".diff:winner_row"),
    ),
)
def tune(
    model: shared.Model,
    tolerance: shared.Tolerance = None,
    budget: shared.WallBudget = 60.0,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    *,
    goal: Annotated[
        str, Option("latency, p95 or throughput", "GOAL", choices=lambda: ("latency", "p95", "throughput"))
    ] = "latency",
    concurrency: Annotated[
        int | None, Option("requests under way at a time; for throughput, one a core", "N", read=readers.whole)
    ] = None,
    max_memory: Annotated[float | str | None, Option("a cap on peak memory, such as 500MB", "BYTES")] = None,
    samples: Annotated[
        Any,
        Option("real inputs to check on: a list, or a folder of files", "SAMPLES", read=readers.variable_or_path),
    ] = None,
    metric: Annotated[
        Callable[[dict[str, Any], dict[str, Any]], Any] | None,
        Option("your own error, from the reference's outputs and a variant's", "FUNCTION", read=readers.function),
    ] = None,
    output: Annotated[str | os.PathLike[str] | None, Option("where to write the winning model", "FILE")] = None,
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
    plain code that runs it.
    """
    from perflab.commands.tune.goals import Goal, for_tuning
    from perflab.commands.tune.tuning import TunePlan, tune_model
    from perflab.models.recorded import RecordedModel
    from perflab.models.variants import variants_of
    from perflab.runner.checking.reference import Terms
    from perflab.runner.context import open_context
    from perflab.runner.fixture import RacePlan, checked_plan
    from perflab.workloads.samples import list_samples

    if metric is not None:
        require_callable(metric, "metric")
    if (terms := Terms.checked(tolerance, check)) is None and (metric is not None or samples is not None):
        raise PerflabError("With --no-check no outputs are compared, so --samples and --metric have no use.")
    engines, counts = checks.names(engine), checks.wholes("number of threads", threads)
    default = variants_of(
        None, model, next(iter(engines), None), on, off, next(iter(counts), None), level, options, python
    )[0]
    aim, terms = Goal.checked(goal, concurrency, max_memory), for_tuning(terms, metric)
    if samples is None and inputs is None and terms and isinstance(model, RecordedModel):
        samples = model.samples or None
    race = RacePlan(
        model, [default], inputs, shapes, budget, margin, terms, sync, list_samples(samples), aim.concurrency
    )
    plan = TunePlan(checked_plan(race), aim, list(map(find_engine, engines)), counts, static, output)
    with open_context("tune", timeout) as context:
        return tune_model(plan, context)
