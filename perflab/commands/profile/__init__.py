import contextlib
import sys
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Annotated, Any, NotRequired, Self

from perflab.commands.shared.defining import Recording, code_command, keep, mark_ending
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
from perflab.core.snippet import Snippet, Title, headline, require_callable, title_of
from perflab.profiling.chosen import named_functions
from perflab.profiling.launch import prepare
from perflab.profiling.modes import MODES
from perflab.profiling.recorder import Recorder


class Profiler(Recording):
    """Profile a `with` block. Afterwards, even after an exception, `result` holds the profile."""

    _noun = "profile"
    _follows_models = True

    def __init__(self, mode: str = "sample", *, functions: object = (), name: str | None = None) -> None:
        if not isinstance(mode, str) or mode not in MODES:
            raise PerflabError(f"No profiling mode {mode!r}. {suggest(str(mode), MODES)}")
        with users_settings():
            self._functions = named_functions(() if functions is None else functions)
        if self._functions and mode != "lines":
            raise PerflabError("--function names what --mode lines times. The other modes see every function.")
        self._mode = mode
        self._name, self._is_named = name and without_home(str(name)), not isinstance(name, Title)
        self._recorder: Recorder | None = None

    def __enter__(self) -> Self:
        if self._recorder:
            raise PerflabError("This Profiler is already recording.")
        with contextlib.ExitStack() as stack:
            stack.enter_context(InterruptGuard())
            with own_settings():
                from perflab.engines.noticing import ModelWatch
                from perflab.profiling.children import Children

                recorder = MODES[self._mode].recorder(self._functions)
                self._children, self._watch = Children(sampling=self._mode == "sample"), ModelWatch()
                with contextlib.ExitStack() as undo:
                    undo.callback(self._watch.stop)
                    self._children.start()
                    undo.callback(self._children.stop, None)
                    # Copies of inputs would count as the code's memory.
                    if self._follows_models and self._mode != "memory":
                        self._watch.start()
                        recorder.heed_models(self._watch)
                    recorder.start()
                    stack.push(undo.pop_all())
            stack.enter_context(undone_in_children(self._abandon))
            try:
                recorder.follow(sys._getframe(1))
            except BaseException:
                recorder.stop()
                raise
            self._recorder, self._guard, self._forked = recorder, stack.pop_all(), False
            self._began = self._watch.clock()
        return self

    def __exit__(self, *exception: object) -> None:
        recorder, self._recorder = self._recorder, None
        with self._guard:
            if recorder:
                self._finish(recorder, next(iter(exception[1:]), None))

    def _abandon(self) -> None:
        recorder, self._recorder, self._forked = self._recorder, None, True
        if recorder:
            recorder.abandon()
            self._watch.stop()
            self._children.abandon()

    @without_collections
    def _finish(self, recorder: Recorder, error: object) -> None:
        ended, watch = self._watch.clock(), self._watch
        recording = recorder.stop()
        with own_settings():
            watch.stop()
            children = self._children.stop(recording.tally)
            from perflab.commands.profile.answer import dearest_statement
            from perflab.commands.profile.models import with_models
            from perflab.profiling.profile import Profile
            from perflab.profiling.summary import summarise

        with own_settings(), usual_pandas_options():
            distortion = MODES[self._mode].distortion
            result = summarise(recording, "block", self._mode, distortion, children, self._children.obstacle)
            if recording.unit == "s":
                result = with_models(result, watch, self._began, ended)
            name = self._name
            if not self._is_named and (statement := dearest_statement(Profile.of(result))):
                name = headline(statement)
            self._result = keep(mark_ending(result, error), name)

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
    models: NotRequired[dict[str, float]]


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
        headlines=".headlines:profile_headlines",
        sums={"peak memory": "self_bytes"},
        diff=Diff(".diff:diff_profiles", ".view:profile_diff_view", ".plot:profile_diff_plot"),
        recommends=".answer:profile_recommendation",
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
            "sample: light, and right about time; calls: exact counts; lines: hits by line; "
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
    """Show which of your lines takes the time, or the memory, and which model is behind it.

    The code runs exactly once. If it raises, the exception goes on, and `last` gives the profile so far.
    `view`, `callers`, `callees` and `diff` go on from the result, and any model command from its `models[0]`.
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
