"""What each mode is, and what it hands over."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from perflab.profiling.strata import ModelClock
from perflab.profiling.tally import Tally


class Line(NamedTuple):
    """A line of source in the function that starts at `first_line`, with its hits and seconds.

    In a profile of memory, those are its allocations and bytes.
    """

    function: str
    file: str
    first_line: int
    line: int
    source: str
    hits: int
    amount: float


@dataclass(frozen=True)
class Recording:
    """`counted` says that the nodes' counts are known, and `waits` that their waiting is.

    `caveats` are findings on what this one recording missed.
    """

    tally: Tally
    unit: str = "s"
    samples: int | None = None
    counted: bool = False
    waits: bool = False
    lines: list[Line] | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)


class Recorder(ABC):
    """If `start` raises, it has changed nothing. `stop` puts all back before it does anything that may fail."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> Recording: ...

    @abstractmethod
    def abandon(self) -> None:
        """In a forked child, in place of `stop`: take out the hooks, and leave files and processes to the parent."""

    def heed_models(self, clock: ModelClock) -> None:  # noqa: B027
        """Told, before it starts, where to learn the time that is spent in models."""

    def follow(self, function: object) -> None:  # noqa: B027
        """Told of the function that is about to be called."""

    def adapt(self, code: CodeType, variables: dict[str, Any]) -> CodeType:
        """What to run in place of a statement that is about to be run."""
        return code
