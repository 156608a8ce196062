"""Recording a trace: spans and frameworks, switched on and off step by step."""

import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from perflab.core.errors import PerflabError, summarise
from perflab.core.machine import usable_cores
from perflab.core.patching import when_imported
from perflab.core.settings import own_settings
from perflab.core.span import active_log, log_spans_to
from perflab.core.span_log import SpanLog, current_task
from perflab.core.units import counted
from perflab.timeline.capture import Capture
from perflab.timeline.frameworks import Framework, registered
from perflab.timeline.lanes import SpanLanes
from perflab.timeline.record import Step, Trace, Usage, join
from perflab.timeline.schedules import Schedule


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    limit: int
    timer_only: bool
    memory: bool
    frameworks: bool


class StepTime(NamedTuple):
    """`samples` and `samples_per_s` are None where no count was given."""

    step: int
    step_s: float
    data_s: float
    samples: float | None
    samples_per_s: float | None


class Recorder:
    """`ready` is given each cycle's trace. What is done between two steps, that call included, counts for neither."""

    def __init__(
        self, plan: Plan, ready: Callable[[Trace], object] | None, clock: Callable[[], int] = time.perf_counter_ns
    ) -> None:
        self._plan, self._ready, self._clock = plan, ready, clock
        self._log = SpanLog(plan.limit, clock)
        self._lanes = SpanLanes(current_task())
        self._thread = threading.current_thread()
        self._hooks = contextlib.ExitStack()
        self._frameworks: dict[str, Framework] = {}
        self._captures: dict[str, Capture] = {}
        self._cycles: list[Trace] = []
        self._steps: list[Step] = []
        self._notes: list[str] = []
        self._allocation_room = plan.limit
        # The first step of the recording in progress, its start, and its meter.
        self._window: tuple[int, int, UsageMeter] | None = None
        self._began = 0
        self._epoch = time.time_ns() - clock()

    @property
    def dropped(self) -> dict[str, int]:
        return dict(self._log.dropped)

    def start(self) -> None:
        if active_log() is not None:
            raise PerflabError("A trace is already recording. One runs at a time: use perflab.span inside it.")
        log_spans_to(self._log)
        try:
            self._hooks.enter_context(when_imported(list(registered()), self._adopt))
            self._begin_step()
        except BaseException:
            self._release()
            raise

    def step(self, samples: float | None) -> StepTime:
        now, number = self._clock(), len(self._steps)
        data_s = self._log.take_loading(now) / 1e9
        self._steps.append(Step(0, number, self._plan.schedule.state(number), self._began, now, data_s, samples))
        step_s = (now - self._began) / 1e9
        try:
            if self._plan.schedule.ends_cycle(number):
                with own_settings():
                    self._deliver(self._end_cycle(now))
        finally:
            self._begin_step()
        return StepTime(number, step_s, data_s, samples, samples / step_s if samples is not None and step_s else None)

    def stop(self, keep: Callable[[Trace], object]) -> None:
        """`keep` is given the whole trace, before `ready` is given a cycle that was cut short."""
        now, last = self._clock(), None
        try:
            if self._window:
                last = self._end_cycle(now, Step(0, len(self._steps), "recorded", self._began, None))
        finally:
            self._release()
        whole = join([*self._cycles, Trace(epoch=self._epoch)])
        unfinished = [step for step in whole.steps if step.end is None]
        keep(dataclasses.replace(whole, steps=self._steps + unfinished, notes=[*whole.notes, *self._last_words()]))
        self._deliver(last)

    def abandon(self) -> None:
        """In a forked child: take out the hooks. Steps are still timed, but nothing is recorded or delivered."""
        self._plan = dataclasses.replace(self._plan, timer_only=True, frameworks=False)
        self._ready, self._log.keeping = None, False
        with self._hooks:
            while self._captures:
                name, _ = self._captures.popitem()
                with self._noting(name):
                    self._frameworks[name].abandon()

    def _adopt(self, name: str) -> None:
        with self._noting(name):
            framework: Framework = registered()[name].load()()
            self._frameworks[name] = framework
            with self._noting(name, "data-loading time is"):
                self._hooks.enter_context(framework.time_loading(self._log))
        if self._began and threading.current_thread() is self._thread:
            self._start_captures()

    def _begin_step(self) -> None:
        self._start_captures()
        opening = not self._window and self._plan.schedule.state(len(self._steps)) == "recorded"
        meter = UsageMeter() if opening else None
        self._began = self._clock()
        self._log.take_loading(self._began)
        if meter:
            self._window, self._log.keeping = (len(self._steps), self._began, meter), not self._plan.timer_only

    def _start_captures(self) -> None:
        if not self._plan.frameworks or self._plan.schedule.state(len(self._steps)) == "closed":
            return
        for name in [name for name in self._frameworks if name not in self._captures]:
            with self._noting(name):
                framework = self._frameworks.pop(name)
                self._captures[name] = Capture(framework, self._log, self._plan.memory, self._clock)
                self._frameworks[name] = framework

    def _stop_captures(self) -> dict[str, Capture]:
        stopped = {}
        while self._captures:
            name, capture = self._captures.popitem()
            with self._noting(name):
                capture.stop()
                stopped[name] = capture
        return stopped

    def _end_cycle(self, now: int, unfinished: Step | None = None) -> Trace | None:
        assert self._window is not None
        (first, start, meter), self._window, self._log.keeping = self._window, None, False
        usage, captures = meter.read(), self._stop_captures()
        parts = [self._lanes.trace(self._log.take(now))]
        for name, capture in captures.items():
            with self._noting(name):
                parts.append(self._within_limit(capture.read(start, now)))
        recorded = join(parts)
        steps, events = self._steps[first:], recorded.events
        if unfinished and self._steps and not (events["start"] >= unfinished.start).any():
            # A loop's last call of step() opens a step in which nothing happens.
            if not steps:
                return None
            now, unfinished = int(events["end"].to_numpy().max(initial=steps[-1].end)), None
        pid = os.getpid()
        setting = Trace(
            processes={each: f"worker {each}" for each in parts[0].events["pid"].unique().tolist()} | {pid: "python"},
            threads={(pid, each.native_id or 0): each.name for each in threading.enumerate()},
            steps=[*steps, *filter(None, [unfinished])],
            usage=[] if self._plan.timer_only else usage,
            windows=[(start, now)],
            epoch=self._epoch,
        )
        self._cycles.append(join([setting, recorded]))
        return self._cycles[-1]

    def _within_limit(self, trace: Trace) -> Trace:
        """Spans have had their room. A framework's earliest events take what is left."""
        events, allocations, room = trace.events, trace.allocations, max(0, self._log.room)
        if len(events) > room:
            events = events.sort_values("start", kind="stable")
            self._log.dropped.update({key: int(n) for key, n in events["category"][room:].value_counts().items() if n})
        if len(allocations) > self._allocation_room:
            allocations = allocations.sort_values("time", kind="stable")
            self._log.dropped["allocation"] += len(allocations) - self._allocation_room
        kept = dataclasses.replace(trace, events=events[:room], allocations=allocations[: self._allocation_room])
        self._log.room -= len(kept.events)
        self._allocation_room -= len(kept.allocations)
        return kept

    def _deliver(self, cycle: Trace | None) -> None:
        if cycle and self._ready:
            self._ready(dataclasses.replace(cycle, notes=[*cycle.notes, *self._notes, *filter(None, [self.loss()])]))

    def _release(self) -> None:
        log_spans_to(None)
        self._log.keeping = False
        with self._hooks:
            self._stop_captures()

    def loss(self) -> str:
        """What the limit has dropped so far, as a sentence."""
        if not (dropped := self._log.dropped):
            return ""
        kinds = ", ".join(f"{count:,} {category}" for category, count in dropped.most_common(6))
        return (
            f"The limit of {counted(self._plan.limit, 'event')} was reached, and {dropped.total():,} later ones were "
            f"dropped ({kinds}{', …' * (len(dropped) > 6)}). Record fewer steps, or raise the limit."
        )

    def _last_words(self) -> Iterator[str]:
        yield from filter(None, [self.loss(), *dict.fromkeys(self._notes)])
        if names := [repr(name) for name in dict.fromkeys(self._log.never_ended())]:
            listed = ", ".join(names[:5]) + ", …" * (len(names) > 5)
            yield f"Never ended, and counted up to the end of the recording: {listed}."
        if not self._cycles:
            yield (
                f"Nothing was recorded: the schedule starts at step {self._plan.schedule.first_recorded}, and the loop "
                f"ended after {counted(len(self._steps), 'step')}. Call perflab.step() at the end of each."
            )

    @contextlib.contextmanager
    def _noting(self, name: str, lost: str = "events are") -> Iterator[None]:
        """A framework's trouble costs its events, and never the user's run."""
        try:
            with own_settings():
                yield
        except Exception as error:
            self._notes.append(f"{name}'s {lost} missing: {summarise(error).rstrip('.')}.")


