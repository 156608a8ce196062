"""How requests come to a model in a race, and the figure by which variants are compared."""

import math
from dataclasses import dataclass
from statistics import fmean

from perflab.timing.pooling import Percentile, Statistic

# By goal, what stands for a variant's calls. None is the median, round by round.
# With a fixed number of requests under way, the mean time of one is that number over the throughput.
GOALS: dict[str, Statistic | None] = {"latency": None, "p95": Percentile(0.95), "throughput": fmean}
# Enough for ten calls beyond the p95.
_CALLS_FOR_A_MIX = 200


@dataclass(frozen=True)
class Load:
    """`concurrency` requests are served at a time. With a `rate`, so many arrive a second, whether served or not.

    `mix` is the number of samples that the requests go through, or 0 if all are one input.
    """

    goal: str = "latency"
    concurrency: int = 1
    rate: float | None = None
    mix: int = 0

    @property
    def varies(self) -> bool:
        """Whether calls differ by their nature, so that a slow stretch is no warm-up, drift or second mode."""
        return bool(self.mix or self.rate)

    @property
    def has_traffic(self) -> bool:
        """Whether a turn serves requests, and doesn't just repeat one call."""
        return self.varies or self.concurrency > 1

    @property
    def statistic(self) -> Statistic | None:
        """A mix is judged by its whole time, since its median says nothing of the long inputs."""
        return GOALS[self.goal] or (fmean if self.varies else None)

    @property
    def wanted_calls(self) -> float:
        """A variant stays in the race for so many, while there is time. A queue's tail needs all that it can get."""
        return math.inf if self.rate else max(self.mix, _CALLS_FOR_A_MIX) if self.mix else 0

    def options(self) -> dict[str, object]:
        """For a result's `meta`."""
        return {"goal": self.goal, "concurrency": self.concurrency, "rate": self.rate, "mix": self.mix}


def load_of(options: dict[str, object]) -> Load:
    """From a stored result's options."""
    return Load(**{key: options[key] for key in Load().options() if key in options})  # type: ignore[arg-type]
