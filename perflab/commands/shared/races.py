"""What the kinds of all races have in common."""

from typing import Any, NotRequired, TypedDict

from perflab.core.kinds import Diff, Kind, Meta

_SHARED = "perflab.commands.shared"
SIZE_PLOT = f"{_SHARED}.mix_view:size_plot"
WRITTEN = f"{_SHARED}.recommending:written_recommendation"


class RaceMeta(Meta):
    measured_s: float
    ended: str


class Setup(TypedDict):
    """A variant's engine and settings."""

    engine: str
    on: list[str]
    off: list[str]
    threads: int | None
    level: str | None
    options: dict[str, Any]
    model: NotRequired[str]
    python: NotRequired[str]


class ModelRaceMeta(RaceMeta):
    model: str
    variants: dict[str, Setup]
    digests: NotRequired[dict[str, str]]


RACE = Kind(
    RaceMeta,
    plot=f"{_SHARED}.ratio_plot:race_plot",
    headlines=f"{_SHARED}.race_view:race_headlines",
    recommends=f"{_SHARED}.recommending:race_recommendation",
    diff=Diff(
        "perflab.commands.diff.times:diff_times",
        "perflab.commands.diff.view:times_diff_view",
        "perflab.commands.diff.view:times_diff_plot",
        timed_rows="perflab.commands.diff.times:timed_rows",
    ),
)
