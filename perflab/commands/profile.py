from collections.abc import Callable
from typing import Annotated, Self

from perflab.commands.definition import Option, code_command
from perflab.commands.keeping import keep
from perflab.commands.options import Name
from perflab.core.errors import PerflabError, suggest
from perflab.core.result import Result
from perflab.core.snippet import Snippet, require_callable, title_of
from perflab.profiling.counter import CallCounter
from perflab.profiling.launch import prepare
from perflab.profiling.record import Recorder
from perflab.profiling.sampler import Sampler

_MODES: dict[str, Callable[[], Recorder]] = {"sample": Sampler, "calls": CallCounter}


class Profiler:
    """Profile a `with` block. Afterwards, even after an exception, `result` holds the profile."""

    def __init__(self, mode: str = "sample", *, name: str | None = None) -> None:
        if mode not in _MODES:
            raise PerflabError(f"No profiling mode {mode!r}. {suggest(str(mode), _MODES)}")
        self._mode = mode
        self._name = name
        self._recorder: Recorder | None = None
        self._result: Result | None = None

    @property
    def result(self) -> Result:
        if self._result is None:
            raise PerflabError("The profile is ready once its `with` block has ended.")
        return self._result

    def __enter__(self) -> Self:
        if self._recorder:
            raise PerflabError("This Profiler is already recording.")
        recorder = _MODES[self._mode]()
        recorder.start()
        self._recorder = recorder
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._recorder is not None
        recording = self._recorder.stop()
        self._recorder = None
        from perflab.profiling.summary import summarise

        self._result = keep(summarise(recording, "block", self._mode), self._name)


@code_command(
    "%%perflab profile\nembeddings = encode(sentences)",
    "%perflab profile encode(sentences)",
    "%perflab profile cell 7",
    "perflab profile script.py ARGUMENT",
    recorder=Profiler,
)
async def profile(
    fn: Annotated[
        Callable[[], object] | Snippet,
        Option("a statement; `cell` for the previous cell, `cell 7` for In[7]; in a shell, a script", "CODE", "code"),
    ],
    mode: Annotated[
        str,
        Option("sample: light, and right about time; calls: slow, and exact about counts", "MODE", choices=_MODES.keys),
    ] = "sample",
    *,
    name: Name = None,
) -> Result:
    """Show where a piece of code spends its time.

    The code runs exactly once. If it raises, the exception goes on, and `last` gives the profile so far.
    """
    if not isinstance(fn, Snippet):
        require_callable(fn, "What is profiled")
    run = prepare(fn)
    with Profiler(mode, name=name or title_of(fn)) as profiler:
        value = await run()
    if isinstance(fn, Snippet) and fn.show and value is not None:
        fn.show(value)
    return profiler.result
