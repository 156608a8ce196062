"""Awaiting a user's code from commands that may or may not be awaited themselves.

A command that runs user code is a coroutine, and passes whatever that code needs awaited to `settle`.
A magic awaits the command on the kernel's loop, where the user's connections and queues live.
A plain function call goes through `drive`, and gets a private loop in the same thread.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Coroutine, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


class _PrivateLoop:
    """An event loop that is made on first use."""

    def __init__(self) -> None:
        self._runner: asyncio.Runner | None = None

    def run(self, awaitable: Awaitable[T]) -> T:
        async def wait() -> T:
            return await awaitable

        self._runner = self._runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)
        with _running_loop_set_aside():
            return self._runner.run(wait())

    def close(self) -> None:
        if self._runner:
            with _running_loop_set_aside():
                self._runner.close()


_private: ContextVar[_PrivateLoop | None] = ContextVar("perflab_private_loop", default=None)


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to its end a coroutine that waits only through `settle`."""
    loop = _PrivateLoop()
    token = _private.set(loop)
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    except RuntimeError as error:
        if as_raised(error) is error:
            raise
        raise as_raised(error) from None
    else:
        coroutine.close()
        raise RuntimeError("A driven coroutine awaited something outside settle().")
    finally:
        _private.reset(token)
        loop.close()


async def settle(awaitable: Awaitable[T]) -> T:
    loop = _private.get()
    if loop:
        return loop.run(awaitable)
    return await awaitable


async def allow_interrupt() -> None:
    """An interrupt reaches an awaited cell through the kernel's loop, so that must get a turn now and then."""
    if _private.get() is None:
        await asyncio.sleep(0)


def as_raised(error: BaseException) -> BaseException:
    """The user's own exception. A coroutine turns a StopIteration that passes through it into a RuntimeError."""
    disguised = isinstance(error.__cause__, StopIteration) and str(error) == "coroutine raised StopIteration"
    return error.__cause__ if disguised and error.__cause__ else error


@contextlib.contextmanager
def _running_loop_set_aside() -> Iterator[None]:
    """asyncio allows one running loop a thread, and a kernel always has one.

    The underscored functions are those that asyncio exports for authors of event loops.
    """
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    if loop and task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)
