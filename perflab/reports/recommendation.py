"""What a report's reader should do. Each kind says what its own result suggests, and here the weightiest are picked."""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from perflab.core.findings import as_findings
from perflab.core.kinds import kind_named
from perflab.core.result import Result
from perflab.render.view import Tone, View

# More would not fit on the first page.
_MOST = 3
# That is for whoever debugs it.
_WHICH_SAMPLE = re.compile(r"; the worst is samples\[\d+\](?=\.)")
# Findings that leave a result true, but matter to whoever ships what it recommends.
_OF_A_CHANGE = ("full range",)


class Stance(enum.IntEnum):
    """The higher comes first."""

    LOOK = 0
    AGAIN = 1
    KEEP = 2
    TRY = 3
    CHANGE = 4
    STOP = 5


class Bar(NamedTuple):
    """A set-up's speed over the baseline's, with the ends of its interval."""

    name: str
    speed: float
    low: float
    high: float
    label: str
    tone: Tone


@dataclass(frozen=True)
class Recommendation:
    """`setup` tells apart what it would change to, and `refuted` has those that its result found wrong or slower.

    One that is not `is_main`, as on a snippet of code or a check that passed, follows the others of its stance.
    """

    stance: Stance
    subject: str
    action: str
    gain: str
    accuracy: str
    bars: Sequence[Bar] = ()
    axis: str = ""
    speed: float = 1
    on_real_data: bool = True
    is_main: bool = True
    is_unsure: bool = False
    setup: str = ""
    refuted: frozenset[str] = frozenset()
    # Filled in by `recommendations`. `place` is that of its result in the report.
    doubts: Sequence[str] = ()
    place: int = field(default=0, compare=False)

    @property
    def facts(self) -> list[tuple[str, str]]:
        facts = {"Gain": self.gain, "Accuracy": _WHICH_SAMPLE.sub("", self.accuracy), "Caveats": " ".join(self.doubts)}
        return [(label, text) for label, text in facts.items() if text]


def recommendations(results: Sequence[Result], views: Sequence[View]) -> list[Recommendation]:
    """One for each model or piece of code. What only says where to look gives way to any that decides."""
    every = []
    for place in sorted(range(len(results)), key=lambda place: results[place].created):
        kind = kind_named(results[place].kind)
        if kind.recommends and (found := kind.load(kind.recommends)(results[place])):
            every.append(replace(_hedged(found, results[place], views[place]), place=place))
    standing = [each for age, each in enumerate(every) if not _is_overtaken(each, every[:age], every[age + 1 :])]
    ranked = sorted(standing, key=lambda each: (each.stance, each.is_main, each.on_real_data, each.speed))[::-1]
    best: dict[str, Recommendation] = {}
    for each in ranked:
        best.setdefault(each.subject, each)
    deciding = [each for each in best.values() if each.stance > Stance.LOOK]
    return deciding[:_MOST] or list(best.values())[:1]


def _hedged(found: Recommendation, result: Result, view: View) -> Recommendation:
    """A change whose accuracy rests on too few samples, or on made-up ones though it is lossy, is only worth a try."""
    findings, doubts = as_findings(result.findings), list(view.doubts)
    if found.stance != Stance.CHANGE:
        return replace(found, doubts=doubts)
    doubts += [each for each in findings if each.kind in _OF_A_CHANGE]
    if found.is_unsure:
        action = f"Test on more of your own data first. If it holds, {found.action[0].lower()}{found.action[1:]}"
        return replace(found, stance=Stance.TRY, action=action, doubts=doubts)
    return replace(found, doubts=doubts)


def _is_overtaken(own: Recommendation, earlier: list[Recommendation], later: list[Recommendation]) -> bool:
    """A later result has the last word on a set-up, unless it is on made-up inputs and this one is on real data."""
    stronger = [each for each in later if each.on_real_data >= own.on_real_data]
    if own.stance == Stance.STOP:
        return any(each.setup == own.setup for each in stronger)
    stronger += [each for each in earlier if each.on_real_data > own.on_real_data]
    return any(own.setup in each.refuted for each in stronger)
