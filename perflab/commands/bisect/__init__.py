from perflab.commands.shared import options as shared
from perflab.commands.shared.keeping import keep
from perflab.commands.syntax.definition import command
from perflab.core.result import Result


@command("%perflab bisect model.onnx", "%perflab bisect model.onnx --inputs feed --on fold_shapes,fuse_reshapes")
def bisect(
    model: shared.Model,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    tolerance: shared.Tolerance = None,
    *,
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
    from perflab.models.variants import one_variant
    from perflab.runner.checking.reference import Terms
    from perflab.runner.context import open_workshop
    from perflab.runner.fixture import RacePlan, checked_plan

    given = one_variant(model, engine, on, off, threads, level, options, python)
    plan = checked_plan(RacePlan(model, [given], inputs, shapes, terms=Terms.checked(tolerance, check)))
    with open_workshop("bisect", timeout) as shop:
        return keep(bisect_model(plan, shop), name)
