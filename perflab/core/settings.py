"""Whose settings are in force: perflab's code runs under the defaults, and the user's code under the user's.

They are NumPy's error state and print options, warning filters that raise, and the meaning of a module's name.
"""

import contextlib
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from perflab.core.neighbours import libraries

_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}
_NUMPY_PRINTING = {
    "edgeitems": 3,
    "threshold": 1000,
    "floatmode": "maxprec",
    "precision": 8,
    "suppress": False,
    "linewidth": 75,
    "nanstr": "nan",
    "infstr": "inf",
    "sign": "-",
    "formatter": None,
    "legacy": False,
}
_UNSHOWN = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


class _Thread(threading.local):
    """While perflab's settings are in force, `undo` brings back the user's."""

    undo: contextlib.ExitStack | None = None


_thread = _Thread()


class _WhileOurs:
    """In place of a warning filter's pattern, so that the filter leaves the user's other threads alone."""

    pattern = ""

    def match(self, text: str) -> bool:
        return _thread.undo is not None


_DEFAULT_FILTERS = [
    *(("ignore", _WhileOurs(), category, None, 0) for category in _UNSHOWN),
    ("default", _WhileOurs(), Warning, None, 0),
]


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """Every way into perflab has this around it."""
    if _thread.undo is not None:
        # A script's folder may have joined `sys.path` since the outer block began.
        with libraries:
            pass
        yield
        return
    try:
        _take_over(look=True)
        yield
    finally:
        _hand_back()


@contextlib.contextmanager
def users_settings() -> Iterator[None]:
    """For the user's code inside a command. What it changes stays changed."""
    if _thread.undo is None:
        yield
        return
    try:
        _hand_back()
        yield
    finally:
        _take_over(look=False)


def _take_over(look: bool) -> None:
    _thread.undo = undo = contextlib.ExitStack()
    undo.callback(libraries.release)
    libraries.hold(look)
    undo.enter_context(_warnings_not_raised())
    numpy: Any = sys.modules.get("numpy")
    if hasattr(numpy, "seterr") and hasattr(numpy, "set_printoptions"):
        undo.callback(numpy.seterr, **numpy.seterr(**_NUMPY_ERRORS))
        printing = numpy.get_printoptions()
        if printing.get("override_repr") or printing | _NUMPY_PRINTING != printing:
            undo.callback(numpy.set_printoptions, **printing)
            numpy.set_printoptions(**_NUMPY_PRINTING)


def _hand_back() -> None:
    undo, _thread.undo = _thread.undo, None
    if undo is not None:
        undo.close()


@contextlib.contextmanager
def _warnings_not_raised() -> Iterator[None]:
    """Python's defaults go before the first filter that raises, unless that one names perflab's own warning."""
    filters: Any = warnings.filters
    found = list(filters)
    raising = [at for at, each in enumerate(found) if each[0] == "error" and each[2].__name__ != "PerflabWarning"]
    added = _DEFAULT_FILTERS if raising else []
    if raising:
        filters[raising[0] : raising[0]] = added
    try:
        yield
    finally:
        changed = filters != found
        if threading.current_thread() is threading.main_thread():
            # Libraries add filters as they are imported.
            filters[:] = found
        else:
            for each in filter(filters.__contains__, added):
                filters.remove(each)
        if changed:
            # Makes Python forget which warnings it has shown, or they would not be raised for the user either.
            with warnings.catch_warnings():
                pass
