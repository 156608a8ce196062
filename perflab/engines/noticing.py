"""Noticing the user's calls into engines while a profile or a trace records."""

import contextlib
import sys
import threading
import time
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any, Self, TypeVar

from perflab.core.errors import summarise
from perflab.core.patching import when_imported
from perflab.core.paths import whole_text
from perflab.core.settings import own_settings
from perflab.core.span_log import SpanLog
from perflab.engines.calls import ModelCalls, Room, Sample
from perflab.engines.hooks import Description, Hook, Inputs, ThreadState, registered_hooks
from perflab.profiling.places import model_file

T = TypeVar("T")

MOST_MODELS = 200
_MOST_STRETCHES = 4096


class ModelWatch:
    """With a `log`, each call is a span in it, and no inputs are kept. `troubles` say what was missed."""

    def __init__(
        self, log: SpanLog | None = None, clock: Callable[[], float] = time.perf_counter, room: Room | None = None
    ) -> None:
        self.log, self.clock = log, clock
        self.models: list[ModelCalls] = []
        self.troubles: dict[str, None] = {}
        self.is_on = False
        self.lock = threading.RLock()
        self._hooks = contextlib.ExitStack()
        self._room = room or (Room(0, 0) if log else Room())
        self._objects: dict[int, tuple[weakref.ref[Any], ModelCalls | None]] = {}
        self._stretches: list[tuple[float, float]] = []
        self._earlier_s = self._total_s = self._began = 0.0
        self._owner = threading.get_ident()
        # By thread, when its outermost call began.
        self._running: dict[int, float] = {}
        # The owner's seconds in finished calls, and when its present one began. The sampler reads both at once.
        self._owners: tuple[float, float | None] = 0.0, None

    def start(self) -> None:
        self.is_on, self._began = True, self.clock()
        try:
            self._hooks.enter_context(when_imported(list(registered_hooks()), self._install))
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """It is safe in a forked child too."""
        self.is_on = False
        self._hooks.close()
        self._objects.clear()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def busy_s(self) -> float:
        """The time in which any model was running."""
        return self._earlier_s + sum(end - start for start, end in _joined(self._stretches))

    def share(self) -> float:
        if not self.models:
            return 0.0
        now = self.clock()
        running_s = now - min(self._running.copy().values(), default=now)
        return min(1.0, (self._total_s + running_s) / (now - self._began or 1))

    def own_seconds(self) -> float:
        finished_s, since = self._owners
        return finished_s if since is None else finished_s + self.clock() - since

    def timed(self, calls: ModelCalls, sample: Sample | None, function: Callable[..., T], *arguments: object) -> T:
        """The inputs of a call that fails are not kept."""
        __tracebackhide__ = True
        thread, kept, start = threading.get_ident(), None, self.clock()
        # One engine's model may call another's.
        is_outermost = thread not in self._running
        self._running.setdefault(thread, start)
        is_owners = is_outermost and thread == self._owner
        if is_owners:
            self._owners = self._owners[0], start
        try:
            value, kept = function(*arguments), sample
            return value
        finally:
            end = self.clock()
            if is_owners:
                self._owners = self._owners[0] + end - start, None
            if is_outermost:
                del self._running[thread]
            self.record(calls, start, end, kept)

    def calls_of(self, hook: Hook, model: object) -> ModelCalls | None:
        key, objects = id(model), self._objects
        if (known := objects.get(key)) and known[0]() is model:
            return known[1]
        with self.lock:
            if (known := objects.get(key)) and known[0]() is model:
                return known[1]
            calls = None
            try:
                calls = self._enter(hook, model, hook.describe(model))
                return calls
            finally:
                # An entry with no calls keeps a failure from being met again and again.
                objects[key] = weakref.ref(model, lambda _: objects.pop(key, None)), calls

    def record(self, calls: ModelCalls, start: float, end: float, sample: Sample | None) -> None:
        with self.lock:
            calls.add_time(start, end)
            self._total_s += end - start
            if sample:
                calls.keep(sample)
            self._stretches.append((start, end))
            if len(self._stretches) > _MOST_STRETCHES:
                joined = _joined(self._stretches)
                self._earlier_s += sum(end - start for start, end in joined[: -_MOST_STRETCHES // 4])
                self._stretches = joined[-_MOST_STRETCHES // 4 :]

    def _install(self, name: str) -> None:
        module = sys.modules[name]
        try:
            with own_settings():
                hook: Hook = registered_hooks()[name].load()(module)
                if not (self.log and hook.all_traced):
                    self._hooks.enter_context(hook.install(_Observer(self, hook)))
        except Exception as error:
            self.troubles[f"Calls of {name}'s models are missing: {summarise(error).rstrip('.')}."] = None

    def _enter(self, hook: Hook, model: object, description: Description) -> ModelCalls | None:
        for calls in self.models:
            if calls.engine == hook.engine and calls.description.key == description.key:
                calls.let_go()
                if not description.distinct or calls.model is None:
                    calls.stand_for(model, description)
                    return calls
                calls.hold()
        if len(self.models) >= MOST_MODELS:
            self.troubles[f"Only the first {MOST_MODELS} models that were called are listed."] = None
            return None
        name, taken = whole_text(description.name), {each.name for each in self.models}
        choices = [name, *(f"{name}-{number}" for number in range(2, len(taken) + 2))]
        if description.file and not any(each.description.file == description.file for each in self.models):
            choices.insert(1, whole_text(f"{description.file.parent.name}/{name}"))
        calls = ModelCalls(next(each for each in choices if each not in taken), hook.engine, description, self._room)
        calls.stand_for(model, description)
        self.models.append(calls)
        return calls


class _Observer:
    def __init__(self, watch: ModelWatch, hook: Hook) -> None:
        self._watch, self._hook, self.thread = watch, hook, ThreadState()
        self._frames: dict[ModelCalls, Callable[..., Any]] = {}

    def call(
        self, model: Any, read: Callable[[], Inputs], function: Callable[..., T], /, *args: Any, **kwargs: Any
    ) -> T:
        __tracebackhide__ = True
        if self.thread.is_inside or not self._watch.is_on:
            return function(*args, **kwargs)
        watch = self._watch
        try:
            self.thread.is_inside = True
            calls, sample = self.take_note(model, read)
            if calls is None:
                return function(*args, **kwargs)
            if watch.log:
                opened = [watch.log.open(calls.name, "forward", calls.engine)]
                try:
                    return function(*args, **kwargs)
                finally:
                    watch.log.close(opened)
            frame = self._frames.get(calls) or self._frames.setdefault(calls, _frame_for(calls))
            value: T = watch.timed(calls, sample, frame, function, args, kwargs)
            return value
        finally:
            self.thread.is_inside = False

    def begin(self, model: Any, read: Callable[[], Inputs]) -> Callable[[float], None]:
        watch = self._watch
        calls, sample = self.take_note(model, read) if watch.is_on else (None, None)
        if calls is None:
            return lambda seconds: None
        if log := watch.log:
            return log.open_aside(calls.name, "forward", calls.engine)
        start = watch.clock()
        return lambda seconds: watch.record(calls, start, start + seconds, sample)

    def take_note(self, model: Any, read: Callable[[], Inputs]) -> tuple[ModelCalls | None, Sample | None]:
        watch, calls = self._watch, None
        if watch.log and isinstance(model, self._hook.traced):
            return None, None
        try:
            if (calls := watch.calls_of(self._hook, model)) and not watch.log:
                with watch.lock:
                    return calls, calls.note(read())
        except Exception as error:
            if calls:
                calls.unkept = f"reading them failed with {type(error).__name__}."
            else:
                watch.troubles[f"A {type(model).__name__} is missing from the models: {summarise(error)}"] = None
        return calls, None


def _through(function: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
    __tracebackhide__ = True
    return function(*args, **kwargs)


def _frame_for(calls: ModelCalls) -> Callable[..., Any]:
    """A function that has the model's name, so that every profiler finds that name on the stack."""
    code = _through.__code__.replace(
        co_name=calls.name, co_qualname=calls.name, co_filename=model_file(calls.engine), co_firstlineno=1
    )
    return FunctionType(code, {"__name__": "<model>"})


def _joined(stretches: list[tuple[float, float]]) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for start, end in sorted(stretches):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
