from perflab.commands.shared import options as shared
from perflab.commands.shared.keeping import keep
from perflab.commands.syntax.definition import command
from perflab.core.result import Result


@command("%perflab passes model.onnx", "%perflab passes model.onnx --off ReshapeFusion")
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
    from perflab.models.variants import resolve_variants
    from perflab.runner.context import open_workshop

    settings = {"model": model, "engine": engine, "on": on, "off": off, "level": level, "options": options}
    (variant,) = resolve_variants(settings | {"python": python}, {"this set-up": {}})
    with open_workshop("passes", timeout) as shop:
        result = list_passes(variant, inputs, shapes, shop)
    return keep(result, name)
