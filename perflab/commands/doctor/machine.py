"""Checks on the machine: its folders, the search path, threads and noise."""

import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from perflab.core import units
from perflab.core.files import working_folder
from perflab.core.interrupts import defers_interrupts
from perflab.core.machine import CpuReading
from perflab.core.temporary import temporary_folder
from perflab.models.sources import label

Clock = Callable[[], float]
_SOURCE = "def forward(x):\n    return x + 1\n" * 20
_MOST_TRIES, _PATIENCE_S = 15, 0.3
_SLOW_RATIO, _SLOW_EXTRA_S, _SLOW_ANYWAY_S = 3, 0.002, 0.02
_CROWD = 10_000
_SLOW_LISTING_S = 0.03
_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_LISTEN_S = 0.5
_STEPS = 20_000
_NOISY_SPREAD = 0.25
_BUSY_SHARE = 0.2


class Check(NamedTuple):
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    advice: str = ""


def check_writing(folders: Mapping[str, Path], clock: Clock = time.perf_counter) -> Iterator[Check]:
    """`folders` are by description. For one that doesn't exist yet, the folder that will hold it stands in."""
    clean = _clean_seconds(clock)
    for title, wanted in folders.items():
        folder = next(filter(os.path.isdir, (wanted, *wanted.parents)), wanted)
        try:
            seconds = _module_seconds(folder, clock)
        except OSError as error:
            advice = "Frameworks put generated code here. Make it writable, or move it."
            yield Check(title, "fail", f"Can't write in {label(folder)}: {error.strerror}.", advice)
            continue
        detail = f"Writing and importing a module in {label(folder)} takes {units.seconds(seconds, 2)}"
        detail += f", against {units.seconds(clean, 2)} in a clean folder." if clean else "."
        if seconds > _SLOW_ANYWAY_S or (clean and seconds > max(clean * _SLOW_RATIO, clean + _SLOW_EXTRA_S)):
            advice = "Use a local disk that no virus scanner watches. `convert --scratch DIR` shows what that saves."
            yield Check(title, "warn", detail, advice)
        else:
            yield Check(title, "ok", detail)


def check_search_path(entries: Iterable[object], clock: Clock = time.perf_counter) -> list[Check]:
    """Whenever a folder on the path has changed, the next import lists it again."""
    paths = [Path(entry) for entry in entries if isinstance(entry, str)]
    folders = dict.fromkeys(path.absolute() for path in paths if path.is_absolute() or working_folder())
    faults, slowest, most, seen = [], 0.0, 0, 0
    for folder in folders:
        try:
            count, seconds = min((_listing(folder, clock) for _ in range(2)), key=lambda each: each[1])
        except (OSError, ValueError):
            continue
        slowest, most, seen = max(slowest, seconds), max(most, count), seen + 1
        detail = (
            f"{label(folder)} has {units.counted(count, 'entry', 'entries')}, listed in {units.seconds(seconds, 2)}."
        )
        if count >= _CROWD:
            advice = "An import lists it again after each change. Move the files, or take the folder off sys.path."
            faults.append(Check("sys.path", "warn", f"Crowded: {detail}", advice))
        elif seconds > _SLOW_LISTING_S:
            advice = "Imports search it. If it is on a network disk, take it off sys.path or put it last."
            faults.append(Check("sys.path", "warn", f"Slow: {detail}", advice))
    detail = f"Of {units.counted(seen, 'folder')}, the fullest has {most:,} entries"
    return faults or [Check("sys.path", "ok", f"{detail} and the slowest is listed in {units.seconds(slowest, 2)}.")]


def _listing(folder: Path, clock: Clock) -> tuple[int, float]:
    began = clock()
    count = len(os.listdir(folder))
    return count, clock() - began


def _clean_seconds(clock: Clock) -> float | None:
    """The best of a new folder in memory, where there is such a place, and one in the temporary folder."""
    times = []
    for place in (Path("/dev/shm"), None):
        with contextlib.suppress(OSError), temporary_folder(place) as folder:
            times.append(_module_seconds(folder, clock))
    return min(times, default=None)


@defers_interrupts
def _module_seconds(folder: Path, clock: Clock) -> float:
    times: list[float] = []
    while len(times) < _MOST_TRIES and sum(times) < _PATIENCE_S:
        began = clock()
        descriptor, file = tempfile.mkstemp(".py", "perflab_doctor_", folder)
        try:
            with open(descriptor, "w", encoding="utf-8") as stream:
                stream.write(_SOURCE)
            # As an import does, but leaving no __pycache__ behind.
            loader = SourceFileLoader("perflab_doctor", file)
            loader.path_stats(file)
            exec(loader.source_to_code(loader.get_data(file), file), {})
            times.append(clock() - began)
        finally:
            os.unlink(file)
    return statistics.median(times)


def check_threads(environment: Mapping[str, str], usable: float, visible: int) -> Check:
    """`usable` counts affinity and container quotas. `visible` is what the machine claims to have."""
    cores = max(1, int(usable))
    settings = {name: environment[name].partition(",")[0].strip() for name in _VARIABLES if environment.get(name)}
    shown = ", ".join(f"{name}={value}" for name, value in settings.items()) or "no thread limit is set"
    detail = f"{usable:g} of {units.counted(visible, 'core')} can be used; {shown}."
    counts = {name: int(value) if value.isdecimal() else 0 for name, value in settings.items()}
    if odd := [name for name, count in counts.items() if not 0 < count <= cores]:
        return Check("threads", "warn", detail, f"Threads beyond the cores wait for each other. Set {odd[0]}={cores}.")
    if visible > usable and _VARIABLES[0] not in counts:
        advice = (
            f"Libraries may start a thread for every core that they see. Set {_VARIABLES[0]}={cores}, and --threads."
        )
        return Check("threads", "warn", detail, advice)
    if cores > 1 and counts.get(_VARIABLES[0]) == 1:
        advice = f"torch and others will use one core. Importing Paddle sets this; set {_VARIABLES[0]}={cores} before."
        return Check("threads", "warn", detail, advice)
    return Check("threads", "ok", detail)


def check_noise(
    cores: int, clock: Callable[[], float] = time.perf_counter, read: Callable[[], CpuReading] = CpuReading.take
) -> Check:
    before, marks = read(), [clock()]
    while marks[-1] - marks[0] < _LISTEN_S:
        sum(range(_STEPS))
        marks.append(clock())
    foreign = read().foreign_cores(before)
    quick, slow = np.quantile(np.diff(marks), [0.1, 0.9])
    spread = float(slow / quick - 1)
    detail = f"One small job's time varies by {units.percent(spread)}; other programs use {foreign:.1f} cores."
    if spread > _NOISY_SPREAD or foreign >= _BUSY_SHARE * cores:
        advice = "Timings taken one after another can't be compared. `compare` and `run` hold, but need longer."
        return Check("machine noise", "warn", detail, advice)
    return Check("machine noise", "ok", detail)
