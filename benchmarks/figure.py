"""One line of a benchmark's output."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """`met` is None for a figure that has no target."""

    measure: str
    measured: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        outcome = "" if self.met is None else "met" if self.met else "missed"
        return f"| {self.measure} | {self.measured} | {self.target} | {outcome} |"


def trials(usual: int, scale: float) -> int:
    return max(2, round(usual * scale))
