"""Waiting for another process to get somewhere."""

import time

from perflab.commands.sweep.sweeping import Journal
from perflab.store.entries import Query

_PATIENCE_S = 300


def wait_until(condition):
    """The condition's first true value."""
    end = time.monotonic() + _PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < end, "It never happened."
        time.sleep(0.05)
    return value


def unfinished():
    """The saved points of sweeps that have not ended, oldest first."""
    return Journal().database.newest(Query())[::-1]
