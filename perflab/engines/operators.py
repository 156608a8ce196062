"""What `ops` needs from an engine, and the part of it that runs in a worker."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

from perflab.core.errors import PerflabError
from perflab.core.units import counted
from perflab.engines.protocol import Engine, Session, Settings
from perflab.graph.rows import NodeRow
from perflab.timeline.operator_calls import Call, NodeTotal, add_up
from perflab.timing.turns import synchroniser, warm_again
from perflab.workers.serving import settle

WARM_UP_RUNS = 3
KEPT = "kept"


@dataclass(frozen=True)
class Profile:
    """The calls of each whole run, in order. At an engine's cap, runs are missing, and `rest` begins the next.

    `rows` are the executed graph, with the nodes' names as in the calls, if the engine tells it.
    """

    runs: list[list[Call]]
    rest: tuple[Call, ...] = ()
    notes: tuple[str, ...] = ()
    rows: Sequence[NodeRow] = ()


class Profiled(Protocol):
    """A model loaded with its engine's profiler on, by a class in the `perflab.operators` entry point group.

    The entry point has the engine's name, and is loaded only in workers, after the engine's `start`. What it puts
    in `folder / KEPT` may be there again for the same model and settings, so that must hold nothing of the inputs.
    """

    def __init__(self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path) -> None: ...

    def run(self) -> float:
        """Run the model, and give the seconds that it took."""

    def bind(self, inputs: Mapping[str, Any]) -> None:
        """The runs that follow have these inputs. It is called only for `--samples`."""

    def finish(self) -> Profile: ...


@dataclass(frozen=True)
class Totals:
    nodes: list[NodeTotal]
    runs: int
    notes: list[str]
    rows: Sequence[NodeRow]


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


class _Plain:
    def __init__(self, session: Session, inputs: Mapping[str, Any]) -> None:
        self._session, self._wait = session, synchroniser()
        self.bind(inputs)

    def bind(self, inputs: Mapping[str, Any]) -> None:
        self._call = self._session.bind(inputs)

    def run(self) -> float:
        return timed(lambda: (self._call(), self._wait()))


class Turns:
    """Runs a model in turns, and remembers which of the runs count, and on which inputs if not on the first."""

    def __init__(self, session: Profiled | _Plain) -> None:
        self._session = session
        self.counts: list[bool] = []
        self._feeds: list[Mapping[str, Any]] = []

    def warm_up(self) -> None:
        for _ in range(WARM_UP_RUNS):
            self._once(False)

    def take(self, runs: int) -> list[float]:
        warm_again(lambda: self._once(False), self._last_s)
        return [self._once(True) for _ in range(runs)]

    def take_each(self, feeds: Sequence[Mapping[str, Any]]) -> list[float]:
        if not hasattr(self._session, "bind"):
            raise PerflabError("This engine's profiler takes only one input. Pass it with --inputs.")
        warm_again(lambda: self._once(False), self._last_s)
        self._feeds += feeds
        times = []
        for feed in feeds:
            self._session.bind(feed)
            times.append(self._once(True))
        return times

    def _once(self, counts: bool) -> float:
        self._last_s = self._session.run()
        self.counts.append(counts)
        return self._last_s


class ProfiledTurns(Turns):
    def __init__(self, session: Profiled, load: Callable[[], Profiled]) -> None:
        self._load, self._profiled = load, session
        super().__init__(session)

    def finish(self) -> Totals:
        """Runs that the engine's cap cut off are made again, in as many fresh sessions as it takes."""
        profile, wanted = self._profiled.finish(), sum(self.counts)
        runs = [calls for calls, counts in zip(profile.runs, self.counts, strict=False) if counts]
        notes, room, rows = list(profile.notes), len(profile.runs), profile.rows
        if len(runs) < wanted and room < 2:
            part = "only the first run" if room else "only the start of the first run"
            note = f"The engine's cap on events holds {part}, so that is what is shown, warm-up included."
            return Totals(add_up(profile.runs[0] if room else profile.rest), 1, [*notes, note], rows)
        if len(runs) < wanted:
            notes.append(
                f"The engine's cap on events cut off {counted(wanted - len(runs), 'run')}, "
                "which were made again in fresh sessions."
            )
        del profile
        while len(runs) < wanted:
            session = self._load()
            for number in range(min(room, 1 + wanted - len(runs))):
                if self._feeds and number:
                    session.bind(self._feeds[len(runs) + number - 1])
                session.run()
            if not (more := session.finish().runs[1:]):
                notes.append(f"Even so, only {counted(len(runs), 'run')} could be kept.")
                break
            runs += more
        return Totals(add_up(call for calls in runs for call in calls), max(1, len(runs)), notes, rows)


def prepare_turns(
    engine: Engine, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path | None, advice: str
) -> None:
    """With a `folder`, the profiler is on. `advice` follows the cause of a failed run."""
    if folder:
        load = functools.partial(profiler_of(engine).load(), model, settings, inputs, folder)
        settle(ProfiledTurns(load(), load)).warm_up()
    else:
        plain = _Plain(engine.load(model, settings), inputs)
        try:
            settle(Turns(plain)).warm_up()
        except PerflabError as error:
            raise PerflabError(f"{error}{advice}") from None
