"""Each variant in two workers, one with its engine's profiler on and one without, which all take turns."""

import contextlib
import math
import random
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median

import pandas as pd

from perflab.commands.ops.tables import operator_tables, timed_graph
from perflab.core.errors import PerflabError
from perflab.core.findings import caveats, faults
from perflab.core.machine import MEMORY_HEADROOM, free_memory
from perflab.core.progress import Progress
from perflab.core.result import Result
from perflab.engines.operators import KEPT, ProfiledTurns, Totals, Turns, prepare_turns, profiler_of
from perflab.engines.server import WorkerServer
from perflab.models.sources import label, short_label
from perflab.models.variants import Variant
from perflab.runner.context import Context
from perflab.runner.fixture import prepare_fixture
from perflab.runner.plan import RacePlan
from perflab.workers.worker import Worker
from perflab.workloads.inputs.feed import Feed, feed_findings
from perflab.workloads.inputs.shapes import show_shape
from perflab.workloads.samples.mix import Samples

_MUCH_OVERHEAD = 1.25
_COLUMNS = ["variant", "engine", "runs", "unprofiled_s", "profiled_s", "overhead", "operators_s", "outside_s", "error"]
_MOST_TURNS = 5
# A larger model is held by one worker at a time. Its calls are long, so the profiler's overhead matters little.
_LARGE_BYTES, _WORKER_BYTES = 10**9, 5 * 10**8


@dataclass
class Subject:
    """A variant, and what was measured of it. `times` has the seconds of each run of each turn, by whether profiled."""

    variant: Variant
    feed: Feed
    times: dict[bool, list[list[float]]] = field(default_factory=lambda: {False: [], True: []})
    folder: Path = field(default_factory=Path)
    totals: Totals | None = None
    failure: str = ""


def operator_result(plan: RacePlan, runs: int, context: Context) -> Result:
    variants = plan.variants
    for variant in variants:
        profiler_of(variant.engine)
    # Staged and fed as for a race whose outputs go unchecked.
    fixture = prepare_fixture(plan, context)
    model, mix = plan.model, fixture.samples if fixture.plan.load.mix else None
    members = {variant.name: fixture.enter(variant) for variant in variants}
    return subjects_result(model, [Subject(each.variant, each.feed) for each in members.values()], runs, context, mix)


def subjects_result(model: object, subjects: list[Subject], runs: int, context: Context, mix: Samples | None) -> Result:
    together = _profile_operators(subjects, runs, context, mix)
    profiles = {each.variant.name: (each.totals.nodes, each.totals.runs) for each in subjects if each.totals}
    if not profiles:
        raise PerflabError(subjects[0].failure)
    tables = operator_tables(profiles)
    tables["variants"] = pd.DataFrame(map(_figures, subjects), columns=_COLUMNS)
    given = [(name, value) for each in subjects for name, value in each.feed.values.items()]
    rows = [
        (
            name,
            mix.shown_shape(name) if mix else show_shape(getattr(value, "shape", None)),
            str(getattr(value, "dtype", "")),
        )
        for name, value in given
    ]
    tables["inputs"] = pd.DataFrame(list(dict.fromkeys(rows)), columns=["input", "shape", "dtype"])
    tables["graph"] = pd.concat(
        [timed_graph(each.variant.name, each.totals) for each in subjects if each.totals], ignore_index=True
    )
    meta = {
        "model": label(model),
        "versions": context.pool.versions,
        "options": {"runs": runs, "samples": len(mix or ())},
        "variants": {
            each.name: {"model": label(each.model), **each.describe()} for each in (one.variant for one in subjects)
        },
    }
    return Result(
        "ops", short_label(model), tables, meta, [*_findings(subjects, tables, together), *context.cache.staging.notes]
    )


def _figures(subject: Subject) -> tuple[object, ...]:
    """The overhead is the median over the turns, each of which ran both ways at nearly the same time."""
    head = subject.variant.name, subject.variant.engine.name
    if subject.totals is None:
        return *head, 0, *[math.nan] * 5, subject.failure
    plain, profiled = ([each for turn in subject.times[way] for each in turn] for way in (False, True))
    overhead = median(median(on) / median(off) for off, on in zip(*subject.times.values(), strict=True))
    inside = sum(each.total_s for each in subject.totals.nodes) / subject.totals.runs
    return (
        *head,
        subject.totals.runs,
        median(plain),
        median(profiled),
        overhead,
        inside,
        max(0, mean(profiled) - inside),
        "",
    )


