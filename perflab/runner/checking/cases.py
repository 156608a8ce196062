"""The inputs of a check. One input reaches one path through a model, so more are made from it."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from perflab.accuracy.comparator import Outputs
from perflab.accuracy.padding import MASKED, is_mask, marks_padding, padded_places
from perflab.accuracy.rounding import is_floating
from perflab.core.errors import PerflabError
from perflab.engines.protocol import InputSpec, Traits
from perflab.workers.worker import WorkerError
from perflab.workloads.inputs.feed import Feed, make_feed
from perflab.workloads.inputs.roles import is_segments, length_inputs
from perflab.workloads.inputs.shapes import cached_step_shapes, other_shapes, shapes_of, show_shapes

_MOST_CHOICES = 16


@dataclass(frozen=True)
class Case:
    """`label` sets it apart from the first, as in `with a padded mask`.

    A `resized` one has other shapes than the first. An `optional` one may well be invalid, so any model may reject it.
    """

    label: str
    values: Mapping[str, Any]
    resized: bool = False
    optional: bool = False

    @property
    def is_for_other_graphs(self) -> bool:
        """Another size is not run on mere settings of the model: it could make an engine compile or tune anew."""
        return self.resized and self.optional

    @property
    def title(self) -> str:
        sizes = show_shapes(self.values)
        return sizes if not self.label or sizes in self.label else f"{sizes}, {self.label}"


def outputs_or_refusal(
    run: Callable[[Mapping[str, Any]], Outputs], case: Case, taken: Collection[str]
) -> Outputs | PerflabError:
    """`taken` names the model's inputs, as a converter may drop one that is never read. A crash is raised."""
    try:
        return run({name: value for name, value in case.values.items() if name in taken})
    except WorkerError:
        raise
    except PerflabError as error:
        return error


def more_cases(feed: Feed, specs: list[InputSpec], traits: Traits) -> Iterator[Case]:
    """Cases that reach what the feed doesn't: a mask's work, each side of a switch, and a decoder's cache."""
    if padded := _padded(feed.values, specs):
        yield Case("with padding", feed.values | padded)
    for name in (spec.name for spec in specs if is_segments(spec) and spec.name in feed.values):
        if (segments := np.array(feed.values[name])).ndim and segments.shape[-1] > 1 and not segments.any():
            segments[..., segments.shape[-1] // 2 :] = 1
            yield Case("with a second segment", feed.values | {name: segments}, optional=True)
    for name, value in list(_switched(feed.values, traits))[:_MOST_CHOICES]:
        yield Case(f"with {name} = {value.item()}", feed.values | {name: value}, optional=value.dtype != bool)
    if (shapes := cached_step_shapes(specs, shapes_of(feed.values))) and (step := at_shapes(feed, specs, shapes)):
        switches = {name: np.ones_like(value) for name, value in step.items() if _is_switch(value) and "cache" in name}
        yield Case("in a step with a past", step | switches, resized=True)


def second_size(feed: Feed, specs: list[InputSpec]) -> Case | None:
    """With the free dimensions changed. At a batch of one, a model that mixes its rows up would pass."""
    sizes = shapes_of(feed.values)
    values = (others := other_shapes(specs, sizes)) != sizes and at_shapes(feed, specs, others)
    return Case(f"at {show_shapes(values)}", values, resized=True) if values else None


def at_shapes(feed: Feed, specs: list[InputSpec], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any] | None:
    """Generated inputs of other sizes. A given input that keeps its size is a setting, and is kept."""
    given = {name: value for name, value in feed.values.items() if name not in feed.generated}
    lengths = length_inputs(specs, feed.values)
    kept = {
        name: value
        for name, value in given.items()
        if shapes.get(name, np.shape(value)) == np.shape(value) and name not in lengths
    }
    wanted = {name: shape for name, shape in shapes.items() if name not in kept}
    with contextlib.suppress(PerflabError):
        return make_feed(specs, kept or None, wanted, feed.positive, seed=1).values
    return None


def other_values(feed: Feed, specs: list[InputSpec], seed: int) -> dict[str, Any] | None:
    """An input like the feed, with other values in it, if there can be one."""
    rng, values = np.random.default_rng(seed), dict(feed.values)
    given = {name: value for name, value in values.items() if name not in feed.generated}
    if feed.generated:
        shapes = {name: values[name].shape for name in feed.generated}
        values = make_feed(specs, given or None, shapes, feed.positive, seed).values
    for name, value in given.items():
        if isinstance(value, np.ndarray) and not is_mask(name, value) and value.size:
            values[name] = _varied(value, rng)
    return (
        None
        if all(value is feed.values[name] or np.array_equal(value, feed.values[name]) for name, value in values.items())
        else values
    )


def other_padding(values: Mapping[str, Any], mask: Any) -> dict[str, Any]:
    """The same input, with other values wherever the mask marks padding."""
    changed = dict(values)
    for name, value in values.items():
        if isinstance(value, np.ndarray) and value.shape[:2] == mask.shape and not is_mask(name, value):
            changed[name] = value.copy()
            changed[name][mask] = value[mask] + 1 if is_floating(value) else np.resize(value[~mask], value[mask].shape)
    return changed


def masks_from_lengths(values: Mapping[str, Any], specs: list[InputSpec]) -> list[Any]:
    """Batch by time, and true for padding."""
    lengths = length_inputs(specs, values)
    return [np.arange(time) >= values[name][:, None] for name, time in lengths.items() if values[name].ndim == 1]


def _varied(value: Any, rng: np.random.Generator) -> Any:
    if is_floating(value):
        spread = float(np.nan_to_num(value.astype(float).std())) or 1.0
        return np.asarray(value + rng.standard_normal(value.shape) * spread).astype(value.dtype)
    # Only these are known to be valid.
    return rng.permutation(value.ravel()).reshape(value.shape)


def _padded(values: Mapping[str, Any], specs: list[InputSpec]) -> dict[str, Any]:
    """The masks and lengths that mark no padding, with the last third marked."""
    changed = {}
    for name, mask in values.items():
        places = padded_places(name, mask) if is_mask(name, mask) else None
        if (
            places is not None
            and not places.any()
            and (axes := [axis for axis, size in enumerate(mask.shape) if size > 1 and (axis or mask.ndim == 1)])
        ):
            additive = is_floating(mask) and not mask.any()
            changed[name] = mask.copy()
            np.moveaxis(changed[name], axes[-1], 0)[_kept(mask.shape[axes[-1]]) :] = (
                MASKED if additive else marks_padding(name, mask.dtype)
            )
    for name, time in length_inputs(specs, values).items():
        if time > 1 and values[name].ndim == 1 and (values[name] == time).all():
            changed[name] = np.full_like(values[name], _kept(time))
    return changed


def _kept(length: int) -> int:
    return length - math.ceil(length / 3)


def _switched(values: Mapping[str, Any], traits: Traits) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if _is_switch(value):
            yield name, np.asarray(~value)
        elif isinstance(value, np.ndarray) and value.size == 1:
            for choice in traits.choices.get(name, ()):
                with np.errstate(all="ignore"):
                    other = np.full(value.shape, choice).astype(value.dtype)
                if other != value:
                    yield name, other


def _is_switch(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == bool and value.size == 1
