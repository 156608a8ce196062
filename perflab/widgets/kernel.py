"""What views ask of ipykernel beyond widgets: to hear of an interrupt, and of a click while a cell is busy."""

import asyncio
import signal
import threading
from collections.abc import Callable
from typing import Any

from perflab.core.notebook import current_shell

_RETRY_S = 0.1


def _kernel() -> Any:
    return getattr(current_shell(), "kernel", None)


def is_for_jupyterlab() -> bool:
    """Whether the running cell came from JupyterLab or Notebook 7, which alone send this with a cell."""
    return hasattr(kernel := _kernel(), "get_parent") and "deletedCells" in kernel.get_parent().get("metadata", {})


def on_control_message(kind: str, action: Callable[[dict[str, Any]], object]) -> None:
    """The control channel has a thread of its own, so it is answered whatever the cells are doing."""
    handlers = getattr(_kernel(), "control_handlers", {})
    handlers[kind] = lambda stream, identities, message: action(message["content"])


class Interrupts:
    """Calls each action that was added whenever the kernel is interrupted. With none, the kernel is as it was.

    An idle kernel ignores the signal, and a busy one raises it in its cell. Neither would reach another thread.
    """

    def __init__(self) -> None:
        self._actions: list[Callable[[], object]] = []
        self._lock = threading.Lock()
        self._handling = False

    def add(self, action: Callable[[], object]) -> None:
        with self._lock:
            self._change([*self._actions, action])

    def remove(self, action: Callable[[], object]) -> None:
        with self._lock:
            self._change([each for each in self._actions if each != action])

    def _change(self, actions: list[Callable[[], object]]) -> None:
        before, self._actions = self._actions, actions
        if bool(before) != bool(actions) and (loop := getattr(_kernel(), "io_loop", None)):
            events = current_shell().events
            (events.register if actions else events.unregister)("post_run_cell", self._after_cell)
            loop.add_callback(self._set_handler, loop)

    def _set_handler(self, loop: Any) -> None:
        """On the main thread. A cell that awaits has its own handler in place, and puts the idle one back after it."""
        if self._handling == (wanted := bool(self._actions)):
            return
        if signal.getsignal(signal.SIGINT) in (signal.SIG_IGN, self._notify):
            signal.signal(signal.SIGINT, self._notify if wanted else signal.SIG_IGN)
            self._handling = wanted
        else:
            loop.call_later(_RETRY_S, self._set_handler, loop)

    def _after_cell(self, result: Any) -> None:
        if isinstance(getattr(result, "error_in_exec", None), KeyboardInterrupt | asyncio.CancelledError):
            self._notify()

    def _notify(self, *unused: object) -> None:
        for action in self._actions:
            action()