class UsageMeter:
    def __init__(self) -> None:
        self._threads, self._machine = _thread_times(), _machine_times()
        self._cpu, self._wall = time.process_time(), time.perf_counter()

    def read(self) -> list[Usage]:
        """A thread that has ended counts only in the process's time."""
        cpu_s, wall_s = time.process_time() - self._cpu, time.perf_counter() - self._wall
        busy, whole = (now - before for now, before in zip(_machine_times(), self._machine, strict=True))
        pid = os.getpid()
        names = {each.native_id: each.name for each in threading.enumerate()}
        threads = [
            Usage(pid, tid, spent - self._threads.get(tid, 0.0), wall_s, 1.0, None, names.get(tid))
            for tid, spent in _thread_times().items()
        ]
        return [Usage(pid, None, cpu_s, wall_s, usable_cores(), min(1, busy / whole) if whole > 0 else None), *threads]


def _thread_times() -> dict[int, float]:
    with contextlib.suppress(psutil.Error):
        return {each.id: each.user_time + each.system_time for each in psutil.Process().threads()}
    return {}


def _machine_times() -> tuple[float, float]:
    times = psutil.cpu_times()._asdict()
    # Linux counts a guest's time as the user's as well.
    whole = sum(value for kind, value in times.items() if not kind.startswith("guest"))
    return whole - times["idle"] - times.get("iowait", 0.0), whole
