"""Which steps of a loop are recorded."""

from dataclasses import dataclass
from typing import Literal

from perflab.core import checks
from perflab.core.errors import PerflabError

State = Literal["closed", "ready", "recorded"]


@dataclass(frozen=True)
class Schedule:
    """`record` is None where recording never ends."""

    skip: int = 0
    wait: int = 0
    warmup: int = 0
    record: int | None = None
    repeat: int = 0

    def state(self, step: int) -> State:
        place = self._place(step)
        if place is None or place < self.wait:
            return "closed"
        return "ready" if place < self.wait + self.warmup else "recorded"

    def ends_cycle(self, step: int) -> bool:
        return self.record is not None and self._place(step) == self.wait + self.warmup + self.record - 1

    @property
    def first_recorded(self) -> int:
        return self.skip + self.wait + self.warmup

    def _place(self, step: int) -> int | None:
        """The step's place in its cycle, if it is in one."""
        if step < self.skip:
            return None
        if self.record is None:
            return step - self.skip
        cycle, place = divmod(step - self.skip, self.wait + self.warmup + self.record)
        return place if self.repeat == 0 or cycle < self.repeat else None


def schedule(skip: int = 0, wait: int = 0, warmup: int = 0, record: int = 1, repeat: int = 0) -> Schedule:
    """Say which steps a Tracer records. Steps count from 0.

    After `skip` steps, each cycle is `wait` closed steps, `warmup` ready steps whose data is dropped, and `record`
    recorded steps. There are `repeat` cycles, or with 0 as many as fit.
    """
    return Schedule(
        checks.whole("schedule's skip", skip, least=0),
        checks.whole("schedule's wait", wait, least=0),
        checks.whole("schedule's warmup", warmup, least=0),
        checks.whole("schedule's record", record),
        checks.whole("schedule's repeat", repeat, least=0),
    )


def as_schedule(given: object) -> Schedule:
    """None records everything. A range records from its start up to its end, after one ready step if there is room."""
    if given is None or isinstance(given, Schedule):
        return given or Schedule()
    if isinstance(given, range) and given.step == 1:
        given = given.start, given.stop
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise PerflabError(f"A schedule is perflab.schedule(...) or a (start, end) range of steps, not {given!r:.60}.")
    start = checks.whole("range's start", given[0], least=0)
    end = checks.whole("range's end", given[1], least=start + 1)
    return Schedule(skip=max(0, start - 1), warmup=min(1, start), record=end - start, repeat=1)
