"""The ways to profile, each with what it is likely to get wrong."""

from collections.abc import Callable
from types import FunctionType
from typing import NamedTuple

from perflab.profiling.counter import CallCounter
from perflab.profiling.lines import LineTimer
from perflab.profiling.memory import MemoryTracker
from perflab.profiling.native import NativeSampler
from perflab.profiling.recorder import Recorder
from perflab.profiling.sampler import Sampler


class Mode(NamedTuple):
    recorder: Callable[[list[FunctionType]], Recorder]
    distortion: str


MODES = {
    "sample": Mode(
        lambda functions: Sampler(),
        "Sampling barely slows the code, but it misses what is brief, and native code counts for its Python caller.",
    ),
    "calls": Mode(
        lambda functions: CallCounter(),
        "Counting calls slows each one, so many small calls look dearer than they are. "
        "Trust the counts here, and --mode sample for the times.",
    ),
    "lines": Mode(
        LineTimer,
        "Timing lines slows all Python code, so cheap lines that run often look dearer than they are. "
        "Trust the hits here, and --mode sample for the times.",
    ),
    "memory": Mode(
        lambda functions: MemoryTracker(),
        "These are bytes asked for since the profile began, touched or not. Small Python objects come in blocks of "
        "1 MB, each credited to whoever needed a new one.",
    ),
    "native": Mode(
        lambda functions: NativeSampler(),
        "py-spy stops the process for each sample, which stretches the times, and with every core busy it under-counts "
        "computing. It sees only threads that run Python, and not an engine's pool.",
    ),
}
