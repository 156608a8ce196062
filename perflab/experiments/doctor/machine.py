"""Thread settings against the cores that are really there, and how steady the machine's pace is."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from perflab.core import units
from perflab.core.machine import CpuReading
from perflab.experiments.doctor.check import Check

_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_LISTEN_S = 0.5
_STEPS = 20_000
_NOISY_SPREAD = 0.25
_BUSY_SHARE = 0.2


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
