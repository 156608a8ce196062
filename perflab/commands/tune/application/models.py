"""Each of an application's models, tuned on its real inputs, and made ready to be swapped in."""

import contextlib
import dataclasses
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perflab.accuracy.metrics.cosine import Cosine
from perflab.commands.shared.handing_over import hand_over, settings_in_use
from perflab.commands.tune.tuning import Tuned, TunePlan, search_and_confirm
from perflab.core.errors import PerflabError
from perflab.core.progress import Watcher, watched_by
from perflab.engines.calls import ModelCalls
from perflab.engines.example import Arguments, call_form
from perflab.engines.hooks import Hook, registered_hooks
from perflab.engines.swapping import Winner
from perflab.models.recorded import RecordedModel
from perflab.models.variants import variants_of
from perflab.runner.checking.terms import Terms
from perflab.runner.context import open_context
from perflab.runner.group import PreparedVariant
from perflab.runner.plan import checked_plan

NOTHING_FASTER, TOO_SMALL = "nothing was faster", "not tuned: it has too little of the time"
OUT_OF_TIME = "out of time: no other set-up was timed. Pass a larger --budget"
NO_TIME_LEFT = "not tuned: no time was left. Pass a larger --budget"
# Where the user's metric takes only the code's values, this keeps out the set-ups that could never hold it.
_ROUGH = Terms(0.05, metric=Cosine())


@dataclass(eq=False)
class Part:
    """One model. `outcome` says what became of it, and `choice` is the set-up that is to answer in its place.

    `before_s` and `after_s` are its time in one run of the code, without and with that.
    """

    calls: ModelCalls
    share: float
    budget_s: float = math.nan
    tuned: Tuned | None = None
    outcome: str = ""
    choice: PreparedVariant | None = None
    winner: Winner | None = None
    before_s: float = math.nan
    after_s: float = math.nan
    handed: dict[str, Any] = field(default_factory=dict)

    def tune(self, plan: TunePlan, timeout: float, stack: contextlib.ExitStack, watcher: Watcher) -> None:
        """`plan` has the options, and no model yet. The files last as long as the `stack`."""
        model = RecordedModel(self.calls)
        try:
            if states := set(self.calls.description.states) - {"training mode"}:
                raise PerflabError(f"It runs in a way that a worker would not repeat: {', '.join(states)}.")
            own = variants_of({"as it is": {}}, model)
            race = checked_plan(dataclasses.replace(plan.race, model=model, variants=own, budget=self.budget_s))
            with watched_by(watcher):
                context = stack.enter_context(open_context("tune", timeout, warn_of_builds=False))
            try:
                self.tuned = search_and_confirm(dataclasses.replace(plan, race=race), context)
            finally:
                context.pool.shut_down()
        except PerflabError as error:
            self.outcome = f"not tuned. {error}"
        else:
            if self.tuned.winner is self.tuned.default:
                outcomes = self.tuned.result.tables["search"]["outcome"][1:]
                untried = set(outcomes) == {"out of time"} or (outcomes.empty and not self.tuned.search.exhausted)
                self.outcome = OUT_OF_TIME if untried else NOTHING_FASTER

    def candidates(self, hooks: dict[str, Hook]) -> Iterator[tuple[PreparedVariant, Winner]]:
        """The winner and then, if that is lossy, the best that isn't. Each is loaded as it is asked for."""
        if (tuned := self.tuned) is None or tuned.winner is tuned.default:
            return
        engine = self.calls.engine
        hook = hooks.get(engine) or hooks.setdefault(engine, registered_hooks()[engine].load()(sys.modules[engine]))
        try:
            identity = hook.identity(self.calls.description, self.calls.model)
        except PerflabError as error:
            self.choice, self.outcome = tuned.winner, f"tuned alone, since {error}"
            return
        for prepared in tuned.choices():
            try:
                yield prepared, self._winner(hook, identity, prepared)
            except PerflabError as error:
                self.outcome = f"its winner can't be loaded here. {error}"

    def _winner(self, hook: Hook, identity: object, prepared: PreparedVariant) -> Winner:
        assert self.tuned is not None
        fixture, variant, typical = self.tuned.fixture, prepared.variant, RecordedModel(self.calls).inputs
        values, samples = fixture.feed.values, fixture.samples
        in_place = isinstance(typical, Arguments) and variant.engine.name == self.calls.engine
        # A trace holds only near the sizes that it was made at, and says nothing where it doesn't.
        is_bounded = (isinstance(typical, Arguments) and not in_place) or self.tuned.search.moves.is_static(variant)
        shapes = {name: each.shape for name, each in values.items() if is_bounded and hasattr(each, "shape")}
        winner = Winner(
            hook,
            identity,
            settings_in_use(prepared, self.calls.engine),
            {name: getattr(each, "dtype", None) for name, each in values.items()},
            list(prepared.feed.values),
            {name: (samples and samples.ranges(name)) or (shape, shape) for name, shape in shapes.items()},
            call_form(typical.args, typical.kwargs) if isinstance(typical, Arguments) else None,
        )
        if not in_place:
            winner.load(variant.engine, prepared.file)
        return winner

    def hand_over(self, folder: Path | None) -> None:
        """A model that stays as it is gets its code too, where that needs no file written."""
        if (tuned := self.tuned) is None:
            return
        plan, context = tuned.fixture.plan, tuned.fixture.context
        if self.choice or isinstance(plan.model, Path) or context.cache.staging.lives(plan.model):
            name = re.sub(r"[^\w.-]", "_", self.calls.name.removesuffix(".onnx"))
            given = folder / f"{name}.tuned.onnx" if folder and self.choice else None
            self.handed = hand_over(self.choice or tuned.default, plan, given, context)
            context.pool.shut_down()


def terms_for_models(terms: Terms | None, metric_takes_values: bool) -> Terms | None:
    return _ROUGH if metric_takes_values else terms
