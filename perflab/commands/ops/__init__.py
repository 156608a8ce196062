from typing import Annotated

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.prompting import refuse_mixed_data
from perflab.commands.shared.races import Setup
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core import checks
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.result import Result


class OpsMeta(Meta):
    model: str
    variants: dict[str, Setup]


@command(
    "%perflab ops model.onnx --shape input_ids=1x128",
    '%perflab ops model.onnx --vs "--level basic"',
    kind=Kind(
        OpsMeta,
        ".view:ops_view",
        ".plot:ops_plot",
        annex=shared.GRAPH_ANNEX,
        headlines=".tables:ops_headlines",
        diff=Diff(".tables:diff_operators", ".view:ops_diff_view", ".plot:ops_diff_plot"),
        explorer=".explorer:OpsExplorer",
    ),
)
def ops(
    model: shared.Model,
    engine: shared.Engine = None,
    inputs: shared.Inputs = None,
    shapes: shared.Shapes = None,
    runs: Annotated[int, Option("how many runs to profile, warm-up not counted", "N", read=readers.whole)] = 20,
    *,
    samples: shared.Samples = None,
    prompts: shared.Prompts = None,
    tokenizer: shared.Tokenizer = None,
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
    operator types of each variant stand beside the first one's. With --samples, the runs are spread over them.
    With --prompts, a language model's prompt and its decoding are shown apart.
    """
    from perflab.commands.ops.measuring import operator_result
    from perflab.commands.ops.phases import phases_result
    from perflab.models.language import read_language
    from perflab.models.variants import variants_of
    from perflab.runner.context import open_context
    from perflab.runner.language.fixture import GenerationPlan, engine_for
    from perflab.runner.plan import RacePlan, checked_plan

    refuse_mixed_data(prompts)
    engine = engine if prompts is None else engine_for(model, engine, on, variants)
    chosen = variants_of(variants, model, engine, on, off, threads, level, options, python)
    runs = checks.whole("number of runs", runs)
    plan = checked_plan(RacePlan(model, chosen, inputs, shapes, samples=samples))
    with open_context("ops", timeout) as context:
        if prompts is None:
            return operator_result(plan, runs, context)
        language = read_language(model, prompts, 2, tokenizer, context.progress)
        return phases_result(GenerationPlan(model, chosen, language).checked(), runs, context)
