"""Holding a model's outputs, by name, to those of a reference on one input."""

import copy
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from perflab.accuracy.comparison import Comparison, worst_of
from perflab.accuracy.metrics.max_error import Expected, Limit
from perflab.accuracy.metrics.protocol import Pair
from perflab.accuracy.padding import Padding
from perflab.accuracy.rounding import TRIALS
from perflab.accuracy.tensors import as_tensor

Outputs = Mapping[str, Any]
# The reference's outputs in up to so many trials with its numbers perturbed.
Trials = Callable[[int], Sequence[Outputs]]


class Comparator:
    """`trials` is slow, so it is called only for an error over the tolerance. `skipped` outputs aren't compared.

    `as_usual` gives the reference's outputs with its engine's default settings, and is slow too.
    """

    def __init__(
        self,
        outputs: Outputs,
        limit: Limit | None = None,
        padding: Padding | None = None,
        trials: Trials = lambda count: (),
        skipped: Collection[str] = (),
        as_usual: Callable[[], Outputs] = dict,
    ) -> None:
        self.outputs, self.limit, self.trials = outputs, limit or Limit(), trials
        self._as_usual = as_usual
        tensors = {name: as_tensor(value) for name, value in outputs.items()}
        self.expected = {
            name: Expected(f"the output {name!r}", tensor, padding.ignored(name, tensor.array) if padding else None)
            for name, tensor in tensors.items()
            if name not in skipped
        }
        self._shapes = {name: tensor.array.shape for name, tensor in tensors.items()}

    def compare(self, outputs: Outputs, coarser: bool = False) -> Comparison:
        """`coarser` says that the outputs were computed in a lower precision than the reference's."""
        pairs = self.pairs(outputs)
        names = [name for name in pairs if name in self.expected]
        each = [self.compare_one(name, outputs[pairs[name]], coarser) for name in names]
        # Beside outputs that were compared, one that is all noise takes nothing away.
        if any(not one.gaps for one in each):
            each = [one if math.isnan(one.error) else replace(one, gaps=(), notes=one.gaps) for one in each]
        kinds = ((name, kind_of(self.outputs[name]), kind_of(outputs[other])) for name, other in pairs.items())
        notes = tuple(f"the output {name!r} is {theirs}, not {ours}" for name, ours, theirs in kinds if ours != theirs)
        worst = worst_of([*each, naming(list(self.outputs), list(outputs), pairs), Comparison(notes=notes)])
        return replace(worst, by_output={name: one.error for name, one in zip(names, each, strict=True)})

    def pair(self, outputs: Outputs) -> Pair:
        """For a metric."""
        return Pair(self.expected, self.outputs, self.by_name(outputs))

    def without_trials(self) -> "Comparator":
        """Where nothing hangs on what they would excuse."""
        quick = copy.copy(self)
        quick.trials, quick._as_usual = lambda count: (), dict
        return quick

    def compare_one(self, name: str, value: Any, coarser: bool = False) -> Comparison:
        expected, found = self.expected[name], as_tensor(value)
        comparison = expected.compare(found, self.limit, ())
        if comparison.differs and self.limit.excuses_noise:
            # More trials look for a tie, which can't be all that sets numbers of a lower precision apart.
            count = 1 if coarser and math.isfinite(comparison.error) and not expected.tensor.holds_labels else TRIALS
            trials = [as_tensor(each[name]) for each in self.trials(count) if name in each]
            comparison = expected.compare(found, self.limit, trials) if trials else comparison
            # An engine's integer kernels may saturate a little. That is how the model has always run.
            if comparison.differs and comparison.error <= comparison.limit and name in (usual := self._as_usual()):
                return (
                    replace(comparison, mismatch="")
                    if expected.is_near(found, as_tensor(usual[name]), trials)
                    else comparison
                )
        return comparison

    def is_alike(self, outputs: Outputs) -> bool:
        """A count of things found may differ in one model. Where every output differs by more, it is another."""
        shapes = ((self._shapes[name], as_tensor(value).array.shape) for name, value in self.by_name(outputs).items())
        return any(len(a) == len(b) and sum(x != y for x, y in zip(a, b, strict=True)) <= 1 for a, b in shapes)

    def pairs(self, outputs: Outputs) -> dict[str, str]:
        """Each of the reference's names with the other side's."""
        return pair_names(self._shapes, {name: as_tensor(value).array.shape for name, value in outputs.items()})

    def by_name(self, outputs: Outputs) -> dict[str, Any]:
        """The other side's outputs, under the reference's names."""
        return {name: outputs[other] for name, other in self.pairs(outputs).items()}


def pair_names(ours: Mapping[str, object], theirs: Mapping[str, object]) -> dict[str, str]:
    """Both map names to forms, such as shapes. Converters rename outputs, so names that are left pair off in order."""
    if len(ours) == len(theirs) and ours.keys().isdisjoint(theirs):
        return dict(zip(ours, theirs, strict=True))
    pairs, left = {}, [name for name in theirs if name not in ours]
    for name, form in ours.items():
        if name in theirs:
            pairs[name] = name
        elif (other := next((each for each in left if theirs[each] == form), None)) is not None:
            pairs[name] = other
            left.remove(other)
    return pairs


def naming(ours: Sequence[str], theirs: Sequence[str], pairs: Mapping[str, str]) -> Comparison:
    """What there is to say of the names alone."""
    missing = tuple(name for name in ours if name not in pairs)
    notes = [f"the output {name!r} is missing" for name in missing]
    notes += [f"the output {name!r} is extra" for name in theirs if name not in pairs.values()]
    notes += [f"the output {name!r} is called {other!r}" for name, other in pairs.items() if name != other]
    return Comparison(notes=tuple(notes), missing=missing)


def kind_of(value: Any) -> str:
    if hasattr(value, "dtype"):
        return "text" if value.dtype.kind in "OUS" else str(value.dtype.name)
    return "a map" if isinstance(value, Mapping) else "a sequence" if isinstance(value, list | tuple) else "no tensor"
