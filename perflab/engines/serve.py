"""The main loop of a worker process: requests on standard input, replies on standard output."""

import faulthandler
import os
import pickle
import sys
import traceback
from typing import Any, BinaryIO

from perflab.core.errors import PerflabError, summarise
from perflab.core.lifetime import die_with
from perflab.core.settings import users_settings
from perflab.core.span_relay import collecting_spans


def serve(parent: int) -> None:
    die_with(parent)
    requests, replies = _take_pipes()
    faulthandler.enable()
    from perflab.engines.host import Host

    host = Host()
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
            reply = pickle.dumps(("value", value, *spans))
        except PerflabError as error:
            reply = pickle.dumps(("refused", str(error), *spans))
        except Exception as error:
            traceback.print_exc()
            reply = pickle.dumps(("failed", summarise(error), *spans))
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
