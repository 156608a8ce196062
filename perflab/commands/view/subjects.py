"""From a model or a result to the graph that is to be drawn."""

import os
from pathlib import Path

import pandas as pd

from perflab.commands.profile.queries import chosen_profile
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.engines.pretrained import find_config
from perflab.engines.registry import DEFAULT_ENGINE, identify
from perflab.graph.rows import NodeRow, rows_of_file
from perflab.graph.table import graph_table
from perflab.models.files import model_of
from perflab.models.recorded import inputs_for, recorded
from perflab.models.sources import label, short_label
from perflab.models.variants import engine_for_graphs, variants_of
from perflab.runner.context import Context, open_context
from perflab.store.history import history

_KINDS = ("ops", "layers", "quantize", "optimize", "run", "generate", "tune", "convert", "view")
_TIMEOUT_S = 600


def subject_of(given: object, name: str | None) -> object:
    """A result or a model. A result is often called after its model's file, and then the file is meant."""
    if given is None and name is None:
        latest = history.latest
        has_graph = latest is not None and latest.kind in _KINDS
        return (
            latest
            if has_graph and not any(each.kind == "profile" for each in history.made_here())
            else chosen_profile(None, None)
        )
    if name is not None or isinstance(given, Result | list | tuple):
        return chosen_profile(given, name)
    if isinstance(given, str | os.PathLike) and not str(given).startswith("hf://"):
        path = Path(os.path.expanduser(given))
        is_model = find_config(path) or (path.suffix.lower() != ".json" and os.path.isfile(path) and identify(path))
        return given if is_model else chosen_profile(given, None)
    return given


def graph_result(subject: object) -> Result:
    if not isinstance(subject, Result):
        with open_context("view", _TIMEOUT_S) as context:
            graph = graph_table({"": _rows(subject, context)})
        return Result(
            "view", f"graph of {short_label(model_of(subject))}", {"graph": graph}, {"model": label(model_of(subject))}
        )
    if subject.kind not in _KINDS or "application" in subject.meta:
        raise PerflabError(
            f"A result of {subject.kind} has no graph. Name a model, or a result of profile, {', '.join(_KINDS[:-1])}."
        )
    graph = subject.tables["graph"] if "graph" in subject.tables else _from_files(subject)
    name = subject.name if subject.kind == "view" else f"graph of {subject.kind} {subject.name}"
    return Result(
        "view", name, {"graph": graph}, {key: subject.meta[key] for key in ("model", "first") if key in subject.meta}
    )


def _from_files(result: Result) -> pd.DataFrame:
    """The model as it was given and, after `optimize`, as it was written."""
    source, sides = str(result.meta.get("model", "")), {}
    with open_context("view", _TIMEOUT_S) as context:
        if result.kind != "convert" and (source.startswith("hf://") or os.path.isfile(os.path.expanduser(source))):
            was = result.meta.get("digests", {}).get(source)
            if was in (None, *context.cache.digests(variants_of(None, source)).values()):
                sides["before" if result.kind == "optimize" else ""] = _rows(source, context)
        if result.kind in ("optimize", "convert"):
            sides["after"] = _rows(result, context)
    if not sides:
        raise PerflabError(f"The result's model, {source!r}, is not at hand or has changed. Pass the model itself.")
    return graph_table(sides, dict.fromkeys(["after"], "before") if len(sides) > 1 else {})


def _rows(model: object, context: Context) -> list[NodeRow]:
    """A model that is no ONNX file is converted or, if it can't be, drawn as its engine executes it."""
    variant, staging = variants_of(None, model, engine_for_graphs(model))[0], context.cache.staging
    if staging.lives(variant.model):
        if not recorded(model):
            raise PerflabError(
                "A module has a graph only for given inputs. Run `convert` or `ops` on it, and view that."
            )
        staging.offer(variant.model, inputs_for(model, None, None), None)
        variant = variants_of(None, variant.model, DEFAULT_ENGINE)[0]
    if variant.engine.exposure(file := context.cache.source(variant)):
        return context.pool.reader().call(rows_of_file, file)
    if not (rows := context.cache.graph(variant).rows):
        raise PerflabError(
            f"{variant.engine.name} doesn't show its graph. Convert the model to ONNX, or view a result of `ops`."
        )
    return list(rows)
