"""Trying one set-up of a model, to see whether and how it goes wrong."""

import math
from dataclasses import dataclass, field, replace

from perflab.core.errors import PerflabError
from perflab.engines.server import WorkerServer
from perflab.engines.worker import WorkerError
from perflab.experiments.racing.fixture import Fixture, RacePlan
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop

WRONG = "gives wrong outputs"
_REPEATS = 2


@dataclass(frozen=True)
class Fault:
    """`kind` completes a sentence that starts with "The model". `case` is the first that shows wrong outputs."""

    kind: str
    detail: str
    error: float = math.nan
    case: int = 0


@dataclass
class Trials:
    """`unrunnable` is why the model can only be loaded, if that is so. `log` has each set-up that was tried."""

    fixture: Fixture
    unrunnable: PerflabError | None = None
    log: dict[str, tuple[Variant, Fault | None]] = field(default_factory=dict)

    @staticmethod
    def prepare(plan: RacePlan, shop: Workshop) -> "Trials":
        """A fault in loading can be found even where no valid inputs can be made up."""
        try:
            return Trials(Fixture(plan, shop))
        except PerflabError as error:
            if plan.inputs is not None:
                raise
            return Trials(Fixture(replace(plan, terms=None), shop), error)

    def fault(self, variant: Variant) -> Fault | None:
        key = repr((variant.passes, variant.settings))
        if key not in self.log:
            self.fixture.shop.progress.show(1 - 0.85 ** len(self.log), f"try {len(self.log) + 1}")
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
        fixture, doing = self.fixture, "can't be rewritten"
        try:
            prepared = fixture.ready(variant)
            with fixture.shop.spawn(variant.python) as worker:
                doing = "fails to load"
                worker.ask(WorkerServer.start, variant.engine)
                worker.ask(WorkerServer.load, prepared.file, prepared.variant.settings)
                doing = "fails to run"
                cases = fixture.reference.cases if fixture.reference else ()
                outputs = [] if self.unrunnable else prepared.outputs(cases, worker)
        except PerflabError as error:
            died = isinstance(error, WorkerError) and str(error).startswith("The worker")
            return Fault("crashes or hangs" if died else doing, str(error))
        if (reference := fixture.reference) is None or not (found := fixture.judge(prepared, outputs)).differs:
            return None
        ran = (number for number, each in enumerate(outputs) if not isinstance(each, PerflabError))
        case = next((number for number in ran if reference.compare(number, outputs[number]).differs), 0)
        return Fault(WRONG, f"Against the unoptimised model, {found.mismatch}.", found.error, case)
