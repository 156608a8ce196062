"""Measuring one point, on whichever host it has come to."""

import functools
import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from perflab.commands.sweep import host_cache
from perflab.commands.sweep.payloads import Label
from perflab.commands.sweep.points import Point
from perflab.core.environment import describe_machine, describe_versions
from perflab.core.errors import PerflabError
from perflab.core.findings import as_findings
from perflab.core.frames import TEXT
from perflab.core.progress import Watcher, watched_by
from perflab.core.result import Result
from perflab.engines.protocol import InputSpec
from perflab.models.cache import ModelCache
from perflab.models.language import Language
from perflab.models.variants import Variant, resolve_variants, variants_of
from perflab.runner.context import Context, open_context
from perflab.runner.language.fixture import GenerationPlan
from perflab.runner.language.race import race_plan
from perflab.runner.plan import RacePlan
from perflab.runner.race import race_models
from perflab.workloads.inputs.feed import Feed, make_feed, take_example

TABLES = ("summary", "samples", "failures", "inputs", "fingerprints", "accuracy")
# Of a point's findings, these are passed on.
KEPT_KINDS = ("overload", "crossover", "too few samples", "too few calls", "part of the mix", "converted input")
# The result, why some variants were refused, the batch size, and the sizes that were assumed.
_Raced = tuple[Result, dict[str, str], int, dict[str, int]]


@dataclass(frozen=True)
class Lack:
    """A host's answer to a point whose models it doesn't have."""

    host: str
    labels: list[Label]


def serve_point(point: Point, sweep: str, ticket: str, contents: Mapping[Label, Mapping[str, bytes]]) -> Result | Lack:
    """What an executor runs. Each call has its own `ticket`, so that none is answered from an executor's cache."""
    for label, files in contents.items():
        for name, data in files.items():
            host_cache.receive(ticket, name, data)
        host_cache.seal(ticket, label.digest)
    folders = {label: folder for label in point.labels if (folder := host_cache.find_model(label.digest))}
    if missing := [label for label in point.labels if label not in folders]:
        return Lack(platform.node(), missing)

    def watch(done: float, doing: str) -> None:
        if host_cache.is_called_off(sweep):
            raise InterruptedError("The sweep was interrupted.")

    return measure_point(point, {label: label.open(folder) for label, folder in folders.items()}, watch)


def measure_point(point: Point, models: Mapping[Label, object], watch: Watcher) -> Result:
    """A row for every variant, whatever becomes of it."""
    turn = host_cache.alone_on_this_host(lambda: watch(0, "waiting for another sweep on this host"))
    with turn, watched_by(watch), open_context("sweep", point.timeout) as context:
        try:
            result, refused, batch, assumed = (_generate if point.prompts else _race)(point, models, context)
        except PerflabError as error:
            result = unmeasured(point, str(error))
        else:
            result.tables = {name: result.tables[name] for name in TABLES if name in result.tables}
            if refused:
                rest = _failed(refused)
                result.tables |= {name: pd.concat([result.tables[name], rest[name]]) for name in rest}
            result.meta = {"batch": batch, "assumed": assumed, "options": result.meta["options"]}
            result.meta["said"] = [
                [each, each.kind] for each in as_findings(result.findings) if each.kind in KEPT_KINDS
            ]
            result.meta["busy"] = any(each.kind == "busy machine" for each in as_findings(result.findings))
    versions = describe_versions() | context.pool.versions
    result.meta |= {"host": platform.node(), "machine": describe_machine(), "versions": versions}
    return result


