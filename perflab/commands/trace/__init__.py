import contextlib
import dataclasses
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Self

from perflab.commands.shared.defining import Recording, code_command, keep, mark_ending
from perflab.commands.shared.options import Name
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, Variables
from perflab.core import checks
from perflab.core.errors import PerflabError, PerflabWarning
from perflab.core.findings import caveats
from perflab.core.forks import undone_in_children
from perflab.core.interrupts import InterruptGuard
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.result import Result
from perflab.core.settings import own_settings, users_settings
from perflab.core.snippet import Snippet, require_callable, title_of
from perflab.core.span import active_log
from perflab.profiling.launch import prepare
from perflab.timeline import schedules
from perflab.timeline.schedules import Schedule

if TYPE_CHECKING:
    from perflab.timeline.record import Trace
    from perflab.timeline.recorder import Recorder, StepTime

LIMIT = 1_000_000
_running: "list[Tracer]" = []


class Tracer(Recording):
    """Trace a `with` block: your spans, and the events of torch or Paddle where they are in use.

    `schedule` is `perflab.schedule(...)` or a `(start, end)` range of steps; with none, everything is recorded.
    `on_ready` is called with each cycle's Result. Afterwards, even after an exception, `result` holds all cycles.
    """

    _noun = "trace"

    def __init__(
        self,
        schedule: Schedule | tuple[int, int] | None = None,
        *,
        on_ready: Callable[[Result], object] | None = None,
        timer_only: bool = False,
        memory: bool = False,
        frameworks: bool = True,
        limit: int = LIMIT,
        name: str | None = None,
    ) -> None:
        with InterruptGuard(), own_settings():
            from perflab.timeline.recorder import Plan

        if on_ready is not None and not callable(on_ready):
            raise PerflabError(f"on_ready must be a function that takes a Result, not {type(on_ready).__name__}.")
        if memory and (timer_only or not frameworks):
            other = "timer_only" if timer_only else "frameworks=False"
            raise PerflabError(f"{other} records no memory. Leave out one of the two.")
        if timer_only and limit != LIMIT:
            raise PerflabError("timer_only records no events, so there are none to limit. Leave out one of the two.")
        switches = map(bool, (timer_only, memory, frameworks and not timer_only))
        self._plan = Plan(schedules.as_schedule(schedule), checks.whole("limit", limit), *switches)
        self._on_ready = on_ready
        self._name = name
        self._cycles = 0
        self._recorder: Recorder | None = None

    def step(self, samples: float | None = None) -> "StepTime":
        """End a step, in which `samples` were processed, and begin the next. Gives the ended step's times."""
        if self._recorder is None:
            raise PerflabError("step() belongs inside the Tracer's `with` block.")
        return self._recorder.step(None if samples is None else checks.positive("samples", samples, or_zero=True))

    def __enter__(self) -> Self:
        with InterruptGuard(), own_settings():
            from perflab.engines.noticing import ModelWatch
            from perflab.timeline.recorder import Recorder

        recorder = Recorder(self._plan, self._deliver if self._on_ready else None)
        with contextlib.ExitStack() as stack:
            stack.enter_context(InterruptGuard())
            with own_settings():
                recorder.start()
                self._watch = ModelWatch(active_log())
                if self._plan.frameworks:
                    self._watch.start()
            stack.callback(self._watch.stop)
            stack.enter_context(undone_in_children(self._abandon))
            self._guard = stack.pop_all()
        self._recorder, self._result, self._cycles, self._forked = recorder, None, 0, False
        _running[:] = [self]
        return self

    def __exit__(self, *exception: object) -> None:
        recorder, self._recorder = self._recorder, None
        assert recorder is not None
        if self._forked:
            return self._guard.close()
        _running.clear()

        def finish(trace: "Trace") -> None:
            result = self._summarise(trace)
            result.meta["dropped"] = recorder.dropped
            result.findings += caveats("models", *self._watch.troubles)
            self._result = keep(mark_ending(result, next(iter(exception[1:]), None)), None)

        with self._guard, own_settings():
            self._watch.stop()
            recorder.stop(finish)
            if loss := recorder.loss():
                warnings.warn_explicit(loss, PerflabWarning, "perflab", 0)

    def _abandon(self) -> None:
        self._forked = True
        _running.clear()
        if self._recorder:
            self._watch.stop()
            self._recorder.abandon()

    def _deliver(self, trace: "Trace") -> None:
        assert self._on_ready is not None
        result = self._summarise(trace)
        result.name, result.meta["cycle"] = f"{result.name}, cycle {self._cycles}", self._cycles
        self._cycles += 1
        with users_settings():
            self._on_ready(result)

    @usual_pandas_options()
    def _summarise(self, trace: "Trace") -> Result:
        from perflab.timeline.summary import summarise

        result = summarise(trace)
        result.name, result.meta["options"] = str(self._name or "block"), dataclasses.asdict(self._plan)
        return result


