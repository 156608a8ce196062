from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.result import Result


class PassesMeta(Meta):
    model: str


@command(
    "%perflab passes model.onnx",
    "%perflab passes model.onnx --off ReshapeFusion",
    kind=Kind(
        PassesMeta,
        ".view:passes_view",
        ".plot:passes_plot",
        "perflab.commands.optimize.plot:graph_plot",
        diff=Diff(keys=("pass",), figures=("rewrites", "enabled", "seconds")),
        experiment=True,
    ),
)
def passes(
    model: shared.Model,
    engine: shared.Engine = None,
    *,
    on: shared.On = (),
    off: shared.Off = (),
    level: shared.Level = None,
    options: shared.EngineOptions = None,
    python: shared.Python = None,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """List the graph passes, perflab's and the engine's, and which of them fire on a model.

    perflab's are off, as in `run`, and the list says what each would do in `optimize`.
    With toggles, the result also says how the executed graph differs from the default one.
    """
    from perflab.commands.passes.listing import list_passes
    from perflab.models.recorded import inputs_for
    from perflab.models.variants import variants_of
    from perflab.runner.context import open_context

    (variant,) = variants_of({"this set-up": {}}, model, engine, on, off, None, level, options, python)
    with open_context("passes", timeout) as context:
        return list_passes(variant, inputs_for(model, inputs, shapes), shapes, context)
