"""The main loop of a fork server: it imports once, and then forks a worker for each request. It never sees a model."""

import gc
import importlib
import os
import pickle
import pkgutil
import random
import signal
import socket
import time
from typing import Any, NoReturn

from perflab.core.stamps import loaded_code
from perflab.workers import serving

MESSAGE_BYTES = 1 << 16
_WATCH_S = 10.0
_padding: list[bytes] = []


def serve(parent: int) -> None:
    """Standard input is one end of a pair of sockets. The first message says what to import, and how long to idle."""
    # Only while it imports: this ties it to the thread that started it, which it is to outlive.
    serving.die_with(parent)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line = socket.socket(fileno=0)
    (function, *arguments), idle_s = pickle.loads(line.recv(MESSAGE_BYTES))
    pkgutil.resolve_name(function)(*arguments)
    gc.freeze()
    # OpenBLAS ends its threads at a fork. Any other thread may hold a lock, or belong to a device's driver.
    os.waitpid(os.fork() or os._exit(0), 0)
    if not _is_alone():
        os._exit(1)
    os.chdir("/")
    serving.on_parents_death(0)
    line.sendall(pickle.dumps(loaded_code()))
    line.settimeout(min(idle_s, _WATCH_S))
    workers, idled_s = set[int](), 0.0
    while os.getppid() == parent and (workers or idled_s < idle_s):
        try:
            message, streams, _, _ = socket.recv_fds(line, MESSAGE_BYTES, 3)
        except TimeoutError:
            idled_s += min(idle_s, _WATCH_S)
            continue
        if not message:
            break
        idled_s = 0.0
        request, value = pickle.loads(message)
        line.sendall(pickle.dumps(_answer(request, value, streams, workers)))
    os._exit(0)


def _is_alone() -> bool:
    """A thread that has ended stays listed for a moment."""
    for _ in range(50):
        if len(os.listdir("/proc/self/task")) == 1:
            return True
        time.sleep(0.01)
    return False


def _answer(request: str, value: Any, streams: list[int], workers: set[int]) -> object:
    """A worker is reaped only on request, so its id can't go to another process while the user's still signals it."""
    if request == "fork":
        server = os.getpid()
        pid = os.fork() or _become_worker(server, value, streams)
        os.setpgid(pid, pid)
        workers.add(pid)
        for stream in streams:
            os.close(stream)
        return pid
    if request == "reap":
        ended, status, usage = os.wait4(value, os.WNOHANG)
        workers.discard(ended)
        return (os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime) if ended else None
    return len(workers)


def _become_worker(server: int, folder: str, streams: list[int]) -> NoReturn:
    try:
        for target, stream in enumerate(streams):
            os.dup2(stream, target)
            os.close(stream)
        os.chdir(folder)
        importlib.invalidate_caches()
        # Forks share their addresses. Without this, the luck of one layout would recur in every process run.
        _padding.extend(bytes(random.randrange(600, 1 << bits)) for bits in (11, 13, 16, 22))
        serving.serve(server)
    finally:
        os._exit(1)