def step(samples: float | None = None) -> "StepTime | None":
    """`Tracer.step` for whichever trace is recording, such as a cell's. With none, it does nothing."""
    return _running[0].step(samples) if _running else None


def _schedule(word: str, variables: Variables) -> Any:
    if word in variables:
        return variables[word]
    try:
        if ":" in word:
            start, end = word.split(":")
            return int(start or 0), int(end)
        parts = [part.split("=") for part in word.split(",")]
        return schedules.schedule(**{key.strip(): int(value) for key, value in parts})
    except (TypeError, ValueError):
        raise ValueError("START:END, a variable, or the likes of skip=1,wait=1,warmup=1,record=2,repeat=1") from None


def _schedule_word(given: object) -> str | None:
    if isinstance(given, tuple | list | range):
        return f"{given.start}:{given.stop}" if isinstance(given, range) else f"{given[0]}:{given[1]}"
    if not isinstance(given, Schedule) or given.record is None:
        return None
    return ",".join(f"{key}={value}" for key, value in dataclasses.asdict(given).items() if value)


class TraceMeta(Meta):
    recorded_s: float
    recording: dict[str, Any]


@code_command(
    "%%perflab trace\nloss = train_step(batch)",
    "%%perflab trace --schedule warmup=1,record=3,repeat=1\nfor batch in loader:\n    train_step(batch)\n"
    "    perflab.step(samples=len(batch))",
    "perflab trace --schedule 10:15 train.py ARGUMENT",
    recorder=Tracer,
    kind=Kind(
        TraceMeta,
        ".view:trace_view",
        ".picture:timeline_plot",
        headlines=".headlines:trace_headlines",
        diff=Diff(".diff:diff_traces", keys=("name", "category"), figures=("total_s", "self_s", "calls")),
        writers=".formats:WRITERS",
        readers=".formats:READERS",
    ),
)
async def trace(
    fn: Annotated[
        Callable[[], object] | Snippet,
        Option("a statement; `cell` for the previous cell, `cell 7` for In[7]; in a shell, a script", "CODE", "code"),
    ],
    schedule: Annotated[
        Schedule | tuple[int, int] | None,
        Option(
            "the steps to record: START:END, or skip=1,wait=1,warmup=1,record=2,repeat=1",
            "STEPS",
            read=_schedule,
            write=_schedule_word,
        ),
    ] = None,
    *,
    on_ready: Annotated[
        Callable[[Result], object] | None,
        Option("a function that is given each cycle's result", "FUNCTION", read=readers.function),
    ] = None,
    timer_only: Annotated[
        bool, Option("time the steps, and record no events", form="switch", flag="--timer-only")
    ] = False,
    memory: Annotated[bool, Option("record the framework's allocations too", form="switch", flag="--memory")] = False,
    frameworks: Annotated[
        bool, Option("record spans alone, with no cost to operators", form="switch", flag="--no-frameworks")
    ] = True,
    limit: Annotated[int, Option("the most events to keep", "N", read=readers.whole)] = LIMIT,
    name: Name = None,
) -> Result:
    """Put spans, model phases and operators on one timeline.

    The code runs exactly once, and perflab.step() ends each of its steps. If it raises, the exception goes on,
    and `last` gives the trace so far.
    """
    if not isinstance(fn, Snippet):
        require_callable(fn, "What is traced")
    run = prepare(fn)
    tracer = Tracer(
        schedule,
        on_ready=on_ready,
        timer_only=timer_only,
        memory=memory,
        frameworks=frameworks,
        limit=limit,
        name=name or title_of(fn),
    )
    with users_settings(), tracer:
        value = await run(None)
    if isinstance(fn, Snippet) and fn.show and value is not None:
        fn.show(value)
    return tracer.result
