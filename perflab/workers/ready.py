"""Workers that are ready in milliseconds: each is forked from a server that has its imports behind it. Linux only."""

import atexit
import contextlib
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import psutil

from perflab.core.interrupts import defers_interrupts
from perflab.core.machine import allowed_cores, count_as_ours
from perflab.core.neighbours import libraries
from perflab.core.stamps import installed_packages, joint_stamp
from perflab.workers.launching import import_path, launch, workers_folder

IDLE_S = 300.0
_POLL_S = 0.2
_GONE = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class Preload(NamedTuple):
    """`call` is the `module:name` of a function that imports, and its arguments.

    Where a command needs `just_one` such worker, a server pays only from the second on.
    """

    call: tuple[str, ...]
    just_one: bool = False


class ForkServer:
    """`usable` is false if its imports failed or left a thread. A fresh worker then shows the user what is wrong."""

    def __init__(self, preload: Preload) -> None:
        self.usable, self._surroundings, self._files = False, _surroundings(), list[str]()
        self._stamp, self._lock = joint_stamp([]), threading.Lock()
        self._line, theirs = socket.socketpair()
        self._line.settimeout(None)
        self._replies = self._line.makefile("rb")
        with theirs:
            self._process = launch("forking", stdin=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with contextlib.suppress(OSError):
            self._line.sendall(pickle.dumps((preload.call, IDLE_S)))

    def wait_for_imports(self, timeout: float, while_waiting: Callable[[], None]) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._line, selectors.EVENT_READ)
            for _ in range(max(1, round(timeout / _POLL_S))):
                if selector.select(_POLL_S):
                    with contextlib.suppress(*_GONE):
                        self._files, self.usable = pickle.load(self._replies), True
                    break
                while_waiting()
        self._stamp = joint_stamp(self._files)

    def is_current(self) -> bool:
        """Whether a fresh Python would come to the same state."""
        return (self._surroundings, self._stamp) == (_surroundings(), joint_stamp(self._files))

    @defers_interrupts
    def ask(self, request: str, value: object = None, streams: tuple[int, ...] = ()) -> Any:
        """It raises ConnectionError once the server has ended, and then its workers have too."""
        with self._lock:
            try:
                socket.send_fds(self._line, [pickle.dumps((request, value))], streams)
                return pickle.load(self._replies)
            except BaseException as error:
                self.close()
                if isinstance(error, _GONE):
                    raise ConnectionError from None
                raise

    def workers(self) -> int | None:
        """How many are alive, or None if the server has ended. To ask starts its idle time anew."""
        with contextlib.suppress(ConnectionError):
            return int(self.ask("count"))
        return None

    def hang_up(self) -> None:
        self._replies.close()
        self._line.close()

    @defers_interrupts
    def close(self) -> None:
        self.hang_up()
        self._process.kill()
        self._process.wait()


class ForkedProcess:
    """As much of `subprocess.Popen` as a worker needs."""

    def __init__(self, server: ForkServer, log: IO[bytes]) -> None:
        self._server = server
        self.returncode: int | None = None
        (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        try:
            self.pid: int = server.ask("fork", workers_folder(), (their_input, their_output, log.fileno()))
        except BaseException:
            self.stdin.close()
            self.stdout.close()
            raise
        finally:
            os.close(their_input)
            os.close(their_output)

    @defers_interrupts
    def poll(self) -> int | None:
        if self.returncode is None:
            try:
                ended = self._server.ask("reap", self.pid)
            except ConnectionError:
                ended = -signal.SIGKILL, 0.0
            if ended:
                self.returncode = ended[0]
                count_as_ours(ended[1])
        return self.returncode

    def wait(self, timeout: float = float("inf")) -> int:
        end = time.monotonic() + timeout
        while (code := self.poll()) is None:
            if time.monotonic() > end:
                raise subprocess.TimeoutExpired("worker", timeout)
            time.sleep(0.001)
        return code

    def kill(self) -> None:
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


_servers: dict[Preload, ForkServer | None] = {}
# Those that are out of date, or not yet known to work. Another thread may still have workers of one.
_others: list[ForkServer] = []
_lock = threading.RLock()


def server_for(preload: Preload, timeout: float, while_waiting: Callable[[], None]) -> ForkServer | None:
    """None where the worker is to be a fresh Python."""
    if sys.platform != "linux":
        return None
    with _lock:
        if preload.just_one and preload not in _servers:
            return _servers.setdefault(preload, None)
        server = _servers.get(preload)
        if server and server.is_current() and (not server.usable or server.workers() is not None):
            return server if server.usable else None
        _others.extend([server] if server else [])
        _servers[preload] = None
        for each in [each for each in _others if not each.workers()]:
            each.close()
            _others.remove(each)
        try:
            (server := _start(preload)).wait_for_imports(timeout, while_waiting)
            _servers[preload] = _others.pop()
        finally:
            for each in [each for each in (*_others, _servers[preload]) if each and not each.usable]:
                each.close()
        return server if server.usable else None


@defers_interrupts
def _start(preload: Preload) -> ForkServer:
    _others.append(ForkServer(preload))
    return _others[-1]


def end_servers() -> None:
    """Those that have no worker."""
    with _lock:
        for server in _every_server():
            if not server.workers():
                server.close()


def server_sizes() -> list[int]:
    """The resident bytes of each that is running."""
    sizes = []
    for server in _every_server():
        with contextlib.suppress(psutil.Error):
            sizes += [psutil.Process(server._process.pid).memory_info().rss] if server._process.poll() is None else []
    return sizes


def _every_server() -> list[ForkServer]:
    return [server for server in (*_servers.values(), *_others) if server]


def _surroundings() -> object:
    """What a fresh Python would inherit, and what it would find to import."""
    import resource

    path = [os.path.abspath(entry) for entry in import_path()]
    limits = [resource.getrlimit(getattr(resource, name)) for name in dir(resource) if name.startswith("RLIMIT_")]
    process = allowed_cores(), os.getpriority(os.PRIO_PROCESS, 0), os.geteuid(), limits
    return dict(os.environ), path, libraries.shadowed, joint_stamp(installed_packages()), process


@atexit.register
def _close_all() -> None:
    for server in _every_server():
        server.close()


def _disown() -> None:
    """A child of the user's must not keep its parent's servers alive, nor talk to them."""
    global _lock
    for server in _every_server():
        with contextlib.suppress(OSError):
            os.close(server._line.detach())
    # Kept, since collecting them would warn of processes that are still running.
    _inherited.extend(_every_server())
    _servers.clear()
    _others.clear()
    _lock = threading.RLock()


_inherited: list[ForkServer] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
