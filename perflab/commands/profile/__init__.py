import contextlib
import sys
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Annotated, Any, Self

from perflab.commands.shared.defining import Recording, code_command, keep
from perflab.commands.shared.options import Name
from perflab.commands.syntax.definition import Option, Variables
from perflab.core.errors import PerflabError, suggest
from perflab.core.forks import undone_in_children
from perflab.core.garbage import without_collections
from perflab.core.interrupts import InterruptGuard
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.core.settings import own_settings, users_settings
from perflab.core.snippet import Snippet, require_callable, title_of
from perflab.profiling.chosen import named_functions
from perflab.profiling.launch import prepare
from perflab.profiling.modes import MODES
from perflab.profiling.recorder import Recorder


class Profiler(Recording):
    """Profile a `with` block. Afterwards, even after an exception, `result` holds the profile."""

    _noun = "profile"

    def __init__(self, mode: str = "sample", *, functions: object = (), name: str | None = None) -> None:
        if not isinstance(mode, str) or mode not in MODES:
            raise PerflabError(f"No profiling mode {mode!r}. {suggest(str(mode), MODES)}")
        with users_settings():
            self._functions = named_functions(() if functions is None else functions)
        if self._functions and mode != "lines":
            raise PerflabError("--function names what --mode lines times. The other modes see every function.")
        self._mode = mode
        self._name = name and without_home(str(name))
        self._recorder: Recorder | None = None

    def __enter__(self) -> Self:
        if self._recorder:
            raise PerflabError("This Profiler is already recording.")
        recorder = MODES[self._mode].recorder(self._functions)
        with contextlib.ExitStack() as stack:
            stack.enter_context(InterruptGuard())
            with own_settings():
                recorder.start()
            stack.enter_context(undone_in_children(self._abandon))
            try:
                recorder.follow(sys._getframe(1))
            except BaseException:
                recorder.stop()
                raise
            self._recorder, self._guard, self._forked = recorder, stack.pop_all(), False
        return self

    def __exit__(self, *exception: object) -> None:
        recorder, self._recorder = self._recorder, None
        with self._guard:
            if recorder:
                result = self._finish(recorder)
                with own_settings():
                    self._result = keep(result, self._name)

    def _abandon(self) -> None:
        recorder, self._recorder, self._forked = self._recorder, None, True
        if recorder:
            recorder.abandon()

    @without_collections
    def _finish(self, recorder: Recorder) -> Result:
        recording = recorder.stop()
        with own_settings():
            from perflab.profiling.summary import summarise

        with own_settings(), usual_pandas_options():
            return summarise(recording, "block", self._mode, MODES[self._mode].distortion)

    def _adapt(self, code: CodeType, variables: dict[str, Any]) -> CodeType:
        return self._recorder.adapt(code, variables) if self._recorder else code


def _function(word: str, variables: Variables) -> object:
    """A variable or an attribute of one. Anything else is left as a name to import."""
    first, *rest = word.split(".")
    value = variables.get(first, word)
    for name in rest if first in variables else ():
        value = getattr(value, name, word)
    return value


class ProfileMeta(Meta):
    samples: int | None
    distortion: str


@code_command(
    "%%perflab profile\nembeddings = encode(sentences)",
    "%perflab profile encode(sentences)",
    "%perflab profile --mode lines --function model.forward cell 7",
    "perflab profile script.py ARGUMENT",
    "perflab profile --mode memory -m module ARGUMENT",
    recorder=Profiler,
    kind=Kind(
        ProfileMeta,
        ".view:profile_view",
        ".plot:profile_plot",
        ".plot:no_parts",
        sums={"total time": "self_s", "peak memory": "self_bytes"},
        diff=Diff(".diff:diff_profiles", ".view:profile_diff_view", ".plot:profile_diff_plot"),
        writers=".formats:WRITERS",
        readers=".formats:READERS",
        explorer=".explorer:ProfileExplorer",
    ),
)
async def profile(
    fn: Annotated[
        Callable[[], object] | Snippet,
        Option(
            "a statement; `cell` for the previous cell, `cell 7` for In[7]; in a shell, a script or -m MODULE",
            "CODE",
            "code",
        ),
    ],
    mode: Annotated[
        str,
        Option(
            "sample: light, and right about time; calls: exact counts; lines: time by line; "
            "memory: who holds the peak; native: C++ frames too",
            "MODE",
            choices=MODES.keys,
        ),
    ] = "sample",
    *,
    functions: Annotated[
        Iterable[object] | object,
        Option(
            "for lines: a function, class or module to time; by default, your own functions that the code names",
            "FUNCTION",
            flag="--function",
            read=_function,
            gather="list",
        ),
    ] = (),
    name: Name = None,
) -> Result:
    """Show where a piece of code spends its time, or its memory.

    The code runs exactly once. If it raises, the exception goes on, and `last` gives the profile so far.
    `view`, `callers`, `callees` and `diff` go on from the result.
    """
    if not isinstance(fn, Snippet):
        require_callable(fn, "What is profiled")
    run = prepare(fn)
    profiler = Profiler(mode, functions=functions, name=name or title_of(fn))
    with users_settings(), profiler:
        assert profiler._recorder is not None
        value = await run(profiler._recorder)
    if isinstance(fn, Snippet) and fn.show and value is not None:
        fn.show(value)
    return profiler.result
