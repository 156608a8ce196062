"""Replacing other libraries' functions for a while, in modules that may not have been imported yet."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

Make = Callable[[Any], Any]


class Patches:
    """`missing` lists the targets that their modules turned out not to have."""

    def __init__(self) -> None:
        self.missing: list[str] = []
        self._waiting: list[tuple[str, Make]] = []
        self._made: list[tuple[object, str, object, object]] = []

    def add(self, target: str, make: Make) -> None:
        """`target` is `module:name` or `module:Class.name`. `make` takes what is there and gives what replaces it."""
        self._waiting.append((target, make))
        self.apply()

    def apply(self) -> None:
        """Call this after an import: it patches the modules that have arrived."""
        waiting, self._waiting = self._waiting, []
        for target, make in waiting:
            module = sys.modules.get(target.partition(":")[0])
            if module is None or getattr(module.__spec__, "_initializing", False):
                self._waiting.append((target, make))
            else:
                self._patch(module, target, make)

    def undo(self) -> None:
        self._waiting.clear()
        while self._made:
            owner, name, original, ours = self._made.pop()
            # What somebody has put there since is theirs.
            if vars(owner).get(name) is ours:
                setattr(owner, name, original)

    def _patch(self, module: object, target: str, make: Make) -> None:
        *path, name = target.partition(":")[2].split(".")
        try:
            owner = functools.reduce(getattr, path, module)
            original = vars(owner)[name]
        except (AttributeError, KeyError):
            self.missing.append(target)
            return
        is_descriptor = inspect.isclass(owner) and isinstance(original, classmethod | staticmethod)
        ours = type(original)(make(original.__func__)) if is_descriptor else make(original)
        setattr(owner, name, ours)
        self._made.append((owner, name, original, ours))
