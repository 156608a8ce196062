"""`ops`: each variant in two workers, one with its engine's profiler on and one without, which all take turns."""

import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass, field

from perflab.core.errors import PerflabError
from perflab.core.machine import MEMORY_HEADROOM, free_memory
from perflab.engines.operators import Totals, finish_turns, prepare_turns, take_turn
from perflab.engines.server import WorkerServer
from perflab.engines.worker import Worker
from perflab.experiments.feeds.inputs import Feed
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop

_MOST_TURNS = 10


@dataclass
class Subject:
    """A variant, and what was measured of it. `times` has the seconds of each run of each turn, by whether profiled."""

    variant: Variant
    feed: Feed
    times: dict[bool, list[list[float]]] = field(default_factory=lambda: {False: [], True: []})
    totals: Totals | None = None
    failure: str = ""


def profile_operators(subjects: list[Subject], runs: int, shop: Workshop) -> bool:
    """Fill in the subjects, and say whether they all fitted in memory together."""
    for subject in subjects:
        with _failing(subject):
            shop.file(subject.variant)
    shop.shut_down()
    with contextlib.ExitStack() as stack:
        alive = [subject for subject in subjects if not subject.failure]
        waiting = [
            (each, profiled, stack.enter_context(shop.spawn(each.variant.python)))
            for each in alive
            for profiled in (False, True)
        ]
        # Workers import side by side.
        for subject, _, worker in waiting:
            worker.send(WorkerServer.start, subject.variant.engine)
        for subject, _, worker in waiting:
            with _failing(subject):
                worker.receive()
        together = True
        while waiting:
            loaded: list[tuple[Subject, bool, Worker]] = []
            peak = 0
            while waiting and (not loaded or free_memory() > MEMORY_HEADROOM * peak):
                subject, profiled, worker = entry = waiting.pop(0)
                if not subject.failure:
                    with _failing(subject):
                        peak = max(peak, _load(worker, subject, profiled, shop))
                        loaded.append(entry)
            together &= not waiting
            _take_turns(loaded, runs, shop)
            for _, _, worker in loaded:
                worker.close()
    return together


def _load(worker: Worker, subject: Subject, profiled: bool, shop: Workshop) -> int:
    variant = subject.variant
    shop.progress.show(0, f"loading {variant.name}")
    arguments = variant.engine, shop.file(variant), variant.settings, subject.feed.values
    worker.ask(prepare_turns, *arguments, shop.folder if profiled else None, subject.feed.explain(""))
    peak = worker.ask(WorkerServer.peak_memory)
    worker.suspend()
    return peak


def _take_turns(loaded: list[tuple[Subject, bool, Worker]], runs: int, shop: Workshop) -> None:
    turns, rng = min(runs, _MOST_TURNS), random.Random(0)
    for turn in range(turns):
        shop.progress.show(turn / turns, "profiling")
        for subject, profiled, worker in rng.sample(loaded, len(loaded)):
            if not subject.failure:
                with _failing(subject):
                    worker.resume()
                    subject.times[profiled].append(worker.ask(take_turn, runs // turns + (turn < runs % turns)))
                worker.suspend()
    for subject, profiled, worker in loaded:
        if profiled and not subject.failure:
            shop.progress.show(1, f"reading the profile of {subject.variant.name}")
            with _failing(subject):
                worker.resume()
                subject.totals = worker.ask(finish_turns)
            worker.suspend()


@contextlib.contextmanager
def _failing(subject: Subject) -> Iterator[None]:
    try:
        yield
    except PerflabError as error:
        subject.failure = str(error)
