"""Naming a stretch of code for a trace. Any layer may use it: with no trace recording, it does nothing."""

import functools
import os
from collections.abc import AsyncGenerator, Callable, Generator
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from perflab.core.errors import PerflabError

if TYPE_CHECKING:
    from perflab.core.span_log import Opened, SpanLog

F = TypeVar("F", bound=Callable[..., Any])

_log: "SpanLog | None" = None


class span:
    """A named stretch of time: a context manager, a decorator, or `begin()` and `end()`.

    The categories `data`, `forward`, `backward` and `optimizer` count as model phases, and `communication`
    as that. Any other text makes a category of your own.
    """

    __slots__ = ("_opened", "category", "name")

    def __init__(self, name: str, category: str = "user") -> None:
        self.name = name
        self.category = category
        # More than one where threads, tasks or a recursion share this object.
        self._opened: list[Opened] = []

    def begin(self) -> Self:
        if _log is not None:
            self._opened.append(_log.open(self.name, self.category))
        return self

    def end(self) -> None:
        """End the span, from any thread. Ending it again does nothing."""
        self.__exit__(None, None, None)

    __enter__ = begin

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        if self._opened:
            try:
                log = self._opened[-1][0]
            except IndexError:
                return  # Another thread ended it just now.
            log.close(self._opened, kind)

    def __call__(self, function: F) -> F:
        """Each call of the function is a span. For a generator, each resumption is."""
        import inspect

        if callable(self.name) or not callable(function):
            raise PerflabError('A span decorates a function, and needs a name: @perflab.span("NAME").')
        fresh = functools.partial(span, self.name, self.category)

        def call(*arguments: Any, **keywords: Any) -> Any:
            if _log is None:
                return function(*arguments, **keywords)
            with fresh():
                return function(*arguments, **keywords)

        async def wait(*arguments: Any, **keywords: Any) -> Any:
            with fresh():
                return await function(*arguments, **keywords)

        wrapper: Callable[..., Any] = wait if inspect.iscoroutinefunction(function) else call
        if inspect.isgeneratorfunction(function):
            wrapper = _generator(function, fresh)
        elif inspect.isasyncgenfunction(function):
            wrapper = _async_generator(function, fresh)
        return cast(F, functools.wraps(function)(wrapper))


def active_log() -> "SpanLog | None":
    return _log


def log_spans_to(log: "SpanLog | None") -> None:
    global _log
    _log = log


def _generator(function: Callable[..., Any], fresh: Callable[[], span]) -> Callable[..., Any]:
    def generate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        inner = function(*arguments, **keywords)
        resume, sent = inner.send, None
        while True:
            with fresh():
                try:
                    item = resume(sent)
                except StopIteration as end:
                    return end.value
            try:
                resume, sent = inner.send, (yield item)
            except GeneratorExit:
                inner.close()
                raise
            except BaseException as error:
                resume, sent = inner.throw, error

    return generate


def _async_generator(function: Callable[..., Any], fresh: Callable[[], span]) -> Callable[..., Any]:
    async def generate(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*arguments, **keywords)
        resume, sent = inner.asend, None
        while True:
            with fresh():
                try:
                    item = await resume(sent)
                except StopAsyncIteration:
                    return
            try:
                resume, sent = inner.asend, (yield item)
            except GeneratorExit:
                await inner.aclose()
                raise
            except BaseException as error:
                resume, sent = inner.athrow, error

    return generate


if hasattr(os, "register_at_fork"):
    # A data loader's forked worker would fill a log that nobody reads.
    os.register_at_fork(after_in_child=lambda: log_spans_to(None))
