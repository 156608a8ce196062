"""The reference's outputs with its numbers perturbed, which show how far rounding alone moves them."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from perflab.accuracy.comparator import Outputs
from perflab.accuracy.rounding import Perturbation
from perflab.core.errors import PerflabError
from perflab.core.spool import Spool
from perflab.runner.checking.sources import Runnable


@dataclass
class Trials:
    """On the `count` inputs that `values` gives by their place. A trial loads the model again, so it is put off."""

    source: Runnable
    step: float
    values: Callable[[int], Mapping[str, Any]]
    count: int = 0
    _made: list[Spool[Outputs | None]] = field(default_factory=list)

    def on(self, place: int, trials: int) -> list[Outputs]:
        while len(self._made) < trials:
            self._made.append(self._trial(Perturbation(self.step, len(self._made))))
        made = (each[place] for each in self._made[:trials] if place < len(each))
        return [each for each in made if each is not None]

    def as_usual(self, place: int) -> Outputs:
        with contextlib.suppress(PerflabError), self.source.running(as_usual=True) as run:
            return run(self.values(place))
        return {}

    def _trial(self, perturb: Perturbation) -> Spool[Outputs | None]:
        """One that fails excuses nothing."""
        made = Spool[Outputs | None]()
        with contextlib.suppress(PerflabError), self.source.running(perturb) as run:
            for place in range(self.count):
                try:
                    made.append(run({name: perturb(value) for name, value in self.values(place).items()}))
                except PerflabError:
                    made.append(None)
        return made
