"""What a comparison found."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from perflab.accuracy.scores import Scores

MATCH, DIFFER, NOT_CHECKED = "match", "differ", "not checked"
_MOST_LISTED = 4


@dataclass(frozen=True)
class Comparison:
    """`error` is the largest, and `limit` what it was held to. Both are NaN if nothing was compared.

    `mismatch` says which output differs, where, by how much and in how many places, if one does.
    `gaps` say why a match proves little. `notes` tell of outputs with a new name or dtype, or that one side lacks.
    `missing` names the reference's outputs that the other side lacks. All the texts are clauses.
    `metric` is the error by the user's own measure. Where there is one, it is that which was held to the `limit`.
    `by_output` has each output's error on one input. Over samples there are `scores`, which `account` puts in words.
    """

    error: float = math.nan
    limit: float = math.nan
    mismatch: str = ""
    gaps: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    metric: float = math.nan
    by_output: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)
    scores: Scores | None = field(default=None, compare=False, repr=False)
    account: str = ""

    @classmethod
    def of_failure(cls, error: object, limit: float = math.nan) -> "Comparison":
        """A model that raised `error` has no answer, and so holds no limit."""
        return cls(math.inf, limit, f"it fails: {str(error).rstrip('.')}")

    @property
    def status(self) -> str:
        return DIFFER if self.mismatch else NOT_CHECKED if self.gaps or math.isnan(self.error) else MATCH

    @property
    def reason(self) -> str | None:
        """Why it is no match."""
        return self.mismatch or listed(self.gaps) or None

    @property
    def differs(self) -> bool:
        return bool(self.mismatch)

    def needing_all(self) -> "Comparison":
        """The same, with a missing output as a mismatch."""
        lack = f"the output {self.missing[0]!r} is missing" if self.missing else ""
        return replace(self, error=math.inf, mismatch=lack) if lack else self

    def without_renamings(self) -> "Comparison":
        """Engines and converters have names of their own for outputs, which is no news."""
        return replace(self, notes=tuple(note for note in self.notes if " is called " not in note))

    def on(self, case: str) -> "Comparison":
        """The same, with the mismatch placed in a case such as `with a padded mask`."""
        return replace(self, mismatch=f"{case}, {self.mismatch}") if self.mismatch and case else self


def listed(clauses: Sequence[str]) -> str:
    """The first few, since a decoder has dozens of outputs."""
    more = len(clauses) - _MOST_LISTED
    return "; ".join([*clauses[:_MOST_LISTED], *[f"and {more} more like that"] * (more > 0)])


def over_cases(comparisons: Sequence[Comparison]) -> Comparison:
    """As `worst_of`, but of the first case that differs: `with padding` would mislead if any input shows it."""
    worst, first = worst_of(comparisons), next((each for each in comparisons if each.differs), None)
    if first is None:
        return worst
    further = f" (by up to {worst.error:.2g} on other inputs)" if f"{first.error:.2g}" != f"{worst.error:.2g}" else ""
    return replace(worst, mismatch=first.mismatch + further if math.isfinite(worst.error) else worst.mismatch)


def worst_of(comparisons: Iterable[Comparison]) -> Comparison:
    """The largest mismatch, or else the largest error, with the gaps and notes of all."""
    every = list(comparisons)
    measured = [each for each in every if not math.isnan(each.error)]
    return replace(
        max(measured, key=lambda each: (each.differs, each.error), default=Comparison()),
        gaps=tuple(dict.fromkeys(gap for each in every for gap in each.gaps)),
        notes=tuple(dict.fromkeys(note for each in every for note in each.notes)),
        missing=tuple(dict.fromkeys(name for each in every for name in each.missing)),
    )
