from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.races import ModelRaceMeta
from perflab.core.kinds import Diff, Kind
from perflab.core.result import Result


class AblateMeta(ModelRaceMeta):
    wall_s: float


@command(
    "%perflab ablate model.onnx",
    "%perflab ablate model.onnx --shape input_ids=1x64 --threads 1 --budget 2min",
    kind=Kind(
        AblateMeta,
        ".view:ablate_view",
        ".view:ablate_plot",
        diff=Diff(keys=("pass",), figures=("ratio", "verdict", "nodes_change")),
    ),
)
def ablate(
    model: shared.Model,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    budget: shared.WallBudget = 60.0,
    tolerance: shared.Tolerance = None,
    *,
    samples: shared.Samples = None,
    metric: shared.Metric = None,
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
    sync: shared.Sync = None,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Show what each pass that fires is worth, by switching off one at a time.

    A ratio is the time without the pass over the time with it, so a pass that is worth having is `slower`.
    Where another pass takes over its work, the two are also switched off together.
    """
    from perflab.commands.ablate.ablation import ablate_model
    from perflab.models.variants import variants_of
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.runner.plan import RacePlan, checked_plan

    base = variants_of(None, model, engine, on, off, threads, level, options, python)[0]
    terms = Terms.checked(tolerance, check, metric, aggregate)
    plan = checked_plan(RacePlan(model, [base], inputs, shapes, budget, margin, terms, sync, samples))
    with open_context("ablate", timeout) as context:
        return ablate_model(plan, context)