def _findings(subjects: list[Subject], tables: dict[str, pd.DataFrame], together: bool) -> Iterator[str]:
    for each in subjects:
        if each.failure:
            yield from faults("failed", f"{each.variant.name!r} failed: {each.failure}")
    yield from dict.fromkeys(note for each in subjects if each.totals for note in each.totals.notes)
    if tables["variants"]["overhead"].max() > _MUCH_OVERHEAD:
        yield "The profiler adds much the same time to every node, so small ones look dearer than they are."
    if not together:
        yield "To spare memory, each was measured on its own, with and without the profiler, so drift weighs more."
    if len(subjects) > 1:
        yield from caveats("undecided", "Outputs were not checked, and these times have no interval. `run` gives both.")
    yield from feed_findings([each.feed for each in subjects])


def _profile_operators(subjects: list[Subject], runs: int, context: Context, mix: Samples | None) -> bool:
    """Fill in the subjects, and say whether they were all loaded together."""
    sizes, memos = [0], {}
    for subject in subjects:
        with _failing(subject):
            variant, file = subject.variant, context.cache.file(subject.variant)
            sizes.append(context.cache.file_bytes(file))
            memo = context.cache.memo(file, variant.engine, variant.python).of("graph", variant.settings, KEPT)
            subject.folder = Path(tempfile.mkdtemp(dir=context.folder))
            if kept := memo.get():
                shutil.copytree(kept.folder, subject.folder / KEPT)
            else:
                memos[subject.folder / KEPT] = memo
    context.pool.shut_down()
    waiting = [(each, profiled) for each in subjects if not each.failure for profiled in (False, True)]
    groups, is_large = 0, max(sizes) > _LARGE_BYTES
    side_by_side = not is_large and free_memory() > MEMORY_HEADROOM * len(waiting) * (_WORKER_BYTES + 3 * max(sizes))
    while waiting:
        with contextlib.ExitStack() as stack:
            loaded: list[tuple[Subject, bool, Worker]] = []
            peak, groups = 0, groups + 1
            while waiting and (not loaded or (not is_large and free_memory() > MEMORY_HEADROOM * peak)):
                count = len(waiting) if side_by_side else 1
                batch, waiting = [each for each in waiting[:count] if not each[0].failure], waiting[count:]
                started = [(*each, stack.enter_context(_begin_loading(*each, context))) for each in batch]
                for subject, profiled, worker in started:
                    with _failing(subject):
                        peak = max(peak, _finish_loading(worker))
                        loaded.append((subject, profiled, worker))
                    worker.suspend()
            _take_turns(loaded, runs, context.progress, mix)
    for folder, memo in memos.items():
        if folder.is_dir():
            memo.put(None, folder)
    return groups <= 1


def _begin_loading(subject: Subject, profiled: bool, context: Context) -> Worker:
    variant = subject.variant
    context.progress.show(0, f"loading {variant.name}")
    worker = context.pool.fresh(variant.engine, variant.python)
    worker.send(WorkerServer.start, variant.engine)
    arguments = variant.engine, context.cache.file(variant), variant.settings, subject.feed.values
    worker.begin(prepare_turns, *arguments, subject.folder if profiled else None, subject.feed.explain(""))
    return worker


def _finish_loading(worker: Worker) -> int:
    """It gives the worker's peak memory."""
    for _ in ("start", "load"):
        worker.receive()
    return worker.ask(WorkerServer.peak_memory)


def _take_turns(loaded: list[tuple[Subject, bool, Worker]], runs: int, progress: Progress, mix: Samples | None) -> None:
    turns, rng = min(runs, _MOST_TURNS), random.Random(0)
    numbers = mix.spread(runs) if mix else []
    for turn in range(turns):
        progress.show(turn / turns, "profiling")
        given = [mix[number] for number in numbers[turn::turns]] if mix else []
        for subject, profiled, worker in rng.sample(loaded, len(loaded)):
            if not subject.failure:
                with _failing(subject):
                    worker.resume()
                    # The unprofiled runs give only one median, for which half as many will do.
                    count = math.ceil((runs // turns + (turn < runs % turns)) / (1 if profiled else 2))
                    feeds = [{name: each[name] for name in subject.feed.values} for each in given]
                    subject.times[profiled].append(
                        worker.ask(Turns.take_each, feeds) if feeds else worker.ask(Turns.take, count)
                    )
                worker.suspend()
    for subject, profiled, worker in loaded:
        if profiled and not subject.failure:
            progress.show(1, f"reading the profile of {subject.variant.name}")
            with _failing(subject):
                worker.resume()
                subject.totals = worker.ask(ProfiledTurns.finish)
            worker.suspend()


@contextlib.contextmanager
def _failing(subject: Subject) -> Iterator[None]:
    try:
        yield
    except PerflabError as error:
        subject.failure = subject.failure or str(error)
