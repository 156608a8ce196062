"""What watches a conversion: the stages' clock, hooks in the frameworks, and what the converters noticed."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from perflab.conversion.stages import IMPORT, StageLog
from perflab.core.forks import undone_in_children

# Every import of a module that isn't loaded yet goes through this, and nothing public does.
_IMPORTER = "importlib._bootstrap:_find_and_load"
Make = Callable[[Any], Any]


class Probe:
    """Converters add to `findings` and `tables` (as lists of rows), and set `cached` if earlier work was reused.

    `scratch` is a private folder for generated files. A cache that may hold what the user wants to keep goes there
    only with `moves_caches`.
    """

    def __init__(self, scratch: Path, log: StageLog, moves_caches: bool) -> None:
        self.scratch = scratch
        self.moves_caches = moves_caches
        self.log = log
        self.findings: list[str] = []
        self.tables: dict[str, list[dict[str, Any]]] = {}
        self.cached = False
        self.stages_apart: set[str] = set()
        self._patches = Patches()

    def replace(self, target: str, make: Make) -> None:
        """Until the conversion ends, put `make(original)` at `module:name`, as soon as that module is imported."""
        self._patches.add(target, make)

    def time_calls(self, target: str, stage: str, subject: Callable[..., str] | None = None) -> None:
        """Count calls of the function at `target` as `stage`. `subject` takes the same arguments."""

        def make(original: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(original)
            def timed(*args: Any, **kwargs: Any) -> Any:
                with self.log.stage(stage, subject(*args, **kwargs) if subject else None):
                    return original(*args, **kwargs)

            return timed

        self.replace(target, make)

    @contextlib.contextmanager
    def hooked(self) -> Iterator[None]:
        try:
            self.replace(_IMPORTER, self._time_imports)
            with undone_in_children(self._patches.undo):
                yield
        finally:
            self._patches.undo()
            if missing := self._patches.missing:
                self.findings.append(
                    f"This version has no {', '.join(missing)}, so that work counts towards the stage around it."
                )

    def _time_imports(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def timed(name: str, *rest: Any) -> Any:
            if name in sys.modules or not self.log.recording or self.log.current == IMPORT:
                return original(name, *rest)
            try:
                with self.log.stage(IMPORT, name.partition(".")[0]):
                    return original(name, *rest)
            finally:
                self._patches.apply()

        return timed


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
