"""What an event loop that has nothing to run is waiting for: the suspended coroutines, as one stack."""

import asyncio
import random
from types import FrameType
from typing import Any

# These wait for tasks through a future that doesn't lead to them.
_WAITING_FOR_TASKS = ("asyncio.tasks", "asyncio.taskgroups")
_MOST_TASKS_DEEP = 50


class Tasks:
    """Make it when the recording starts, in the thread and the task that run the user's code."""

    def __init__(self) -> None:
        loop = asyncio._get_running_loop()
        self._first = asyncio.current_task(loop) if loop else None
        self._elders = asyncio.all_tasks(loop) if loop else set()
        self._random = random.Random()

    def awaited(self, stack: list[FrameType]) -> tuple[int, list[FrameType]]:
        """For a thread that idles in its loop: how many frames are that idling, and the coroutines' frames.

        `stack` is innermost first, and they are outermost first. Of tasks that run side by side, a random one is
        followed, so that over many samples they share the time.
        """
        names = [frame.f_code.co_name for frame in stack[:3]]
        if "_run_once" not in names[1:] or names[(idle := names.index("_run_once", 1)) - 1] != "select":
            return 0, []
        runner = next((frame for frame in stack if frame.f_code.co_name == "run_until_complete"), None)
        task: Any = runner.f_locals.get("future") if runner else self._first
        frames: list[FrameType] = []
        seen: set[Any] = set()
        while hasattr(task, "get_coro") and task not in seen and len(seen) < _MOST_TASKS_DEEP:
            seen.add(task)
            own = _frames(task.get_coro())
            frames += own
            task = self._next(task, own, seen)
        return idle, frames

    def _next(self, task: Any, frames: list[FrameType], seen: set[Any]) -> object:
        # Both names are private. Without them the time stays with the line that awaits the other tasks.
        waiter = getattr(task, "_fut_waiter", None)
        others = getattr(waiter, "_children", ())
        joins = (each for each in frames if each.f_globals.get("__name__") in _WAITING_FOR_TASKS)
        if not hasattr(waiter, "get_coro") and any(each.f_code.co_name != "sleep" for each in joins):
            others = asyncio.all_tasks(task.get_loop()) - self._elders - seen
        pending = [each for each in others if not each.done()]
        return self._random.choice(pending) if pending else waiter


def _frames(coroutine: object) -> list[FrameType]:
    frames = []
    while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
        frames.append(frame)
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)
    return frames
