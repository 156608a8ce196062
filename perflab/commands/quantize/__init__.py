import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.prompting import refuse_mixed_data
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.result import Result
from perflab.engines.registry import DEFAULT_ENGINE, engine_names, find_engine
from perflab.graph.quantizers.protocol import quantizers

_USUAL_TOLERANCE, _USUAL_FOR_TOKENS = 0.01, 0.05


class QuantizeMeta(Meta):
    """`candidate` names the model that was written, or else the nearest. `parts` counts the samples by their use."""

    model: str
    output: str | None
    best: dict[str, Any]
    code: str | None
    candidate: str | None
    ended: str
    wall_s: float
    parts: dict[str, int]
    metric: str
    guide: str
    accuracy: str | None
    uncertainty: str | None
    float_bytes: int
    file_bytes: int | None
    time_share: float
    weight_share: float
    left_out: dict[str, str]


def _recipes() -> Iterable[str]:
    return quantizers()


@command(
    "%perflab quantize model.onnx --samples real/ --metric cosine --tolerance 0.01",
    "%perflab quantize model.onnx --samples real/ --metric top1 --tolerance 0.02 --output small.onnx",
    "%perflab quantize hf://HuggingFaceTB/SmolLM2-135M-Instruct --prompts prompts.txt --tolerance 0.1",
    kind=Kind(
        QuantizeMeta,
        ".view:quantize_view",
        ".plot:front_plot",
        annex=shared.GRAPH_ANNEX,
        experiment=True,
        recommends=".view:quantize_recommendation",
        headlines=".view:quantize_headlines",
        diff=Diff(keys=("node",), figures=("error_alone", "saved_s", "precision")),
    ),
)
def quantize(
    model: shared.Model,
    samples: shared.Samples = None,
    metric: shared.Metric = None,
    tolerance: Annotated[
        float | None,
        Option(
            "the largest error that is not wrong; if not given, 0.01 by cosine or --metric, or 0.05 with prompts",
            "SHARE",
            read=readers.share,
        ),
    ] = None,
    output: Annotated[
        str | os.PathLike[str] | None,
        Option("where to write the model: .onnx for onnxruntime, .xml for OpenVINO", "FILE"),
    ] = None,
    budget: shared.WallBudget = 120.0,
    *,
    prompts: shared.Prompts = None,
    new_tokens: shared.NewTokens = shared.NEW_TOKENS,
    tokenizer: shared.Tokenizer = None,
    aggregate: shared.Aggregate = None,
    recipe: Annotated[
        str | Sequence[str] | None,
        Option("the quantisers to try; all if not given", "PASS[,PASS]", gather="list", choices=_recipes),
    ] = None,
    engine: Annotated[
        str | Sequence[str] | None, Option("the engines to try", "ENGINE[,ENGINE]", gather="list", choices=engine_names)
    ] = None,
    threads: shared.Threads = None,
    concurrency: shared.Concurrency = None,
    options: shared.EngineOptions = None,
    margin: shared.Margin = 0.02,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Write the fastest quantised model that holds an accuracy limit on your samples.

    It measures each layer's error and the time that it saves, and keeps in float what costs most error for least
    time. The verdict is a fresh race, and the error on samples that neither calibration nor the search saw. If nothing
    holds the limit and is faster, it writes nothing, and shows the nearest.

    With --prompts, it gives each layer of a language model weights of 4 or 8 bits, and the metric is top1.
    """
    from perflab.commands.quantize.quantizing import QuantizePlan, quantize_model
    from perflab.models.variants import engine_for_graphs, variants_of
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.runner.plan import RacePlan, checked_load, checked_plan

    refuse_mixed_data(prompts)
    if prompts is not None:
        from perflab.commands.quantize.language.quantizing import quantize_language, recipes_named
        from perflab.models.language import read_language
        from perflab.runner.language.fixture import GenerationPlan

        if set(checks.names(engine)) - {DEFAULT_ENGINE}:
            raise PerflabError(f"With --prompts, `quantize` writes a model for {DEFAULT_ENGINE}. Leave out --engine.")
        limit = _USUAL_FOR_TOKENS if tolerance is None else tolerance
        terms, specs = Terms.checked(limit, True, metric or "top1", aggregate), recipes_named(checks.names(recipe))
        default = variants_of(None, model, DEFAULT_ENGINE, threads=threads, options=options)
        with open_context("quantize", timeout) as context:
            language = read_language(model, prompts, new_tokens, tokenizer, context.progress)
            generation = GenerationPlan(model, [replace(default[0], name="default")], language, budget, margin, terms)
            return quantize_language(generation.checked(), specs, output, prompts, context)
    metric = "cosine" if metric is None and tolerance is None else metric
    terms = Terms.checked(_USUAL_TOLERANCE if tolerance is None else tolerance, True, metric, aggregate)
    default, load = (
        variants_of(None, model, engine_for_graphs(model), threads=threads, options=options),
        checked_load(concurrency),
    )
    race = checked_plan(RacePlan(model, default, None, None, budget, margin, terms, samples=samples, load=load))
    plan = QuantizePlan(race, list(map(find_engine, checks.names(engine))), list(checks.names(recipe)), output)
    with open_context("quantize", timeout) as context:
        return quantize_model(plan, context)
