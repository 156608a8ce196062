"""What the variants of an experiment share: their inputs, and the outputs that they are held to."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.core.snippet import require_callable
from perflab.engines.protocol import Settings
from perflab.engines.registry import own_engine
from perflab.experiments.feeds.inputs import Feed, make_feed
from perflab.experiments.feeds.samples import sample_feeds
from perflab.experiments.feeds.shapes import dimension_names, shapes_of
from perflab.experiments.models.sources import model_of
from perflab.experiments.racing.lineup import Entrant
from perflab.experiments.reference import NO_CHECK, Reference, take_reference
from perflab.experiments.staging import model_key
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop
from perflab.timing.devices import Sync
from perflab.timing.verdicts import checked_margin


@dataclass(frozen=True)
class RacePlan:
    """`model` is the one that the user named first, and `tolerance` is None where outputs go unchecked."""

    model: object
    variants: list[Variant]
    inputs: object
    shapes: object
    budget: float = 1.0
    margin: float = 0.0
    tolerance: float | None = None
    sync: Sync | None = None
    samples: Sequence[object] = ()


def checked_plan(given: RacePlan, check: bool = True) -> RacePlan:
    """From a plan that holds the user's arguments as they came."""
    if given.sync is not None:
        require_callable(given.sync, "sync")
    return dataclasses.replace(
        given,
        model=model_of(given.model),
        budget=checks.positive("budget", given.budget),
        margin=checked_margin(given.margin),
        tolerance=checks.positive("tolerance", given.tolerance, or_zero=True) if check else None,
    )


class Ground:
    """Making one stages and checks the plan's variants. Others may be entered too, unchecked."""

    def __init__(self, plan: RacePlan, shop: Workshop) -> None:
        self.original = Variant("the model", own_engine(plan.model) or plan.variants[0].engine, plan.model, Settings())
        self.plan = plan = dataclasses.replace(plan, inputs=shop.staging.offer(plan.model, plan.inputs, plan.shapes))
        self.shop = shop
        for variant in (self.original, *plan.variants):
            shop.source(variant)
        for variant in plan.variants:
            shop.check(variant)
        self.reference: Reference | None = None
        if plan.tolerance is None:
            self.feed = make_feed(self.shop.inputs(self.original), plan.inputs, plan.shapes)
        else:
            samples = (
                sample_feeds(plan.samples, plan.model, self.shop.inputs(self.original), shop) if plan.samples else []
            )
            self.reference = take_reference(shop, self.original, plan.inputs, plan.shapes, plan.tolerance, samples)
            self.feed = self.reference.feed
        self._feeds = {shop.source(self.original): self.feed}

    def enter(self, variant: Variant) -> Entrant:
        """Give the variant its inputs. Its file is the one before perflab's passes."""
        file = self.shop.source(variant)
        if file not in self._feeds:
            self._feeds[file] = self._for_other(variant) if self._is_other(variant) else self._for_converted(variant)
        feed = self._feeds[file]
        return Entrant(variant.at_shapes(shapes_of(feed.values), self.shop.inputs(variant)), file, feed)

    def ready(self, variant: Variant) -> Entrant:
        """As `enter`, with the file after perflab's passes."""
        entrant = self.enter(variant)
        entrant.file = self.shop.file(entrant.variant)
        return entrant

    def judge(self, entrant: Entrant, outputs: list[dict[str, Any]]) -> float:
        """The worst error, on the feed and on any samples."""
        assert self.reference is not None
        if self._is_other(entrant.variant) and not self.reference.same_shapes(outputs[0]):
            raise _another_model(entrant.variant, "Its outputs differ in number or shape.")
        references = [self.reference, *self.reference.samples]
        return max(reference.error(own) for reference, own in zip(references, outputs, strict=True))

    def _is_other(self, variant: Variant) -> bool:
        return model_key(variant.model) != model_key(self.plan.model)

    def _for_converted(self, variant: Variant) -> Feed:
        """A converter may drop an input that the model never reads."""
        taken = {spec.name for spec in self.shop.inputs(variant)}
        return dataclasses.replace(self.feed, values={k: v for k, v in self.feed.values.items() if k in taken})

    def _for_other(self, variant: Variant) -> Feed:
        """Another model gets the same inputs. Unchecked, it may have generated ones of its own."""
        plan, specs = self.plan, self.shop.inputs(variant)
        if plan.tolerance is None and plan.inputs is None:
            known = {"", *(spec.name for spec in specs), *dimension_names(specs)}
            given = plan.shapes.items() if isinstance(plan.shapes, Mapping) else ()
            return make_feed(specs, None, {key: shape for key, shape in given if key in known})
        try:
            make_feed(specs, self.feed.values, None)
        except PerflabError as error:
            if plan.tolerance is None:
                raise PerflabError(f"{variant.name!r} can't take the given inputs. {error}") from None
            raise _another_model(variant, f"It can't take the same inputs. {error}") from None
        return self.feed


def _another_model(variant: Variant, evidence: str) -> PerflabError:
    return PerflabError(f"{variant.name!r} is a different model. {evidence} To race it all the same, {NO_CHECK}.")
