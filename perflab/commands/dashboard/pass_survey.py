"""Which passes there are for a model and an engine, and which of them fire. Unlike `passes`, it stores nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from perflab.commands.passes.listing import list_passes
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
    """`values` has the model and perhaps an engine, a level, inputs and shapes."""
    (variant,) = resolve_variants({key: values.get(key) for key in ("model", "engine", "level")}, {"the model": {}})
    with open_context("passes", _TIMEOUT_S) as context:
        frame = list_passes(variant, values.get("inputs"), values.get("shapes"), context).frame
        specs = context.cache.inputs(variant)
    shown = [f"{spec.name} ({show_shape(spec.shape)})" for spec in specs[:_MOST_INPUTS]]
    return Survey(frame.astype({"rewrites": float}), ", ".join(shown) + ", …" * (len(specs) > _MOST_INPUTS))
