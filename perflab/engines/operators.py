"""What `ops` needs from an engine, and the part of it that runs in a worker."""

import functools
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

from perflab.core.errors import PerflabError
from perflab.core.units import counted
from perflab.engines.protocol import Engine, Settings
from perflab.timeline.operator_calls import Call, NodeTotal, add_up
from perflab.timing.turns import synchroniser, warm_again
from perflab.workers.serving import settle

WARM_UP_RUNS = 3
KEPT = "kept"


@dataclass(frozen=True)
class Profile:
    """The calls of each whole run, in order. At an engine's cap, runs are missing, and `rest` begins the next."""

    runs: list[list[Call]]
    rest: tuple[Call, ...] = ()
    notes: tuple[str, ...] = ()


class Profiled(Protocol):
    """A model loaded with its engine's profiler on, by a class in the `perflab.operators` entry point group.

    The entry point has the engine's name, and is loaded only in workers, after the engine's `start`. What it puts
    in `folder / KEPT` may be there again for the same model and settings, so that must hold nothing of the inputs.
    """

    def __init__(self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path) -> None: ...

    def run(self) -> float:
        """Run the model, and give the seconds that it took."""

    def finish(self) -> Profile: ...


@dataclass(frozen=True)
class Totals:
    nodes: list[NodeTotal]
    runs: int
    notes: list[str]


def profiler_of(engine: Engine) -> metadata.EntryPoint:
    if (point := _entry_points().get(engine.name)) is None:
        raise PerflabError(
            f"The engine {engine.name!r} has no operator profiler. These do: {', '.join(_entry_points())}."
        )
    return point


@functools.cache
def _entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group="perflab.operators")}


def timed(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


class Turns:
    """Runs a model in turns, and remembers which of the runs count."""

    def __init__(self, run: Callable[[], float]) -> None:
        self._run = run
        self.counts: list[bool] = []

    def warm_up(self) -> None:
        for _ in range(WARM_UP_RUNS):
            self._once(False)

    def take(self, runs: int) -> list[float]:
        warm_again(lambda: self._once(False), self._last_s)
        return [self._once(True) for _ in range(runs)]

    def _once(self, counts: bool) -> float:
        self._last_s = self._run()
        self.counts.append(counts)
        return self._last_s


class ProfiledTurns(Turns):
    def __init__(self, session: Profiled, load: Callable[[], Profiled]) -> None:
        self._load, self._session = load, session
        super().__init__(self._session.run)

    def finish(self) -> Totals:
        """Runs that the engine's cap cut off are made again, in as many fresh sessions as it takes."""
        profile, wanted = self._session.finish(), sum(self.counts)
        runs = [calls for calls, counts in zip(profile.runs, self.counts, strict=False) if counts]
        notes, room = list(profile.notes), len(profile.runs)
        if len(runs) < wanted and room < 2:
            part = "only the first run" if room else "only the start of the first run"
            note = f"The engine's cap on events holds {part}, so that is what is shown, warm-up included."
            return Totals(add_up(profile.runs[0] if room else profile.rest), 1, [*notes, note])
        if len(runs) < wanted:
            notes.append(
                f"The engine's cap on events cut off {counted(wanted - len(runs), 'run')}, "
                "which were made again in fresh sessions."
            )
        del profile
        while len(runs) < wanted:
            session = self._load()
            for _ in range(min(room, 1 + wanted - len(runs))):
                session.run()
            if not (more := session.finish().runs[1:]):
                notes.append(f"Even so, only {counted(len(runs), 'run')} could be kept.")
                break
            runs += more
        return Totals(add_up(call for calls in runs for call in calls), max(1, len(runs)), notes)


def prepare_turns(
    engine: Engine, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path | None, advice: str
) -> None:
    """With a `folder`, the profiler is on. `advice` follows the cause of a failed run."""
    if folder:
        load = functools.partial(profiler_of(engine).load(), model, settings, inputs, folder)
        settle(ProfiledTurns(load(), load)).warm_up()
    else:
        call, wait = engine.load(model, settings).bind(inputs), synchroniser()
        try:
            settle(Turns(lambda: timed(lambda: (call(), wait())))).warm_up()
        except PerflabError as error:
            raise PerflabError(f"{error}{advice}") from None
