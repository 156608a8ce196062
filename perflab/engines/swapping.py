"""Tuned set-ups that answer in the place of an application's own models, in the user's process."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from perflab.core.errors import PerflabError, summarise
from perflab.core.result import Result
from perflab.core.settings import own_settings
from perflab.engines.hooks import Hook
from perflab.engines.protocol import Engine, Session, Settings

T = TypeVar("T")
Arrays = Mapping[str, Any]
Sizes = tuple[int, ...]

_by_result: "weakref.WeakKeyDictionary[Result, Sequence[Winner]]" = weakref.WeakKeyDictionary()


@dataclass(eq=False)
class Winner:
    """It is a `StandIn` for the model that its `hook` knows by `identity`.

    `dtypes` are those of a call's inputs, of which it is given the `taken`. With `sizes`, it takes only shapes from the
    least to the greatest. `audit` is shown the inputs, the original's outputs and its own, for as long as it is set.
    `answered` counts its calls, and `refusal` says why one last went to the original.
    """

    hook: Hook
    identity: object
    settings: Settings
    dtypes: Mapping[str, Any]
    taken: Sequence[str]
    sizes: Mapping[str, tuple[Sizes, Sizes]] = field(default_factory=dict)
    form: object = None
    audit: Callable[[Arrays, Arrays, Arrays], None] | None = None
    answered: int = 0
    refusal: str = ""

    def __post_init__(self) -> None:
        self._session: Session | None = None
        self._pid, self._lock = os.getpid(), threading.Lock()
        self._idle: list[Session] = []

    @property
    def is_loaded(self) -> bool:
        return self._session is not None

    def load(self, engine: Engine, file: Path) -> None:
        """An engine switches its telemetry off by variables, which it needs only while it starts."""
        before = dict(os.environ)
        try:
            engine.start()
            self._session = engine.load(file, self.settings)
        finally:
            for name in os.environ.keys() - before.keys():
                del os.environ[name]
            os.environ.update({name: value for name, value in before.items() if os.environ.get(name) != value})
        self._idle = [self._session]

    def run(self, inputs: Arrays) -> dict[str, Any]:
        """Threads that call at once each get a session, where the engine can share its weights."""
        assert self._session is not None
        with self._lock:
            session = self._idle.pop() if self._idle else self._session.share()
        if session is None:
            raise PerflabError("it serves one thread at a time.")
        try:
            values = session.run({name: inputs[name] for name in self.taken})
            return dict(zip(session.output_names, values, strict=True))
        finally:
            self._idle.append(session)

    def answer(
        self, inputs: Arrays, tuned: Callable[[], T], original: Callable[[], T], read: Callable[[T], Arrays]
    ) -> T:
        __tracebackhide__ = True
        if not (refusal := self._refusal(inputs)):
            try:
                value = tuned()
            except Exception as error:
                refusal = summarise(error)
        if refusal:
            self.refusal = refusal
            return original()
        self.answered += 1
        if audit := self.audit:
            audit(inputs, read(original()), read(value))
        return value

    def _refusal(self, inputs: Arrays) -> str:
        if os.getpid() != self._pid:
            return "an engine's threads don't survive a fork."
        if {name: getattr(each, "dtype", None) for name, each in inputs.items()} != self.dtypes:
            return "it was given other inputs or types than it was tuned on."
        for name, (least, greatest) in self.sizes.items():
            shape = inputs[name].shape
            if len(shape) != len(least) or not all(a <= n <= b for a, n, b in zip(least, shape, greatest, strict=True)):
                return "it was given other sizes than it was checked at."
        return ""


@contextlib.contextmanager
def swapped_in(winners: Sequence[Winner]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with own_settings():
            for hook in dict.fromkeys(each.hook for each in winners):
                stack.enter_context(hook.swap({each.identity: each for each in winners if each.hook is hook}))
        yield


def attach_winners(result: Result, winners: Sequence[Winner]) -> None:
    _by_result[result] = winners


def applied(result: Result) -> contextlib.AbstractContextManager[None]:
    if (winners := _by_result.get(result)) is not None:
        for hook in {each.hook for each in winners}:
            hook.forget_models()
        return swapped_in(winners)
    if "application" in result.meta:
        raise PerflabError(
            "The winners were loaded only in the process that tuned them, and this copy of the result lacks them. "
            'Tune the code again, or use the plain code in meta["code"].'
        )
    raise PerflabError(
        f"applied() is for a tuning of code, by %%perflab tune or perflab.tune(function), and {result.name!r} is none."
    )
