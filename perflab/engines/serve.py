"""The main loop of a worker process: requests on standard input, replies on standard output."""

import faulthandler
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from typing import Any, BinaryIO

from perflab.core.errors import PerflabError, summarise
from perflab.core.lifetime import die_with
from perflab.core.settings import users_settings
from perflab.core.span_relay import collecting_spans
from perflab.engines import home, portable


def serve(parent: int, is_guest: bool = False) -> None:
    """A guest runs in another environment than perflab's."""
    die_with(parent)
    requests, replies = _take_pipes()
    faulthandler.enable()
    from perflab.engines.server import WorkerServer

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
    host = WorkerServer()
    while True:
        try:
            request = pickle.load(requests)
        except EOFError:
            os._exit(0)
        spans: list[Any] = []
        try:
            # Pickled twice, so that a request that can't be unpickled here leaves the stream in step.
            method, arguments, keywords, traced = _unpickled(request)
            with collecting_spans(traced) as spans:
                value = method(host, *arguments, **keywords)
            reply = dumps(("value", value, *spans))
        except PerflabError as error:
            reply = dumps(("refused", str(error), *spans))
        except Exception as error:
            traceback.print_exc()
            reply = dumps(("failed", summarise(error), *spans))
        sys.stdout.flush()
        replies.write(reply)
        replies.flush()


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
