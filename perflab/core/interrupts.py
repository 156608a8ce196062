"""Holding back an interrupt for the moment in which it would do lasting harm.

An interrupted import leaves NumPy or pandas broken until the kernel restarts, and an interrupted clean-up leaves a
process or a file behind. The handler tells such moments by the stack, so code pays nothing and no profile shows it.
The user's own code is never shielded, and a second interrupt always goes through.
"""

import _thread
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, Literal, Self, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_RETRY_S = 0.02
# A block may wait for a lock or a server as it begins, and save much as it ends.
_LONGEST_HOLD_S = 1.0
_SETTING_UP_OR_PUTTING_BACK = ("__enter__", "__exit__")
# Broken off, it can keep a lock or take its thread for dead, and then the kernel's output stops or is garbled.
_KERNEL_OUTPUT = "ipykernel.iostream"
# A template's frame has a file, but no module.
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_marked: set[CodeType] = set()


def defers_interrupts(function: F) -> F:
    """Treat a function as `__enter__` and `__exit__` are treated."""
    _marked.add(function.__code__)
    return function


class InterruptGuard:
    """Inside another guard, or off the main thread, it does nothing."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._previous: Any = None
        self._held_since: float | None = None
        self._retrying = self._over = self._restored = self._owed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        handler = signal.getsignal(signal.SIGINT)
        guarded = isinstance(handler, InterruptGuard) and not handler._over
        if callable(handler) and not guarded and threading.current_thread() is threading.main_thread():
            self._previous, self._previous_hook = handler, sys.unraisablehook
            self._entered_at = id(sys._getframe(1))
            sys.unraisablehook = self._rescue
            signal.signal(signal.SIGINT, self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._lock:
            self._over = True
        if isinstance(error, KeyboardInterrupt):
            _shorten(error)
        # What the user's code has set meanwhile stays.
        if sys.unraisablehook == self._rescue:
            sys.unraisablehook = self._previous_hook
        handler: object = signal.getsignal(signal.SIGINT)
        if handler is self and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self._previous)
        self._restored = True
        # NumPy drops any exception from some of its calls back into Python, and other libraries change its type.
        if self._held_since is not None or (self._owed and not isinstance(error, KeyboardInterrupt)):
            self._pass_on(sys._getframe())

    def __call__(self, number: int, frame: FrameType | None) -> None:
        retried, self._retrying = self._retrying, False
        if retried and self._held_since is None:
            return None
        now = self._clock()
        since = now if self._held_since is None else self._held_since
        insisted = self._held_since is not None and not retried
        if self._over and not self._restored:
            self._held_since = since
            return None
        if self._over or insisted or now - since >= _patience(frame):
            return self._pass_on(frame)
        return self._hold(since)

    def _rescue(self, lost: Any) -> None:
        """Python drops an exception that is raised in a finaliser or a weak reference's callback."""
        if lost.exc_type is KeyboardInterrupt and not self._over:
            self._hold(self._clock())
        else:
            self._previous_hook(lost)

    def _hold(self, since: float) -> None:
        self._held_since = since
        # Not `threading`, whose locks the interrupted code may hold.
        _thread.start_new_thread(self._retry, ())

    def _pass_on(self, frame: FrameType | None) -> None:
        self._held_since = None
        try:
            self._previous(signal.SIGINT, frame)
        except KeyboardInterrupt:
            # Only the user's code may catch it for good.
            while frame and id(frame) != self._entered_at and _owner(frame) != "user":
                frame = frame.f_back
            self._owed = frame is not None and _owner(frame) != "user"
            raise

    def _retry(self) -> None:
        time.sleep(_RETRY_S)
        with self._lock:
            if self._held_since is None or self._over:
                return
            self._retrying = True
            if sys.platform == "win32":
                _thread.interrupt_main()
            else:
                # A real signal also ends a wait.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _unguard() -> None:
    guard: object = signal.getsignal(signal.SIGINT)
    if isinstance(guard, InterruptGuard):
        guard._lock, guard._held_since, guard._owed = threading.Lock(), None, False
        guard.__exit__(None, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unguard)


def _patience(frame: FrameType | None) -> float:
    """For how long an interrupt may wait, going by what perflab itself has begun since the user's code last ran."""
    patience = pending = 0.0
    while frame and (owner := _owner(frame)) != "user":
        if frame.f_code.co_name == "_find_and_load":
            pending = math.inf
        elif _must_end(frame):
            pending = max(pending, _LONGEST_HOLD_S)
        patience = pending if owner == "perflab" else patience
        frame = frame.f_back
    return patience


def _must_end(frame: FrameType) -> bool:
    code, module = frame.f_code, frame.f_globals.get("__name__")
    return code.co_name in _SETTING_UP_OR_PUTTING_BACK or code in _marked or module == _KERNEL_OUTPUT


def _shorten(error: KeyboardInterrupt) -> None:
    """IPython takes a second or two to colour the libraries' source. Only where the user's code stood is of use."""
    entries = [error.__traceback__] if error.__traceback__ else []
    while entries and entries[-1].tb_next:
        entries.append(entries[-1].tb_next)
    if any(_owner(each.tb_frame) == "user" for each in entries):
        entries = [each for each in entries if each.tb_frame.f_globals is not globals()]
        entries[-1].tb_next = None
    else:
        error.__traceback__ = error.__context__ = None


def _owner(frame: FrameType) -> Literal["perflab", "library", "user"]:
    package, file = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_filename
    if package.partition("_")[0] == "perflab" or file.startswith(_OUR_FOLDER):
        return "perflab"
    # Libraries make code from strings, as dataclasses do. Only a file or a cell is the user's.
    made = file.startswith("<") and package != "__main__"
    return "library" if made or package in sys.stdlib_module_names or "-packages" in file else "user"
