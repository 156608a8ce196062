"""Checking a race against a baseline: side by side where that can be done, and else by the stored times."""

import math

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.experiments.models.sources import short_label
from perflab.experiments.racing.rematch import Rematch
from perflab.reports.regressions import check_times, raced_row, stored_rows


def check_races(new: Result | None, model: object, rematch: Rematch) -> Result:
    """`new` is the result to check. With None, the `model` is measured as the baseline was."""
    old, threshold, check = rematch.baseline, rematch.threshold, rematch.check
    stored = stored_rows(new, old, threshold, check) if new else []
    pairs = _pairs(old, new)
    if new is None and not pairs:
        raise PerflabError("Only a tuning for latency can be measured again here. Tune the new model, and check that.")
    # What fails on the result's own terms stays so.
    own = stored_rows(new, old, math.inf, False) if new else []
    faults = {row["variant"] for row in own if not row["passed"]}
    then, raced = {row["variant"]: row for row in old.frame.to_dict("records")}, {}
    for title, (was, now) in pairs.items():
        if title not in faults and (race := rematch.side_by_side(was, new, now, model)):
            raced[title] = raced_row(title, race, then[was], threshold, check)
    if new is None and (left := [title for title in pairs if title not in raced]):
        new = rematch.measure(model, left)
        stored = [row for row in stored_rows(new, old, threshold, check) if row["verdict"] != "gone"]
    rows = [*raced.values(), *(row for row in stored if row["variant"] not in raced)]
    subject = new or Result(old.kind, short_label(model), {}, {"versions": rematch.shop.versions})
    return check_times(subject, old, rows, threshold, rematch.notes, check)


def _pairs(old: Result, new: Result | None) -> dict[str, tuple[str, str]]:
    """The set-ups that can be raced again, by the name of their row. Of a tuning, that is the winner."""
    if old.kind not in ("run", "tune") or old.meta["options"].get("goal", "latency") != "latency":
        return {}
    was, now = (list(each.frame["variant"][: 1 if old.kind == "tune" else None]) for each in (old, new or old))
    if new is None:
        return {name: (name, name) for name in was if old.meta["variants"][name]["model"] == old.meta["model"]}
    if len(was) == len(now) == 1:
        return {" → ".join(dict.fromkeys(was + now)): (was[0], now[0])}
    return {name: (name, name) for name in now if name in was}
