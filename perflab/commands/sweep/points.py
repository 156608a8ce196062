"""The grid, as points. A point is one race of all the variants, so that each meets its baseline on one host."""

import hashlib
import importlib.util
import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from perflab.accuracy.metrics.custom import CustomMetric
from perflab.commands.shared.options import NEW_TOKENS
from perflab.commands.sweep.payloads import Label, Payload, pack
from perflab.core import limits
from perflab.core.errors import PerflabError
from perflab.core.spool import Spool
from perflab.core.version import VERSION
from perflab.engines.pool import EnginePool
from perflab.engines.protocol import Settings
from perflab.engines.registry import find_engine
from perflab.graph.passes.catalogue import catalogue
from perflab.graph.passes.digest import code_digest, pass_digest, value_digest
from perflab.models.files import model_of
from perflab.models.language import Language, read_language
from perflab.models.sources import label, locate, short_label
from perflab.models.staging import model_key
from perflab.models.variants import KEYS, Variant, library_digests, resolve_variants
from perflab.runner.checking.terms import Terms
from perflab.runner.context import Context
from perflab.runner.language.fixture import engine_for
from perflab.runner.plan import checked_load, data_for
from perflab.timing.load import Load
from perflab.workloads.inputs.given import read_file
from perflab.workloads.inputs.shapes import show_shape
from perflab.workloads.prompts import Prompts, read_prompts
from perflab.workloads.samples.sources import Given, replayable

_OF_PROMPTS = ("prompt_length", "new_tokens", "tokenizer")


@dataclass(frozen=True)
class Point:
    """`variants` are whole, with a `Label` for each model. `terms` is None where outputs go unchecked.

    `pass_digests` stand for the code of the passes and the libraries that the variants name, and for the engines
    of their other environments.
    """

    title: str
    model: Label
    variants: dict[str, dict[str, Any]]
    shapes: dict[str, tuple[int, ...]] | None
    batch: int | None
    inputs: object
    budget: float
    margin: float
    terms: Terms | None
    timeout: float
    pass_digests: tuple[str, ...] = ()
    load: Load = field(default_factory=Load)
    samples: Spool[Given] | None = field(default=None, repr=False)
    samples_digest: str = ""
    prompts: Prompts | None = None
    prompt_length: int | None = None

    @property
    def shape(self) -> str:
        return " ".join(f"{name}={show_shape(sizes)}".lstrip("=") for name, sizes in (self.shapes or {}).items())

    @property
    def labels(self) -> list[Label]:
        return list(dict.fromkeys([self.model, *(each["model"] for each in self.variants.values())]))

    @property
    def key(self) -> str:
        """The same for the same work, in any process, until perflab or one of the engines is installed anew."""
        metric = self.terms and self.terms.metric
        data = value_digest(self.inputs), code_digest(metric.function) if isinstance(metric, CustomMetric) else ""
        work = replace(self, inputs=data, timeout=0)
        installed = [VERSION, *(_installed_at(each["engine"]) for each in self.variants.values())]
        return hashlib.sha256(repr((work, installed)).encode(errors="replace")).hexdigest()[:32]


