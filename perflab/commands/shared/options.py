"""Parameters that several commands share, so that they are spelt and explained alike."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any

from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.result import Result
from perflab.engines.registry import engine_names, find_engine
from perflab.graph.passes.catalogue import catalogue


def _pass_names() -> Iterable[str]:
    return [*catalogue(), *(name for engine in engine_names() for name in find_engine(engine).pass_names())]


def _levels() -> Iterable[str]:
    return (level for engine in engine_names() for level in find_engine(engine).levels)


def _metrics() -> Iterable[str]:
    from perflab.accuracy.metrics.catalogue import METRICS

    return METRICS


NEW_TOKENS = 32
GRAPH_ANNEX = "perflab.commands.view.graph:graph_annex"
Name = Annotated[str | None, Option("a name for the result", "NAME")]
Budget = Annotated[float, Option("the most seconds of measuring, set-up not counted", "SECONDS", read=readers.seconds)]
Margin = Annotated[
    float, Option("the difference that still counts as the same, such as 1%", "SHARE", read=readers.share)
]
Sync = Annotated[
    Callable[[], object] | None,
    Option("a function that waits for a device, called around each sample", "FUNCTION", read=readers.function),
]
Model = Annotated[
    Any,
    Option(
        "a path, hf://OWNER/REPO[/FILE], p.models[0] of a profile, or a variable: a ModelProto, a session or a module",
        "MODEL",
        form="word",
        flag="--model",
        read=readers.variable_or_path,
    ),
]
Inputs = Annotated[
    Any,
    Option(
        "a variable (dict, tuple or array) or a .npz, .npy or .json file; generated if not given",
        "INPUTS",
        read=readers.variable_or_path,
    ),
]
Shapes = Annotated[
    Mapping[str, Any] | None,
    Option(
        "an input's shape (input_ids=1x128) or a dimension's size (batch=8)",
        "NAME=SIZES",
        flag="--shape",
        read=readers.shape,
        gather="dict",
    ),
]
Engine = Annotated[
    str | None, Option("the inference engine; the model's own if not given", "ENGINE", choices=engine_names)
]
On = Annotated[Sequence[str], Option("passes to switch on", "PASS[,PASS]", gather="list", choices=_pass_names)]
Off = Annotated[Sequence[str], Option("passes to switch off", "PASS[,PASS]", gather="list", choices=_pass_names)]
Threads = Annotated[
    int | None, Option("threads for each call; the engine's default if not given", "N", read=readers.whole)
]
Level = Annotated[
    str | int | None,
    Option(
        "the engine's optimisation level, from none to all; for torch, eager, exported or compile",
        "LEVEL",
        choices=_levels,
    ),
]


def engine_options(text: str) -> Option:
    return Option(text, "KEY=VALUE", flag="--option", read=readers.setting, gather="dict")


def a_result(text: str, metavar: str = "RESULT") -> Option:
    return Option(text, metavar, "word", read=readers.result_or_name)


ResultOrFile = Result | str | os.PathLike[str]
EngineOptions = Annotated[Mapping[str, Any] | None, engine_options("one of the engine's own settings")]
Python = Annotated[
    str | os.PathLike[str] | None,
    Option("another environment to run the engine in: its interpreter or its folder", "PATH"),
]
Tolerance = Annotated[
    float | None,
    Option("the largest error that is not wrong; if not given, what rounding explains", "SHARE", read=readers.share),
]
Samples = Annotated[
    Any,
    Option(
        "real inputs: a list or any iterable, a folder or pattern of files, a table, or p.models[0] of a profile",
        "SAMPLES",
        read=readers.samples,
    ),
]
Metric = Annotated[
    str | Callable[[Any, Any], Any] | None,
    Option(
        "the error that --tolerance limits: cosine, top1, top5, kl, max_error, or a function of two dicts of outputs",
        "METRIC",
        read=readers.metric,
        choices=_metrics,
    ),
]
Aggregate = Annotated[
    str | None,
    Option(
        "worst or mean, over the samples; if not given, worst for cosine and max_error",
        "HOW",
        choices=lambda: ("worst", "mean"),
    ),
]
Prompts = Annotated[
    Any,
    Option(
        "for a language model: a text, a list of texts or of token ids, or a file of them",
        "PROMPTS",
        read=readers.samples,
    ),
]
NewTokens = Annotated[int, Option("the tokens to generate from each prompt", "N", read=readers.whole)]
Tokenizer = Annotated[
    Any,
    Option(
        "hf://OWNER/REPO, a folder, a tokenizer.json or a variable; the one beside the model if not given",
        "TOKENIZER",
        read=readers.variable_or_path,
    ),
]
Concurrency = Annotated[int | None, Option("requests that are served at a time", "N", read=readers.whole)]
GOAL = Option(
    "what a ratio is of: latency, p95 or throughput", "GOAL", choices=lambda: ("latency", "p95", "throughput")
)
Check = Annotated[
    bool, Option("don't compare outputs: for different models, or random ones", form="switch", flag="--no-check")
]
WallBudget = Annotated[float, Option("the seconds that it may take, set-up included", "SECONDS", read=readers.seconds)]
Timeout = Annotated[
    float, Option("seconds after which a silent worker counts as hung", "SECONDS", read=readers.seconds)
]
VARIANTS = Option(
    "one more row: --on, --off, --threads, --level, --option, --model, --engine, --python or --name, in quotes",
    '"OPTIONS"',
    flag="--vs",
    inner=("model", "engine", "on", "off", "threads", "level", "options", "python", "name"),
)
Variants = Annotated[Mapping[str, Mapping[str, Any]] | None, VARIANTS]
