"""What would make a result's headline untrue, in the sentences that go into it."""

from typing import TYPE_CHECKING

from perflab.core.findings import as_findings, is_warning
from perflab.core.result import Result, cut_short

if TYPE_CHECKING:
    import pandas as pd

# Findings of these kinds move into the headline as they are.
_WHOLE = {
    "bounds",
    "children",
    "crossover",
    "lazy value",
    "missed",
    "no winner",
    "not handed over",
    "overload",
    "static shapes",
    "undecided",
    "unfinished",
    "unread",
}
# These stay in the list, with their remedy, and the headline gets their gist.
_GIST = {
    "few matched": "Few tensors could be compared, so the cause may lie earlier.",
    "gap": "Some tensors just before that could not be compared, so the cause may lie there.",
    "labels": "This metric does not count changed labels.",
    "left out": "Not all of its values were compared.",
    "other outputs": "Not every output was compared in full.",
    "other state": "The application runs the model otherwise than it ran here.",
    "other threads": "The engines ran on different numbers of threads.",
    "part of the mix": "Only some of the samples were timed.",
    "quantised already": "The error is over a model that was already quantised.",
    "spinning threads": "One variant's threads may have slowed the next.",
    "too many threads": "More threads ran than there are cores, which distorts the times.",
}
# A ratio allows for these, since rivals take turns. A time alone doesn't.
_OF_A_LONE_TIME = {
    "bimodal": "The times have two modes, and that is only one.",
    "busy machine": "The machine was busy, so that may be high.",
    "drift": "The times drifted during the run.",
}
_CROWDED = "The machine was busy, which favours the set-up with fewer threads."
_CROWDED_ENGINES = "The machine was busy, which slows some engines far more than others, so the gain may be overstated."
_ROUGH, _WIDE = "The interval is wide, so the size of that change is rough.", 1.5


def unfinished(result: Result) -> str:
    """For a result that was cut short. A sweep's finding says more than this could."""
    if not (ending := cut_short(result)) or any(each.kind == "unfinished" for each in as_findings(result.findings)):
        return ""
    if result.meta.get("failed_stage"):
        return f"The conversion {ending} in the stage {result.meta['failed_stage']!r}."
    if result.meta.get("raised"):
        return f"The code {ending}, so this is only the part that ran."
    return "This was interrupted, so it rests only on what was measured until then."


def doubts_of(result: Result) -> list[str]:
    findings = filter(is_warning, as_findings(result.findings))
    is_lone = "median_s" in result.frame and len(result.frame) == 1
    gists = _GIST | _OF_A_LONE_TIME if is_lone else _GIST
    said = (each if each.kind in _WHOLE else gists.get(each.kind, "") for each in findings)
    race = result.tables.get("summary", result.frame)
    engines = {each.get("engine") for each in result.meta.get("variants", {}).values()}
    busy = _CROWDED if is_crowded(result) else _CROWDED_ENGINES * (_is_busy(result) and len(engines) > 1)
    return list(dict.fromkeys(filter(None, [*said, busy, _ROUGH * _is_rough(race)])))


def all_doubts(result: Result) -> tuple[str, ...]:
    """For a view or a plot that stands without the result's headline."""
    return tuple(filter(None, [unfinished(result), *doubts_of(result)]))


def is_crowded(result: Result) -> bool:
    """Taking turns evens out a busy machine only between rivals that want as many cores."""
    race = result.tables.get("summary", result.frame)
    return _is_busy(result) and "threads" in race and race["threads"].nunique() > 1


def _is_busy(result: Result) -> bool:
    return any(each.kind == "busy machine" for each in as_findings(result.findings))


def _is_rough(race: "pd.DataFrame") -> bool:
    if not {"verdict", "ratio_low", "ratio_high"} <= set(race):
        return False
    clear = race[race["verdict"].isin(["faster", "slower"])]
    return bool((clear["ratio_high"] > _WIDE * clear["ratio_low"]).any())
