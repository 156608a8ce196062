"""The main loop of a worker process: requests on standard input, replies on standard output."""

import contextlib
import ctypes
import faulthandler
import os
import pickle
import pkgutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

from perflab.core.errors import PerflabError, summarise
from perflab.core.settings import users_settings
from perflab.core.span_relay import collecting_spans
from perflab.workers import home, portable

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1
_residents: list[Any] = []


def serve(parent: int, is_guest: bool = False) -> None:
    """A guest runs in another environment than perflab's."""
    die_with(parent)
    requests, replies = _take_pipes()
    faulthandler.enable()

    def relay(function: str, arguments: tuple[object, ...]) -> Any:
        replies.write(dumps(("question", (function, arguments))))
        replies.flush()
        status, value = pickle.loads(pickle.load(requests))
        if status == "refused":
            raise PerflabError(value)
        return value

    dumps: Callable[[object], bytes] = portable.dumps if is_guest else pickle.dumps
    if is_guest:
        home.relay_by(relay)
    while True:
        try:
            request = pickle.load(requests)
        except EOFError:
            os._exit(0)
        spans: list[Any] = []
        try:
            # Pickled twice, so that a request that can't be unpickled here leaves the stream in step.
            function, arguments, keywords, traced = _unpickled(request)
            with collecting_spans(traced) as spans:
                value = function(*arguments, **keywords)
            reply = dumps(("value", value, *spans))
        except PerflabError as error:
            reply = dumps(("refused", str(error), *spans))
        except Exception as error:
            traceback.print_exc()
            reply = dumps(("failed", summarise(error), *spans))
        sys.stdout.flush()
        replies.write(reply)
        replies.flush()


def settle(value: T) -> T:
    """Keep an object in this worker, in place of any other of its class, for `Worker.ask` to call its methods."""
    _residents[:] = [value, *(each for each in _residents if type(each) is not type(value))]
    return value


def resident(kind: type[T]) -> T:
    """The object of this class that settled here last. If none has, one is made."""
    found = [each for each in _residents if isinstance(each, kind)]
    return found[0] if found else settle(kind())


def call_resident(method: Callable[..., T], /, *arguments: object, **keywords: object) -> T:
    kind = pkgutil.resolve_name(f"{method.__module__}:{method.__qualname__.rpartition('.')[0]}")
    value: T = getattr(resident(kind), method.__name__)(*arguments, **keywords)
    return value


def limit_memory(most_bytes: int) -> None:
    """Where the system can. A crash then leaves no core file either."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, resource.getrlimit(resource.RLIMIT_DATA)[1]))


def _unpickled(request: bytes) -> Any:
    try:
        return pickle.loads(request)
    except (ImportError, AttributeError):
        # The user's function may come from a file that has a library's name, or import one.
        with users_settings():
            return pickle.loads(request)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes out of reach of engines that print, whose output goes to the log."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def die_with(parent: int) -> None:
    """A suspended or hung process never sees its pipe close, so Linux is asked to kill it with its parent.

    It also offers itself as the first to be killed when memory runs out, which spares the kernel.
    """
    if sys.platform == "linux":
        on_parents_death(signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb") as file:
            file.write(b"1000")
    else:
        threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def on_parents_death(number: int) -> None:
    """The signal to get then, or 0 for none."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def _exit_after(parent: int) -> None:
    # A worker in another environment may lack psutil, and then ends when its pipe closes.
    with contextlib.suppress(ImportError):
        import psutil

        psutil.Process(parent).wait()
        os._exit(1)
