"""What perflab needs from an engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class Settings:
    """How to load a model. None means the engine's default."""

    on: tuple[str, ...] = ()
    off: tuple[str, ...] = ()
    threads: int | None = None
    level: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class InputSpec:
    """One input of a model.

    `dtype` is a NumPy name, or a description if NumPy has no such type. A dimension of `shape` is a size,
    a name or None; `shape` is None where the rank is unknown. `limit` is the number of rows in the table
    that the input indexes, if it is known to index one.
    """

    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None
    optional: bool = False
    limit: int | None = None


@dataclass(frozen=True)
class PassReport:
    """What one of the engine's passes did while a model loaded. None means unknown."""

    name: str
    description: str
    level: str
    switchable: bool
    enabled: bool
    rewrites: int | None
    seconds: float | None


@dataclass(frozen=True)
class ExecutedGraph:
    """The graph that the engine would run. Two graphs that compute alike have the same `fingerprint`."""

    operators: Mapping[str, int]
    fingerprint: str
    passes: tuple[PassReport, ...]


class Session(Protocol):
    @property
    def threads(self) -> int: ...

    @property
    def output_names(self) -> list[str]: ...

    def run(self, inputs: Mapping[str, Any]) -> list[Any]: ...


class Engine(Protocol):
    """Registered in the `perflab.engines` entry point group, as a class whose module is cheap to import.

    `pass_names`, `levels` and `stage` are used in the user's process, and must not import the engine.
    The rest is called in workers. Each raises PerflabError for what the user can mend.
    """

    name: str
    levels: tuple[str, ...]
    unoptimised: Settings

    def pass_names(self) -> list[str]: ...

    def stage(self, model: object, folder: Path) -> Path:
        """A file that workers can load: the model's own, or a new one in `folder`."""

    def start(self) -> str:
        """Import the engine, with its telemetry off, and return its version."""

    def check(self, settings: Settings) -> None:
        """Refuse whatever the engine would ignore."""

    def inputs(self, model: Path) -> list[InputSpec]: ...

    def load(self, model: Path, settings: Settings) -> Session: ...

    def inspect(self, model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
        """With `thorough`, take the time to learn what the passes that keep no log did."""
