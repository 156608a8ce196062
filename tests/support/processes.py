"""The processes that perflab has started."""

import psutil

from perflab.workers import ready


def servers():
    """The fork servers that are running."""
    pids = {server._process.pid for server in ready._every_server()}
    return {each for each in psutil.Process().children() if each.pid in pids and not has_ended(each)}


def workers_alive():
    """Every process below this one, but the fork servers."""
    pids = {server._process.pid for server in ready._every_server()}
    return {each for each in psutil.Process().children(recursive=True) if each.pid not in pids}


def has_ended(process):
    """Until it is reaped, a dead process stays listed as a zombie."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
