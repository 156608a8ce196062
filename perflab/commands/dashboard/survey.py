"""What the form learns of a model before anything is run: its passes, and the inputs that it takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from perflab.commands.passes.listing import list_passes
from perflab.models.recorded import inputs_for, samples_for
from perflab.models.variants import resolve_variants
from perflab.runner.context import open_context
from perflab.workloads.inputs.shapes import show_shape

_TIMEOUT_S = 600.0
_MOST_INPUTS = 6


@dataclass(frozen=True)
class Survey:
    """`passes` is the frame of `passes`. `inputs` says what the model takes."""

    passes: pd.DataFrame
    inputs: str


def survey(values: Mapping[str, Any]) -> Survey:
    """`values` has the model and perhaps an engine, a level, inputs, shapes and samples."""
    (variant,) = resolve_variants({key: values.get(key) for key in ("model", "engine", "level")}, {"the model": {}})
    with open_context("passes", _TIMEOUT_S) as context:
        inputs = inputs_for(values.get("model"), values.get("inputs"), values.get("shapes"))
        if inputs is None and not values.get("shapes") and context.cache.staging.lives(variant.model):
            # A module doesn't say what it takes. The run needs a generator's samples, so those are left alone.
            samples = samples_for(values.get("model"), values.get("samples"), False)
            if samples is not None and not isinstance(samples, Iterator):
                _, inputs = context.cache.staging.read_samples(variant.model, samples, list)
        frame = list_passes(variant, inputs, values.get("shapes"), context).frame
        specs = context.cache.inputs(variant)
    shown = [f"{spec.name} ({show_shape(spec.shape)})" for spec in specs[:_MOST_INPUTS]]
    return Survey(frame.astype({"rewrites": float}), ", ".join(shown) + ", …" * (len(specs) > _MOST_INPUTS))
