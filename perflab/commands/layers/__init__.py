from dataclasses import replace
from typing import Annotated, Any

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.prompting import refuse_mixed_data
from perflab.commands.shared.races import Setup
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.result import Result


class LayersMeta(Meta):
    """`first` is the first model's tensor at which the two part. `case` names the input, if it is not the plain one."""

    model: str
    other: Setup
    first: str | None
    upstream_error: float | None
    first_not_finite: dict[str, str | None]
    outputs: str
    max_error: float | None
    case: str
    accuracy: str
    tensors: int


_FIRST = Option("the model that is right, as `run` takes it", "MODEL", "word", read=readers.variable_or_path)
_SECOND = Option("the model to hold against it; the same if not given", "OTHER", "word", read=readers.variable_or_path)


@command(
    "%perflab layers model.onnx small.onnx",
    "%perflab layers model.onnx --on quantize_int8 --samples real/",
    kind=Kind(
        LayersMeta,
        ".view:layers_view",
        ".view:layers_plot",
        diff=Diff(keys=("tensor",), figures=("error", "added_error")),
        annex=shared.GRAPH_ANNEX,
    ),
)
def layers(
    a: Annotated[Any, _FIRST],
    b: Annotated[Any, _SECOND] = None,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    tolerance: shared.Tolerance = None,
    *,
    samples: shared.Samples = None,
    prompts: shared.Prompts = None,
    tokenizer: shared.Tokenizer = None,
    metric: shared.Metric = None,
    aggregate: shared.Aggregate = None,
    engine: shared.Engine = None,
    on: shared.On = (),
    off: shared.Off = (),
    threads: shared.Threads = None,
    level: shared.Level = None,
    options: shared.EngineOptions = None,
    python: shared.Python = None,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Show where two models part: the error at each tensor, and the first that really diverges.

    The first model runs unoptimised. The engine, the passes and the other settings are the second one's. Of several
    samples, the worst is looked into. It also finds the first NaN or infinity, and the ranges that float16 can't hold.
    """
    from perflab.commands.layers.running import compare_layers
    from perflab.models.variants import variants_of
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.runner.plan import RacePlan, checked_plan

    second = variants_of(None, a if b is None else b, engine, on, off, threads, level, options, python)[0]
    first, terms = (
        variants_of(None, a, options=second.engine.libraries or None),
        Terms.checked(tolerance, True, metric, aggregate),
    )
    assert terms is not None
    refuse_mixed_data(prompts)
    with open_context("layers", timeout) as context:
        if prompts is not None:
            from perflab.models.language import read_language
            from perflab.runner.language.fixture import GenerationPlan, LanguageFixture

            language = read_language(a, prompts, 2, tokenizer, context.progress)
            fixture = LanguageFixture(GenerationPlan(a, first, language).checked(), context).prepare()
            spec = fixture.spec(fixture.enter(first[0]))
            samples = [spec.first_feed(language.prompts.rows(number)) for number in language.prompts.tokens]
        plan = checked_plan(RacePlan(a, first, inputs, shapes, terms=terms, samples=samples))
        return compare_layers(replace(plan, terms=None), second, terms, context)
