from typing import Annotated

from perflab.commands.shared import options as shared
from perflab.commands.shared.keeping import keep
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, command
from perflab.core import checks
from perflab.core.result import Result


@command("%perflab ops model.onnx --shape input_ids=1x128", '%perflab ops model.onnx --vs "--level basic"')
def ops(
    model: shared.Model,
    engine: shared.Engine = None,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    runs: Annotated[int, Option("how many runs to profile, warm-up not counted", "N", read=readers.whole)] = 20,
    *,
    variants: shared.Variants = None,
    on: shared.On = (),
    off: shared.Off = (),
    threads: shared.Threads = None,
    level: shared.Level = None,
    options: shared.EngineOptions = None,
    python: shared.Python = None,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Show which operators cost most: by node, by type and by module.

    The times are those of the engine's own profiler, whose overhead is measured beside them. With --vs, the
    operator types of each variant stand beside the first one's.
    """
    from perflab.commands.ops.measuring import operator_result
    from perflab.models.variants import resolve_variants
    from perflab.runner.context import open_workshop

    common = {"model": model, "engine": engine, "on": on, "off": off, "python": python}
    chosen = resolve_variants(common | {"threads": threads, "level": level, "options": options}, variants)
    runs = checks.whole("number of runs", runs)
    with open_workshop("ops", timeout) as shop:
        return keep(operator_result(model, chosen, inputs, shapes, runs, shop), name)
