"""What to look at in a trace."""

from collections.abc import Iterator, Mapping

import pandas as pd

from perflab.core import units

_MUCH_LOADING = 0.25
_MUCH_OVERHEAD = 1.2
_FEWEST_STEPS = 2


def findings(tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    if (steps := tables.get("steps")) is not None:
        yield from _about_steps(steps)
    if (talk := tables.get("communication")) is not None and talk["exposed_s"].sum() > talk["overlap_s"].sum():
        hidden = units.percent(talk["overlap_s"].sum() / talk["communication_s"].sum())
        yield f"Only {hidden} of the communication overlaps with compute."
    events = tables["events"]
    if len(raised := events.loc[events["detail"].str.startswith("raised "), ["name", "detail"]]):
        name, detail = raised.iloc[-1]
        more = f" {units.counted(len(raised), 'span')} in all ended with an exception." if len(raised) > 1 else ""
        yield f"{name!r} {detail}.{more}"


def _about_steps(steps: pd.DataFrame) -> Iterator[str]:
    recorded, closed = (steps[steps["state"] == state] for state in ("recorded", "closed"))
    # The first step pays for much that no later one does.
    closed = closed[closed["step"] > 0]
    typical = closed if len(closed) >= _FEWEST_STEPS else recorded
    if len(typical) and (loading := (typical["data_s"] / typical["step_s"]).median()) > _MUCH_LOADING:
        which = "A closed step" if typical is closed else "A step"
        yield f"{which} waits for data {units.percent(loading)} of its time. Try more loader workers, or prefetching."
    if min(len(recorded), len(closed)) >= _FEWEST_STEPS:
        ratio = recorded["step_s"].median() / closed["step_s"].median()
        if ratio > _MUCH_OVERHEAD:
            yield f"Recorded steps took {ratio:.1f}x as long as closed ones, so short events look dearer than they are."
