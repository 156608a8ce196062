import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.options import engine_options
from perflab.commands.shared.races import WRITTEN
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.errors import PerflabError
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.result import Result
from perflab.graph.passes.catalogue import catalogue


def _passes(text: str) -> Option:
    return Option(text, "PASS[,PASS]", gather="list", choices=catalogue)


_ON = _passes("passes to add: lossy ones, other optimisers, your own")
_OFF = _passes("passes to leave out")
_VERIFY = Option("don't compare outputs", form="switch", flag="--no-verify", alias="--no-check")
_ONLY = _passes("start from these passes, in place of all the exact ones")


class OptimizeMeta(Meta):
    model: str
    output: str
    max_error: float | None


@command(
    "%perflab optimize model.onnx --output fast.onnx",
    "%perflab optimize model.onnx --only fuse_reshapes,inplace_views --shape input_ids=1x128",
    kind=Kind(
        OptimizeMeta,
        ".view:optimize_view",
        ".plot:graph_plot",
        ".plot:graph_plot",
        ".plot:report_parts",
        sums={"time in passes": "seconds"},
        recommends=WRITTEN,
        diff=Diff(keys=("pass",), figures=("rewrites", "enabled", "seconds")),
    ),
)
def optimize(
    model: shared.Model,
    on: Annotated[Sequence[str], _ON] = (),
    off: Annotated[Sequence[str], _OFF] = (),
    only: Annotated[Sequence[str] | None, _ONLY] = None,
    output: Annotated[
        str | os.PathLike[str] | None,
        Option("the file to write; NAME.optimized.onnx or .json here if not given", "FILE"),
    ] = None,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    verify: Annotated[bool, _VERIFY] = True,
    *,
    samples: shared.Samples = None,
    metric: shared.Metric = None,
    aggregate: shared.Aggregate = None,
    tolerance: Annotated[
        float | None,
        Option(
            "the largest error to accept; if not given, what rounding or a lossy pass explains",
            "SHARE",
            read=readers.share,
        ),
    ] = None,
    options: Annotated[
        Mapping[str, Any] | None,
        engine_options("a library that the check needs, as in custom_ops=PATH"),
    ] = None,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Run graph passes on an ONNX or Paddle model, check it, and write it.

    Every exact pass is on at the start. The outputs are compared with the original's at two sizes of the dynamic
    dimensions, or on every one of the --samples. If they differ,
    the error names the guilty pass and nothing is written.
    """
    from perflab.commands.optimize.optimizing import OptimizePlan, optimize_model
    from perflab.graph.passes.catalogue import choose_pipeline, pass_names
    from perflab.models.files import model_of
    from perflab.models.variants import engine_for_graphs, resolve_variants
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.runner.plan import data_for

    inputs, samples = data_for(model, inputs, shapes, samples, verify)
    (variant,) = resolve_variants(
        {"model": model_of(model), "engine": engine_for_graphs(model), "options": options}, None
    )
    if others := variant.settings.options.keys() - variant.engine.libraries.keys():
        taken = ", ".join(variant.engine.library_options) or "none"
        raise PerflabError(f"`optimize` has no use for the option {min(others)!r}. Of the engine's, it takes {taken}.")
    if variant.engine.libraries and not verify:
        raise PerflabError("With --no-verify the model is not run, so --option has no use. Leave one out.")
    specs = choose_pipeline(on, off, only, variant.engine.pass_names())
    terms = Terms.checked(tolerance, verify, metric, aggregate)
    with open_context("optimize", timeout) as context:
        if variant.engine.libraries:
            context.cache.check(variant)
        named = (*pass_names(on), *pass_names(only))
        return optimize_model(OptimizePlan(variant, specs, named, output, inputs, shapes, terms, samples), context)
