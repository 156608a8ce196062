from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.races import Setup
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.result import Result


class BisectMeta(Meta):
    fault: str | None
    tensor: str | None
    avoid: Setup | None


@command(
    "%perflab bisect model.onnx",
    "%perflab bisect model.onnx --inputs feed --on fold_shapes,fuse_reshapes",
    kind=Kind(BisectMeta, ".view:bisect_view", diff=Diff(keys=("pass",), figures=("fault",))),
)
def bisect(
    model: shared.Model,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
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
    check: shared.Check = True,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Find the passes to blame when a model gives wrong outputs, fails to load or crashes.

    The options are those that go wrong, as `run` takes them. The result lists the smallest set of passes that
    shows the fault, names the first tensor that differs, and gives options that avoid it.
    """
    from perflab.commands.bisect.blame import bisect_model
    from perflab.models.variants import variants_of
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.runner.plan import RacePlan, checked_plan

    given = variants_of(None, model, engine, on, off, threads, level, options, python)[0]
    terms = Terms.checked(tolerance, check, metric, aggregate)
    plan = checked_plan(RacePlan(model, [given], inputs, shapes, terms=terms, samples=samples))
    with open_context("bisect", timeout) as context:
        return bisect_model(plan, context)