def lay_out(spec: Mapping[str, Any], context: Context, here: bool) -> tuple[list[Point], dict[Label, Payload]]:
    """`here` says that this machine is to measure, and so has the last word on an engine's options."""
    if "models" not in spec:
        raise PerflabError("`sweep` needs a model: name one, or a TOML file that has the key 'models'.")
    named = list({model_key(model_of(each)): each for each in spec["models"]}.values())
    models = list(map(model_of, named))
    shapes = list({repr(each): each for each in spec.get("shapes", [None])}.values())
    batches, given = spec.get("batch", [None]), spec.get("variants")
    loads = [
        checked_load(*each) for each in itertools.product(spec.get("concurrency", [None]), spec.get("rate", [None]))
    ]
    # Every point of a curve is to have its ratio of the same figure.
    loads = [replace(each, goal="throughput") if "concurrency" in spec and not each.rate else each for each in loads]
    lengths = spec.get("prompt_length", [None])
    _refuse_mixed_data(spec)
    _check_size(len(models), len(shapes) * len(lengths), len(batches), len(loads), len(given or [None]))
    terms = Terms.checked(spec.get("tolerance"), spec.get("check", True), spec.get("metric"), spec.get("aggregate"))
    common = {key: spec[key] for key in KEYS if key in spec}
    languages: list[Language | None] = [None] * len(models)
    if "prompts" in spec:
        common["engine"] = engine_for(named[0], spec.get("engine"), spec.get("on"), given)
        work = read_prompts(spec["prompts"]), spec.get("new_tokens", NEW_TOKENS), spec.get("tokenizer")
        languages = [read_language(model, *work, context.progress, cut="prompt_length" in spec) for model in models]
        for model, language in zip(models, languages, strict=True):
            context.cache.staging.set_down(model, language.home if language else None)
    groups = [resolve_variants(common | {"model": model}, given) for model in named]
    guests = [variant for variant in groups[0] if variant.python]
    if guests and not here:
        raise PerflabError("--python names an environment of this machine, so it can't go with --scheduler.")
    # One set of inputs serves every point.
    sized = spec.get("shapes") or spec.get("batch") or (len(named) > 1 and "samples" not in spec)
    inputs, samples = data_for(named[0], spec.get("inputs"), sized, spec.get("samples"), bool(terms))
    kept = None if samples is None else replayable(samples, context.cache.staging.locate_sample)
    data = kept, kept.digest() if kept else ""
    inputs = locate(inputs, "inputs", context.progress)
    inputs = read_file(inputs) if isinstance(inputs, Path) else inputs
    everyone = {model_key(each): each for each in (*models, *(variant.model for own in groups for variant in own))}
    payloads = {key: pack(model, context) for key, model in everyone.items()}
    installed = tuple(_version_of(variant, context.pool) for variant in guests)
    _check_switches(groups, context, here)
    rest = inputs, spec.get("budget", 2.0), spec.get("margin", 0.02), terms, context.pool.timeout
    names = dict.fromkeys(name for group in groups for variant in group for name in variant.passes)
    digests = tuple(pass_digest(catalogue()[name]) for name in names)
    digests += tuple(digest for group in groups for each in group for digest in library_digests(each.engine).values())
    points = []
    languages = [
        own and _with_context(own, group[0], context, here) for own, group in zip(languages, groups, strict=True)
    ]
    for model, title, group, language in zip(models, _titles(models), groups, languages, strict=True):
        variants = {each.name: each.describe() | {"model": payloads[model_key(each.model)].label} for each in group}
        own = payloads[model_key(model)].label
        points += [
            Point(
                title,
                own,
                variants,
                shape,
                batch,
                *rest,
                digests + installed,
                load,
                *data,
                _prompts_at(language, length, batch),
                length,
            )
            for shape, length, batch, load in itertools.product(shapes, lengths, batches, loads)
        ]
    return points, {payload.label: payload for payload in payloads.values()}


def _refuse_mixed_data(spec: Mapping[str, Any]) -> None:
    others = ("shapes", "inputs", "samples", "concurrency", "rate") if "prompts" in spec else _OF_PROMPTS
    if unused := [key for key in others if key in spec]:
        raise PerflabError(f"{unused[0]!r} has no effect with{'out' * ('prompts' not in spec)} prompts. Leave it out.")


def _with_context(language: Language, variant: Variant, context: Context, here: bool) -> Language:
    """With no configuration beside it, the model's file may show how many tokens it takes."""
    if language.context or not here:
        return language
    found = context.cache.decoder_spec(variant, context.cache.source(variant)).context
    context.pool.shut_down()
    return replace(language, context=found)


def _prompts_at(language: Language | None, length: int | None, batch: int | None) -> Prompts | None:
    if language is None:
        return None
    limits.GENERATED.check((batch or 1) * ((length or 0) + language.prompts.new_tokens), "A point of the grid")
    prompts = replace(language.prompts.at_length(length) if length else language.prompts, batch=batch or 1)
    prompts.require_within(language.context, None)
    return prompts


def _check_size(models: int, shapes: int, batches: int, loads: int, variants: int) -> None:
    limits.SWEEP_VARIANTS.check(variants, f"A list of {variants} variants")
    rows = math.prod([models, shapes, batches, loads, variants])
    loaded = f"loads {loads:,}, " * (loads > 1)
    parts = f"models {models:,}, shapes {shapes:,}, batch sizes {batches:,}, {loaded}variants {variants}"
    limits.SWEEP_ROWS.check(rows, f"A grid of {rows:,} rows ({parts})")


def _check_switches(groups: list[list[Variant]], context: Context, here: bool) -> None:
    """A setting that no model takes is a slip, and is refused now. One that some don't take makes failed rows."""
    for same in zip(*groups, strict=True):
        refusals = []
        for variant in same:
            own = variant.settings
            asked = variant if here else replace(variant, settings=Settings(own.on, own.off, level=own.level))
            askable = here or importlib.util.find_spec(variant.engine.package)
            if (
                not askable
                or not (own.on or own.off or asked.settings.options)
                or context.cache.staging.lives(variant.model)
            ):
                break
            try:
                context.cache.check(asked)
                break
            except PerflabError as error:
                refusals.append(error)
        else:
            raise PerflabError(f"In the variant {same[0].name!r}: {refusals[0]}")
    context.pool.shut_down()


def _version_of(variant: Variant, pool: EnginePool) -> str:
    pool.runner_of(variant)
    return pool.versions[variant.version_key]


def _titles(models: list[object]) -> list[str]:
    """Short names, where they tell the models apart."""
    for naming in (short_label, label):
        if len(set(titles := list(map(naming, models)))) == len(models):
            return titles
    return [f"{title} {number}" for number, title in enumerate(titles, 1)]


def _installed_at(engine: str) -> float | None:
    """A version would take an import to learn."""
    found = importlib.util.find_spec(find_engine(engine).package)
    return os.path.getmtime(found.origin) if found and found.origin else None