def _race(point: Point, models: Mapping[Label, object], context: Context) -> _Raced:
    model = models[point.model]
    samples, is_mix = point.samples, bool(point.samples) and point.inputs is None and not point.shapes
    if is_mix:
        specs = functools.partial(context.cache.inputs, variants_of(None, model)[0])
        point = replace(point, inputs=context.cache.staging.read_samples(model, samples, specs)[1])
    inputs, shapes, batch, assumed = _at_batch(point, model, context.cache)
    context.cache.staging.offer(model, inputs, shapes)
    inputs = None if is_mix and not point.batch else inputs
    variants, refused = _accepted(point, models, context.cache)
    plan = RacePlan(model, variants, inputs, shapes, point.budget, point.margin, point.terms, None, samples, point.load)
    return race_models(plan, context), refused, batch, assumed


def _generate(point: Point, models: Mapping[Label, object], context: Context) -> _Raced:
    assert point.prompts is not None
    variants, refused = _accepted(point, models, context.cache)
    plan = GenerationPlan(
        models[point.model], variants, Language(point.prompts), point.budget, point.margin, point.terms
    )
    return race_plan(plan, context), refused, point.prompts.batch, {}


def unmeasured(point: Point, cause: str) -> Result:
    return Result("run", point.title, _failed(dict.fromkeys(point.variants, cause)), {"batch": point.batch})


def _failed(causes: dict[str, str]) -> dict[str, pd.DataFrame]:
    rows = pd.DataFrame({"variant": list(causes), "error": list(causes.values())}, dtype=TEXT)
    return {"summary": rows.assign(verdict="failed", samples=0), "failures": rows.assign(detail="")}


def _accepted(point: Point, models: Mapping[Label, object], cache: ModelCache) -> tuple[list[Variant], dict[str, str]]:
    """The variants that this host takes for this model, and why it refuses the others. The baseline must be taken."""
    variants, refused = [], {}
    for name, own in point.variants.items():
        try:
            (variant,) = resolve_variants(own | {"model": models[own["model"]]}, {name: {}})
            cache.check(variant)
            variants.append(variant)
        except PerflabError as error:
            if not variants:
                raise
            refused[name] = str(error)
    return variants, refused


def _at_batch(point: Point, model: object, cache: ModelCache) -> tuple[object, object, int, dict[str, int]]:
    """The inputs and shapes at the point's batch size, that size, and the other sizes that were assumed."""
    if cache.staging.lives(model):
        example = take_example(model, point.inputs, point.shapes)
        feed = Feed(example.arrays, (), {})
        axes = {name: 0 for name, array in feed.values.items() if array.ndim}
    else:
        plain = variants_of(None, model)[0]
        specs = cache.inputs(plain)
        feed = make_feed(specs, point.inputs, point.shapes)
        axes = {
            spec.name: axis for spec in specs if (axis := _batch_axis(spec, feed.values.get(spec.name))) is not None
        }
    values, generated = feed.values, feed.generated
    assumed = {name: size for name, size in feed.assumed.items() if not (point.batch and size == 1)}
    size = next((values[name].shape[axis] for name, axis in axes.items()), 1)
    if point.batch in (None, size):
        return point.inputs, point.shapes, size, assumed
    assert point.batch is not None
    if not axes:
        raise PerflabError(f"No input has a dynamic batch dimension, so the model can't take a batch of {point.batch}.")
    shapes = {name: list(values[name].shape) for name in generated}
    given = {name: value for name, value in values.items() if name not in generated}
    for name, axis in axes.items():
        if name in shapes:
            shapes[name][axis] = point.batch
        else:
            given[name] = np.take(given[name], np.arange(point.batch), axis, mode="wrap")
    if cache.staging.lives(model):
        args, kwargs = example.fill(given)
        return args or kwargs, None, point.batch, assumed
    return given or None, shapes, point.batch, assumed


def _batch_axis(spec: InputSpec, value: Any) -> int | None:
    """The dimension that is named so, or else the first, if it is dynamic."""
    dims = spec.shape or (None,) * getattr(value, "ndim", 0)
    if not hasattr(value, "shape") or not dims:
        return None
    named = (axis for axis, dim in enumerate(dims) if isinstance(dim, str) and "batch" in dim.lower())
    return next(named, None if isinstance(dims[0], int) else 0)
