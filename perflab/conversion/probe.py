"""What watches a conversion: the stages' clock, hooks in the frameworks, and what the converters noticed."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from perflab.conversion.patches import Make, Patches
from perflab.conversion.stages import IMPORT, StageLog
from perflab.core.forks import undone_in_children

# Every import of a module that isn't loaded yet goes through this, and nothing public does.
_IMPORTER = "importlib._bootstrap:_find_and_load"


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
