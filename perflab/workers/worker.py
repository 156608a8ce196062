"""A worker process, as the user's process sees it. Whatever happens in there is an exception here."""

import contextlib
import io
import os
import pickle
import queue
import signal
import subprocess
import tempfile
import threading
import types
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import cloudpickle
import psutil

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.interrupts import defers_interrupts
from perflab.core.machine import free_memory
from perflab.core.span_relay import adopt_spans, spans_wanted
from perflab.workers import portable
from perflab.workers.capture import as_text
from perflab.workers.interpreter import Interpreter
from perflab.workers.launching import launch
from perflab.workers.ready import ForkedProcess, ForkServer
from perflab.workers.serving import call_resident

P = ParamSpec("P")
T = TypeVar("T")

_LOG_TAIL_BYTES = 4000
_LOG_BYTES = 64_000
_POLL_S = 0.2
_NOTABLE_GROWTH = 20_000_000


class WorkerError(PerflabError):
    """A call raised, crashed or hung. `log` is the end of what it printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class Worker:
    """Starting one returns at once, so several can import side by side.

    On Linux it dies with the thread that made it, so make and close it within one call. With a `python`, it runs in
    that environment, and `answer` makes the calls that it hands to `at_home`. With `variables` it is isolated: it has
    those in its environment too, and imports nothing from the working folder. With a `server`, it is forked from that.
    """

    def __init__(
        self,
        timeout: float,
        while_waiting: Callable[[], None] = lambda: None,
        python: Interpreter | None = None,
        answer: Callable[[str, tuple[object, ...]], object] | None = None,
        variables: Mapping[str, str] | None = None,
        server: ForkServer | None = None,
    ) -> None:
        self._python, self._answer = python, answer
        self.timeout = timeout
        self._while_waiting = while_waiting
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        self._process: subprocess.Popen[bytes] | ForkedProcess
        try:
            self._process = ForkedProcess(server, self._log) if server else self._launch(variables)
        except ConnectionError:
            self._process = self._launch(variables)
        self._parent = os.getpid()
        self._handle = psutil.Process(self._process.pid)
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        # Pipes can't be read with a time limit on every system; a queue can.
        self._courier = threading.Thread(target=self._carry, name="perflab worker", daemon=True)
        self._courier.start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, method: Callable[Concatenate[Any, P], T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        """Call a method, such as `WorkerServer.load`, on the worker's own object of that class."""
        return self.call(call_resident, method, *arguments, **keywords)

    def call(self, function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        self.begin(function, *arguments, **keywords)
        value: T = self.receive()
        return value

    def send(self, method: Callable[Concatenate[Any, P], object], /, *arguments: P.args, **keywords: P.kwargs) -> None:
        """As `ask`, without waiting. `receive` gives the answer."""
        self.begin(call_resident, method, *arguments, **keywords)

    def begin(self, function: Callable[P, object], /, *arguments: P.args, **keywords: P.kwargs) -> None:
        """As `call`, without waiting."""
        try:
            self._requests.put(self._pickled((function, arguments, keywords, spans_wanted())))
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise PerflabError(f"A function or an input can't be sent to the worker process: {error}.") from None

    def receive(self) -> Any:
        """The reply to the oldest unanswered request."""
        status, value, *spans = self._next_reply()
        while status == "question":
            self._reply_to(*value)
            status, value, *spans = self._next_reply()
        adopt_spans(spans)
        if status == "refused":
            raise PerflabError(value)
        if status == "failed":
            raise WorkerError(value, self._log_tail())
        if status == "gone":
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self._kill()
            raise WorkerError(_cause_of_death(self._process.wait(), self._log_tail()), self._log_tail())
        return value

    def log(self, most: int = _LOG_BYTES) -> str:
        """The end of what the worker has printed."""
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - most))
        return as_text(self._log.read())

    def suspend(self) -> None:
        """Keep the worker off the CPU: an idle engine's threads spin, and would slow its rival."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._handle.suspend()

    def resume(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._handle.resume()

    def pin(self, core: int) -> None:
        """Keep its main thread on one core, where the system can."""
        if hasattr(os, "sched_setaffinity"):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(self._process.pid, {core})

    @property
    def closed(self) -> bool:
        return self._log.closed

    @defers_interrupts
    def close(self) -> None:
        if os.getpid() != self._parent:
            return
        self._kill()
        self._requests.put(None)
        self._courier.join(2)
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _launch(self, variables: Mapping[str, str] | None) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        return launch("serving", self._python, variables, stdin=pipe, stdout=pipe, stderr=self._log)

    def _pickled(self, request: object) -> bytes:
        if self._python is None:
            return bytes(cloudpickle.dumps(request))
        _GuestPickler(stream := io.BytesIO(), self._python).dump(request)
        return stream.getvalue()

    def _reply_to(self, function: str, arguments: tuple[object, ...]) -> None:
        assert self._answer is not None
        try:
            self._requests.put(portable.dumps(("value", self._answer(function, arguments))))
        except PerflabError as error:
            self._requests.put(portable.dumps(("refused", str(error))))

    def _next_reply(self) -> tuple[Any, ...]:
        held = None
        # Short waits, because on Windows an interrupt can't end a long one.
        for _ in range(max(1, round(self.timeout / _POLL_S))):
            with contextlib.suppress(queue.Empty):
                return self._replies.get(timeout=_POLL_S)
            if not self.alive:
                return "gone", None
            earlier, held = held, self._resident_bytes()
            # In some containers the system's own remedy is to kill every process, the kernel too.
            if earlier is not None and held - earlier > max(_NOTABLE_GROWTH, free_memory()):
                self._kill()
                return "failed", f"The worker was stopped at {units.size(held)}, as memory was about to run out."
            self._while_waiting()
        self._kill()
        return ("failed", f"The worker gave no answer in {self.timeout:g} s. Raise --timeout if it needs longer.")

    def _resident_bytes(self) -> int:
        with contextlib.suppress(psutil.Error):
            return self._handle.memory_info().rss
        return 0

    def _carry(self) -> None:
        sink, source = self._process.stdin, self._process.stdout
        assert sink is not None
        assert source is not None
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError), sink, source:
            while (request := self._requests.get()) is not None:
                pickle.dump(request, sink)
                sink.flush()
                self._replies.put(pickle.load(source))
        self._replies.put(("gone", None))

    def _kill(self) -> None:
        if self.alive and os.name != "nt":
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def _log_tail(self) -> str:
        return self.log(_LOG_TAIL_BYTES)


class _GuestPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, python: Interpreter) -> None:
        super().__init__(stream, 5)
        self._python = python

    def reducer_override(self, value: Any) -> Any:
        if (reduced := portable.reduced(value)) is not NotImplemented:
            return reduced
        if isinstance(value, types.CodeType):
            self._python.require_same_bytecode("A function that is defined in a cell or a script")
        return super().reducer_override(value)


def _cause_of_death(code: int, log: str) -> str:
    if code >= 0:
        last_words = log.strip().rpartition("\n")[2]
        return f"The worker exited with status {code}" + (f": {last_words}" if last_words else ".")
    name = {each.value: each.name for each in signal.Signals}.get(-code, f"signal {-code}")
    if name == "SIGKILL":
        return "The worker was killed (SIGKILL), as happens when memory runs out."
    return f"The worker crashed with {name} ({signal.strsignal(-code)})."
