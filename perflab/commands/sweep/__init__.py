import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from perflab.commands.shared import options as shared
from perflab.commands.shared.defining import command
from perflab.commands.shared.races import RACE, Setup
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.files import as_path
from perflab.core.kinds import Meta
from perflab.core.result import Result

# Here --model stands for `models`, inside --vs too.
_VARIANTS = replace(shared.VARIANTS, inner=("models", *shared.VARIANTS.inner))


class SweepMeta(Meta):
    axes: list[str]
    points: int
    ended: str
    variants: dict[str, Setup]


@command(
    '%perflab sweep model.onnx --shape input_ids=1x32 --shape input_ids=1x128 --batch 1,4 --vs "--threads 1"',
    "%perflab sweep model.onnx --samples feeds --rate 50,100,150,200 --budget 10",
    "%perflab sweep decoder.onnx --prompts prompts.txt --prompt-length 16,64,256 --batch 1,4",
    "%perflab sweep grid.toml --scheduler tcp://HOST:8786",
    kind=replace(
        RACE,
        meta=SweepMeta,
        view=".view:sweep_view",
        plot=".plot:sweep_plot",
        plot_part=".plot:sweep_plot",
        recommends=".view:sweep_recommendation",
        explorer=".explorer:SweepExplorer",
    ),
)
def sweep(
    spec: Annotated[
        Any, Option("the grid, as a TOML file or a dict; or a model", "GRID", "word", read=readers.variable_or_path)
    ] = None,
    executor: Annotated[
        Any,
        Option(
            "a Dask scheduler's address, or a variable: a Client or any Executor",
            "ADDRESS",
            flag="--scheduler",
            read=readers.variable_or_word,
        ),
    ] = None,
    *,
    models: Annotated[
        Sequence[Any], Option("one more model", "MODEL", flag="--model", read=readers.variable_or_path, gather="list")
    ] = (),
    shapes: Annotated[
        Sequence[Any],
        Option("one more shape, such as input_ids=1x128 or 'x=1x64 y=1x8'", "SHAPES", flag="--shape", gather="list"),
    ] = (),
    batch: Annotated[int | Sequence[int] | None, Option("batch sizes", "N[,N]", gather="list")] = None,
    variants: Annotated[Mapping[str, Mapping[str, Any]] | None, _VARIANTS] = None,
    inputs: shared.Inputs = None,
    samples: shared.Samples = None,
    prompts: shared.Prompts = None,
    prompt_length: Annotated[
        int | Sequence[int] | None, Option("numbers of tokens that each prompt is brought to", "N[,N]", gather="list")
    ] = None,
    new_tokens: Annotated[
        int | None, Option("the tokens to generate from each prompt; 32 if not given", "N", read=readers.whole)
    ] = None,
    tokenizer: shared.Tokenizer = None,
    metric: shared.Metric = None,
    aggregate: shared.Aggregate = None,
    concurrency: Annotated[
        int | Sequence[int] | None, Option("numbers of requests that are served at a time", "N[,N]", gather="list")
    ] = None,
    rate: Annotated[
        float | Sequence[float] | None, Option("numbers of requests that arrive a second", "N[,N]", gather="list")
    ] = None,
    budget: Annotated[
        float | None, Option("seconds of measuring for each point; 2 if not given", "SECONDS", read=readers.seconds)
    ] = None,
    tolerance: shared.Tolerance = None,
    engine: shared.Engine = None,
    on: shared.On = (),
    off: shared.Off = (),
    threads: shared.Threads = None,
    level: shared.Level = None,
    options: shared.EngineOptions = None,
    python: shared.Python = None,
    margin: Annotated[
        float | None, Option("the difference that counts as the same; 2% if not given", "SHARE", read=readers.share)
    ] = None,
    check: shared.Check = True,
    resume: Annotated[bool, Option("don't take up an unfinished sweep's points", form="switch", flag="--fresh")] = True,
    timeout: Annotated[
        float | None, Option("seconds after which a silent worker counts as hung", "SECONDS", read=readers.seconds)
    ] = None,
    name: shared.Name = None,
) -> Result:
    """Race variants over a grid of models, shapes, batch sizes and loads, here or on a cluster.

    Options replace the keys of a file or a dict. Each point is saved as it ends, so after an interrupt or a crash the
    same command goes on where it stopped. A point that fails is a row that says why.
    """
    from perflab.commands.sweep.spec import Reader, is_spec_file, read_spec_file
    from perflab.commands.sweep.sweeping import sweep_grid
    from perflab.runner.context import open_context

    grid, listed = {}, list(models) if isinstance(models, list | tuple) else [models]
    if isinstance(spec, Mapping):
        grid = Reader("the sweep's dict").read(spec)
    elif isinstance(spec, str | os.PathLike) and is_spec_file(path := as_path(spec, "sweep file")):
        grid = read_spec_file(path)
    elif spec is not None:
        listed[:0] = spec if isinstance(spec, list | tuple) else [spec]
    given = {"models": listed or None, "shapes": shapes or None, "batch": batch, "variants": variants, "inputs": inputs}
    given |= {"engine": engine, "on": on or None, "off": off or None, "threads": threads, "level": level}
    given |= {"options": options, "budget": budget, "tolerance": tolerance, "margin": margin, "timeout": timeout}
    given |= {"samples": samples, "metric": metric, "aggregate": aggregate, "concurrency": concurrency, "rate": rate}
    given |= {"prompts": prompts, "prompt_length": prompt_length, "new_tokens": new_tokens, "tokenizer": tokenizer}
    grid |= Reader("the options").read(given | {"python": python, "check": None if check else False})
    with open_context("sweep", grid.get("timeout", 600.0)) as context:
        return sweep_grid(grid, executor, resume, context)
