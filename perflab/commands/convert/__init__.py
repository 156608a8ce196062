import contextlib
import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self

from perflab.commands.profile import Profiler
from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import childs_result, command, keep
from perflab.commands.shared.prompting import refuse_mixed_data
from perflab.commands.shared.races import WRITTEN
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, refuse_unused
from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.result import Result, extended
from perflab.core.settings import own_settings, users_settings
from perflab.core.snippet import title_of
from perflab.profiling.launch import launch

_OWN_OPTIONS = "Around your own code, `convert` takes no model, and only --scratch, --profile and --name."


class _OwnCode:
    """Times the stages of whatever conversions the user's own code makes in a `with` block."""

    result: Result

    def __init__(
        self, name: str | None = None, scratch: object = None, profile: bool = False, **others: object
    ) -> None:
        if others:
            raise PerflabError(_OWN_OPTIONS)
        self._name, self._scratch = name, scratch
        self._profiler = _ConversionProfiler(name) if profile else None

    def __enter__(self) -> Self:
        self._pid = os.getpid()
        with own_settings(), contextlib.ExitStack() as stack:
            from perflab.conversion.watching import watching

            stack.enter_context(self._profiler or contextlib.nullcontext())
            self._probe = stack.enter_context(watching(self._scratch, bool(self._profiler), own_code=True))
            self._stack = stack.pop_all()
        return self

    @own_settings()
    def __exit__(self, *exception: object) -> None:
        self._stack.close()
        from perflab.commands.convert.result import conversion_result

        if os.getpid() != self._pid:
            self.result = childs_result()
            return
        causes = [f"The conversion failed in the stage {stage!r}." for stage in filter(None, [self._probe.log.failed])]
        with usual_pandas_options():
            timed = conversion_result(self._probe, "own code", self._profiler, causes)
        self.result = keep(extended(timed, {}, {"output": None}), self._name)


def _targets() -> Iterable[str]:
    from perflab.conversion.routes import target_names

    return target_names()


def _names(role: str) -> Option:
    return Option(f"names for the {role}s, in order", "NAME[,NAME]", gather="list")


_MODEL = Option(
    "a variable that holds a torch module or a Paddle layer or function; a path; or hf://OWNER/REPO[/FILE]",
    "MODEL",
    form="word",
    flag="--model",
    read=readers.variable_or_path,
)
_DYNAMIC = Option(
    "an input's free axes, with or without names (x=0:batch,1:length); with no input's name, every input's",
    "NAME=AXES",
    read=readers.shape,
    gather="dict",
)
_INPUT_NAMES, _OUTPUT_NAMES = _names("input"), _names("output")
_Path = str | os.PathLike[str] | None


class ConvertMeta(Meta):
    wall_s: float
    import_s: float
    failed_stage: str | None
    output: str | None


@command(
    "%perflab convert net --to onnx --inputs x --dynamic 0:batch --output net.onnx",
    "%perflab convert hf://sentence-transformers/all-MiniLM-L6-v2",
    "%perflab convert model.onnx --to openvino",
    '%%perflab convert --profile\npaddle.jit.save(layer, "out/model", input_spec=specs)',
    "perflab convert model.onnx --to openvino",
    recorder=_OwnCode,
    kind=Kind(
        ConvertMeta,
        ".view:convert_view",
        ".plot:waterfall",
        sums={"conversion": "seconds"},
        recommends=WRITTEN,
        diff=Diff(keys=("stage",), figures=("seconds",)),
    ),
)
def convert(
    model: Annotated[Any, _MODEL] = None,
    to: Annotated[str, Option("onnx, openvino, paddle, exported or compile", "FORMAT", choices=_targets)] = "onnx",
    inputs: shared.Inputs = None,
    output: Annotated[_Path, Option("the file to write; NAME.converted.onnx or the like if not given", "FILE")] = None,
    *,
    shapes: shared.Shapes = None,
    samples: shared.Samples = None,
    prompts: shared.Prompts = None,
    tokenizer: shared.Tokenizer = None,
    metric: shared.Metric = None,
    aggregate: shared.Aggregate = None,
    dynamic: Annotated[Mapping[Any, Any] | None, _DYNAMIC] = None,
    opset: Annotated[
        int | None, Option("the ONNX opset; the converter's own if not given", "N", read=readers.whole)
    ] = None,
    input_names: Annotated[Sequence[str], _INPUT_NAMES] = (),
    output_names: Annotated[Sequence[str], _OUTPUT_NAMES] = (),
    sot: Annotated[bool, Option("for Paddle, time SOT's translation as well", form="switch", flag="--sot")] = False,
    scratch: Annotated[_Path, Option("the folder in which to make the one for generated files", "DIR")] = None,
    profile: Annotated[
        bool, Option("trace each stage to its lines of Python", form="switch", flag="--profile")
    ] = False,
    check: Annotated[bool, Option("don't compare outputs", form="switch", flag="--no-check")] = True,
    tolerance: shared.Tolerance = None,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Convert a model, show where the time went stage by stage, and check the outcome against the source.

    As a cell magic, or given a function that takes no arguments, it times the stages of your own export code.
    If a stage fails, the error names it, and `last` gives the timings so far.
    """
    from perflab.commands.convert.converting import ConvertPlan, convert_model
    from perflab.conversion.protocol import ExportOptions
    from perflab.conversion.routes import read_target
    from perflab.models.files import model_of
    from perflab.models.sources import short_label
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.runner.plan import data_for

    if model is None:
        raise PerflabError("`convert` needs a model, or a cell of your own export code under %%perflab convert.")
    if inspect.isfunction(model) and not inspect.signature(model).parameters:
        given = to != "onnx" or inputs is not None or output or shapes or dynamic or opset or sot
        if given or input_names or output_names or tolerance is not None or not check:
            raise PerflabError(_OWN_OPTIONS)
        refuse_unused("around your own code", "timeout", "samples", "prompts", "tokenizer", "metric", "aggregate")
        with users_settings(), _OwnCode(name or title_of(model), scratch, profile) as recorder:
            launch(model)
        return recorder.result
    refuse_mixed_data(prompts)
    model, (inputs, samples) = model_of(model), data_for(model, inputs, shapes, samples, check)
    profiler = _ConversionProfiler(name or short_label(model)) if profile else None
    opset = None if opset is None else checks.whole("opset", opset)
    options = ExportOptions({}, opset, checks.names(input_names), checks.names(output_names), sot)
    terms = Terms.checked(tolerance, check, metric, aggregate)
    plan = ConvertPlan(
        model,
        read_target(to),
        inputs,
        shapes,
        output,
        dynamic,
        options,
        scratch,
        terms,
        profiler,
        samples,
        prompts,
        tokenizer,
    )
    with open_context("convert", timeout) as context, usual_pandas_options():
        return convert_model(plan, context)


class _ConversionProfiler(Profiler):
    # An exporter calls the model on tensors that aren't real.
    _follows_models = False

    def __init__(self, of: str | None) -> None:
        super().__init__(name=f"profile of {of or 'a conversion'}")
