"""Time by line, from line_profiler. The sampler runs beside it, for the stacks that the other views need."""

import dataclasses
import gc
import inspect
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, cast

from perflab.core.errors import PerflabError, missing_extra
from perflab.core.files import naming_lost_folder
from perflab.core.notebook import plain_name
from perflab.core.paths import short_path
from perflab.profiling.chosen import functions_in, is_own, mentioned_functions, seen_by
from perflab.profiling.places import source_line
from perflab.profiling.recorder import Line, Recorder, Recording
from perflab.profiling.sampler import Sampler

# line_profiler's cost grows with the square of the number of functions that have the same bytes.
_MOST_FOLLOWED = 1000
_TOO_MANY = f"Only the nearest {_MOST_FOLLOWED:,} of your functions were timed by line. Name others with --function."


class LineTimer(Recorder):
    """line_profiler knows code by its bytes, so it times a padded copy of each function's. `stop` swaps them back."""

    def __init__(self, functions: list[FunctionType]) -> None:
        self._named, self._pid = functions, os.getpid()
        self._timer: Any = None
        self._sampler = Sampler()
        self._originals: dict[int, tuple[CodeType, CodeType]] = {}
        self._swapped: list[FunctionType] = []
        self._ends: dict[tuple[str, int, str], int] = {}
        self._caveats: list[str] = []

    def start(self) -> None:
        try:
            with naming_lost_folder("--mode lines"):
                import line_profiler
        except ImportError:
            raise missing_extra("--mode lines", "profilers") from None
        monitoring = getattr(sys, "monitoring", None)
        if sys.gettrace() is not None or (monitoring and monitoring.get_tool(monitoring.PROFILER_ID)):
            raise PerflabError(
                "--mode lines needs the hook that a debugger, a coverage tool or another profiler is using. "
                "Switch that off, or use --mode sample."
            )
        self._timer = cast(Any, line_profiler.LineProfiler())
        self._sampler.start()
        for function in self._named:
            self._time(function)
        self._timer.enable()

    def stop(self) -> Recording:
        try:
            self._timer.disable()
            recording = self._sampler.stop()
        finally:
            self._restore()
        lines = list(self._lines())
        ran = {(line.function, line.file) for line in lines}
        idle = [
            each.__name__ for each in self._named if (each.__name__, short_path(each.__code__.co_filename)) not in ran
        ]
        if idle and len(idle) == len(self._named):
            self._caveats.append(f"{', '.join(idle[:3])} never ran in this thread, so there are no lines to show.")
        return dataclasses.replace(recording, lines=lines, caveats=self._caveats)

    def abandon(self) -> None:
        self._timer.disable()
        self._sampler.abandon()
        # Looking through every object, as `_restore` does, would copy the parent's whole heap.
        for each in self._swapped:
            if id(each.__code__) in self._originals:
                each.__code__ = self._originals[id(each.__code__)][1]

    def follow(self, function: object) -> None:
        if isinstance(function, FrameType):
            return self._follow_block(function)
        for each in functions_in(function):
            self._time(each)
            self._time_mentioned(each.__code__, seen_by(each, getattr(function, "__self__", function)))

    def adapt(self, code: CodeType, variables: dict[str, Any]) -> CodeType:
        if os.getpid() != self._pid:
            return code
        self._time_mentioned(code, variables)
        return self._copy(code)

    def _follow_block(self, frame: FrameType) -> None:
        """A frame that is already running can't be given a copy, so line_profiler is told to add no padding."""
        code = frame.f_code
        if not is_own(code):
            return
        self._time_mentioned(code, {**frame.f_globals, **frame.f_locals})
        paddings = getattr(self._timer, "_all_paddings", None)
        if paddings is None:
            self._caveats.append("This version of line_profiler can't time the `with` block's own lines.")
            return
        before, paddings[code.co_code] = paddings.get(code.co_code, 1), 0
        self._register(code)
        paddings[code.co_code] = before

    def _time_mentioned(self, code: CodeType, variables: Mapping[str, Any]) -> None:
        for function in () if self._named or _TOO_MANY in self._caveats else mentioned_functions(code, variables):
            if len(self._swapped) >= _MOST_FOLLOWED and id(function.__code__) not in self._originals:
                return self._caveats.append(_TOO_MANY)
            self._time(function)

    def _time(self, function: FunctionType) -> None:
        if id(function.__code__) not in self._originals:
            self._swapped.append(function)
            function.__code__ = self._copy(function.__code__)

    def _copy(self, code: CodeType, nested: bool = False) -> CodeType:
        constants = tuple(self._copy(each, True) if isinstance(each, CodeType) else each for each in code.co_consts)
        copy = code.replace(co_consts=constants)
        # A comprehension's time, or a class body's, already stands on its line in the code around it.
        if not nested or (code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<")):
            copy = self._register(copy)
        self._originals[id(copy)] = (copy, code)
        return copy

    def _register(self, code: CodeType) -> CodeType:
        holder = FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._timer.add_function(holder)
        last = max((line or 0 for _, _, line in code.co_lines()), default=0)
        self._ends[code.co_filename, code.co_firstlineno, code.co_name] = last
        return holder.__code__

    def _restore(self) -> None:
        """Functions that were defined meanwhile got copies too, and only the collector knows them all."""
        for each in [*self._swapped, *gc.get_objects()]:
            if type(each) is FunctionType and id(each.__code__) in self._originals and each.__globals__:
                each.__code__ = self._originals[id(each.__code__)][1]

    def _lines(self) -> Iterator[Line]:
        stats = self._timer.get_stats()
        for (file, first, qualified), timings in stats.timings.items():
            name, short = plain_name(qualified.rpartition(".")[2]), short_path(file)
            ran = {line: (hits, ticks * stats.unit) for line, hits, ticks in timings if line > 0}
            if not ran:
                continue
            span = (min(ran), max(ran)) if name == "<module>" else (first, self._ends.get((file, first, name), 0))
            for line in range(span[0], max(span[1], *ran) + 1):
                yield Line(name, short, first, line, source_line(file, line), *ran.get(line, (0, 0.0)))
