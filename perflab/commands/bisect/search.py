"""Trying set-ups of a model to see how they go wrong, and the search for the passes that it takes."""

import bisect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from perflab.accuracy.comparator import Comparator
from perflab.core.errors import PerflabError
from perflab.engines.server import WorkerServer
from perflab.models.variants import Variant
from perflab.runner.checking.cases import Case
from perflab.runner.context import Context
from perflab.runner.fixture import Fixture, prepare_fixture
from perflab.runner.plan import RacePlan
from perflab.workers.worker import WorkerError

WRONG = "gives wrong outputs"
_REPEATS = 2
# Given the passes that are on, the kind of fault that shows, or None.
Test = Callable[[Sequence[str]], str | None]


@dataclass(frozen=True)
class Fault:
    """`kind` completes a sentence that starts with "The model". `case` shows the wrong outputs."""

    kind: str
    detail: str
    error: float = math.nan
    case: tuple[Case, Comparator] | None = field(default=None, compare=False)


@dataclass
class Trials:
    """`unrunnable` is why the model can only be loaded, if that is so. `log` has each set-up that was tried."""

    fixture: Fixture
    unrunnable: PerflabError | None = None
    log: dict[str, tuple[Variant, Fault | None]] = field(default_factory=dict)

    @staticmethod
    def prepare(plan: RacePlan, context: Context) -> "Trials":
        """A fault in loading can be found even where no valid inputs can be made up."""
        try:
            return Trials(prepare_fixture(plan, context))
        except PerflabError as error:
            if plan.inputs is not None or plan.samples is not None:
                raise
            return Trials(prepare_fixture(replace(plan, terms=None), context), error)

    def fault(self, variant: Variant) -> Fault | None:
        key = repr((variant.passes, variant.settings))
        if key not in self.log:
            self.fixture.context.progress.show(1 - 0.85 ** len(self.log), f"try {len(self.log) + 1}")
            self.log[key] = variant, self._try(variant)
        return self.log[key][1]

    def confirm(self, variant: Variant) -> None:
        """A search takes each try at its word, so a fault that comes and goes would make it blame any pass."""
        showed = [self.fault(variant) is not None, *(self._try(variant) is not None for _ in range(_REPEATS))]
        if len(set(showed)) > 1:
            raise PerflabError(
                f"The fault comes and goes: it showed in {sum(showed)} of {len(showed)} tries of one set-up, so no "
                "pass can be blamed. Try --threads 1, or other --inputs."
            )

    def _try(self, variant: Variant) -> Fault | None:
        fixture, reference, doing = self.fixture, self.fixture.reference, "can't be rewritten"
        try:
            prepared = fixture.ready(variant)
            with fixture.context.pool.fresh(variant.engine, variant.python) as worker:
                doing = "fails to load"
                worker.ask(WorkerServer.start, variant.engine)
                worker.ask(WorkerServer.load, prepared.file, prepared.variant.settings)
                doing = "fails to run"
                if reference:
                    answers = prepared.answers(reference, worker)
                for values in () if reference or self.unrunnable else _unchecked(fixture):
                    worker.ask(WorkerServer.outputs, {name: values[name] for name in prepared.feed.values})
        except PerflabError as error:
            died = isinstance(error, WorkerError) and str(error).startswith("The worker")
            return Fault("crashes or hangs" if died else doing, str(error))
        if reference is None or not (found := fixture.judge(prepared, answers)).differs:
            return None
        if reference.sampled and found.scores:
            case = reference.sampled.case(found.scores.worst), reference.sampled.comparator(found.scores.worst)
        else:
            ran = (number for number, each in enumerate(answers.own) if not isinstance(each, PerflabError))
            first = next((number for number in ran if reference.compare(number, answers.own[number]).differs), 0)
            case = reference.cases[first], reference.comparators[first]
        return Fault(WRONG, f"Against the unoptimised model, {found.mismatch}.", found.error, case)


def _unchecked(fixture: Fixture) -> Iterator[Mapping[str, Any]]:
    """A crash may come on any sample."""
    yield fixture.feed.values
    if samples := fixture.samples:
        yield from map(samples.__getitem__, range(len(samples)))


def guilty_sets(passes: Sequence[str], test: Test) -> list[list[str]]:
    """Sets that each cause a fault, and need all of their members for it. The last to run comes first in each.

    With the first of every set off, no fault is left, unless one shows with no pass on.
    """
    left, found = list(passes), []
    while (kind := test(left)) and (members := _smallest_set(left, test, kind)):
        found.append(members)
        left.remove(members[0])
    return found


def _smallest_set(passes: list[str], test: Test, kind: str) -> list[str]:
    """The shortest run of first passes that shows the fault ends in a member. The others are before it."""
    members: list[str] = []

    def shows(count: int) -> bool:
        return test([*passes[:count], *members]) == kind

    end = len(passes)
    while end and not shows(0):
        end = bisect.bisect_left(range(1, end), True, key=shows)
        members.append(passes[end])
    return members
