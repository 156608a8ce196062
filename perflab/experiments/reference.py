"""The outputs that variants are held to: those of the model as given, with optimisation off."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perflab.core.agreement import max_error
from perflab.core.errors import PerflabError
from perflab.engines.host import Host
from perflab.engines.worker import WorkerError
from perflab.experiments.feeds.inputs import Feed, make_feed
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop

NO_CHECK = "pass --no-check (check=False)"


@dataclass(frozen=True)
class Reference:
    """`samples` are references on further inputs of the user's."""

    feed: Feed
    outputs: dict[str, Any]
    samples: Sequence["Reference"] = ()

    @property
    def finite(self) -> bool:
        return all_finite(self.outputs)

    def error(self, outputs: dict[str, Any]) -> float:
        return max_error(list(self.outputs.values()), self._in_order(outputs))

    def by_name(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """Another engine's outputs, under the reference's names."""
        return dict(zip(self.outputs, self._in_order(outputs), strict=False))

    def same_shapes(self, outputs: dict[str, Any]) -> bool:
        ours, theirs = self.outputs.values(), self._in_order(outputs)
        return [getattr(each, "shape", None) for each in ours] == [getattr(each, "shape", None) for each in theirs]

    def _in_order(self, outputs: dict[str, Any]) -> list[Any]:
        """By name where the names agree, and otherwise by position, since converters rename outputs."""
        return [outputs[name] for name in (self.outputs if outputs.keys() == self.outputs.keys() else outputs)]


def all_finite(outputs: dict[str, Any]) -> bool:
    arrays = [each for each in outputs.values() if isinstance(each, np.ndarray)]
    return all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f")


def take_reference(
    shop: Workshop, model: Variant, inputs: object, shapes: object, tolerance: float, samples: Sequence[Feed] = ()
) -> Reference:
    engine, file = model.engine, shop.file(model)
    specs = shop.inputs(model)
    feed = make_feed(specs, inputs, shapes)
    shop.progress.show(0, "running the reference")
    if shop.staging.lives(model.model) and not shop.staging.loads_as_given(engine, model.model):
        # The file is a conversion's work, which is part of what is checked.
        arrays = shop.staging.example(model.model).arrays
        return take_reference_from(
            lambda values: shop.staging.evaluate(model.model, arrays | values), feed, tolerance, samples
        )

    def run(values: dict[str, Any]) -> dict[str, Any]:
        try:
            return shop.ask(engine, Host.outputs, values)
        except WorkerError:
            raise
        except PerflabError as error:
            raise PerflabError(feed.explain(error)) from None

    try:
        shop.ask(engine, Host.load, file, engine.unoptimised)
        reference = take_reference_from(run, feed, tolerance, samples)
        if feed.generated and not reference.finite:
            # A logarithm or a root may have met a negative number.
            reference = take_reference_from(run, make_feed(specs, inputs, shapes, positive=True), tolerance, samples)
    except WorkerError as error:
        raise PerflabError(f"The model failed with optimisation off, so there is no reference. {error}") from None
    shop.ask(engine, Host.unload)
    return reference


def take_reference_from(
    run: Callable[[dict[str, Any]], Mapping[str, Any]], feed: Feed, tolerance: float, samples: Sequence[Feed] = ()
) -> Reference:
    reference = Reference(feed, dict(run(feed.values)))
    if not reference.error(dict(run(feed.values))) <= tolerance:
        raise PerflabError(f"The model's outputs are random: two runs on one input differ. To time it, {NO_CHECK}.")
    return replace(reference, samples=[Reference(each, dict(run(each.values))) for each in samples])
