"""A forked child inherits perflab's hooks, and would keep them for life. They are taken out as it starts."""

import contextlib
import os
from collections.abc import Callable, Iterator

_undoings: dict[object, Callable[[], object]] = {}


@contextlib.contextmanager
def undone_in_children(undo: Callable[[], object]) -> Iterator[None]:
    """A child that is forked during the block calls `undo`, which must not wait, or touch a file or a process."""
    key = object()
    _undoings[key] = undo
    try:
        yield
    finally:
        _undoings.pop(key, None)


def _undo_all() -> None:
    while _undoings:
        with contextlib.suppress(Exception):
            _undoings.popitem()[1]()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_undo_all)
