"""Two races that were run apart, row by row. Nothing here is paired."""

import math
from typing import Any

import pandas as pd

from perflab.commands.diff.circumstances import hardware_by_host
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.timing.intervals import Estimate, difference
from perflab.timing.measurements import STATISTICS
from perflab.timing.pooling import Percentile, pooled_figure
from perflab.timing.verdicts import FINAL_ALPHA, judge

# Two runs of the same thing differ by this much on an ordinary machine, and neither run's interval knows of it.
DRIFT = 0.1
_KEYS = ("model", "shape", "batch", "variant")
_FAULTS = ("wrong", "failed")


def diff_times(a: Result, b: Result) -> Result:
    keys, rows = _shared_keys(a, b), []
    for key, (before, after) in matched_rows(a, b).items():
        ratio = _ratio(before, after)
        row = dict(zip(keys, key, strict=True)) | {"before_s": before.get("median_s"), "after_s": after.get("median_s")}
        row |= {"ratio": ratio.value, "ratio_low": ratio.low, "ratio_high": ratio.high}
        row["verdict"] = _verdict(before, after, ratio)
        if "peak_rss_bytes" in a.frame:
            row |= {
                "peak_rss_before_bytes": before.get("peak_rss_bytes"),
                "peak_rss_after_bytes": after.get("peak_rss_bytes"),
            }
        rows.append(row)
    table = pd.DataFrame(rows)
    table = table.astype({name: float for name in table if name not in (*keys, "verdict")})
    findings = [
        "The two were measured at different times, not in turns, so the intervals leave out the machine's drift. "
        f"A change under {units.percent(DRIFT)} is not called one. `run` and `compare` race things side by side."
    ]
    if a.kind == "tune" and isinstance(percentile := STATISTICS[_goal(a)[0]], Percentile):
        needed = percentile.fewest_calls(FINAL_ALPHA)
        findings += [
            f"{each.name!r} has too few calls for an interval on its {_goal(a)[0]}: {calls}, and it takes {needed}. "
            "Tune with a larger --budget."
            for each in (a, b)
            if "samples" in each.tables and 0 < (calls := sum(map(len, _winners_calls(each)))) < needed
        ]
    if inputs_of(a) != inputs_of(b):
        findings.append("Their inputs differ in name, shape or type.")
    return Result("diff", "", {"times": table}, {"options": {"margin": DRIFT}}, findings)


def inputs_of(result: Result) -> set[tuple[str, ...]]:
    table = result.tables.get("inputs")
    return set() if table is None else set(table[["input", "shape", "dtype"]].itertuples(index=False, name=None))


def _shared_keys(a: Result, b: Result) -> list[str]:
    return [key for key in _KEYS if key in a.frame and key in b.frame]


def matched_rows(a: Result, b: Result) -> dict[tuple[Any, ...], tuple[dict[Any, Any], dict[Any, Any]]]:
    """By name. Two lone rows are a pair whatever their names, and so are two winners, and two lone models."""
    if a.kind == "tune" and _goal(a) != _goal(b):
        raise PerflabError(
            f"{a.name!r} and {b.name!r} were tuned for different goals, or numbers of requests at a time."
        )
    keys = _shared_keys(a, b)
    frames = [_winner(each) if each.kind == "tune" else _with_hardware(each) for each in (a, b)]
    for key in {"model", "variant"}.intersection(keys):
        if all(frame[key].nunique() == 1 for frame in frames):
            name = " → ".join(dict.fromkeys(frame[key].iloc[0] for frame in frames))
            frames = [frame.assign(**{key: name}) for frame in frames]
    before, after = (
        {tuple(None if pd.isna(row[key]) else row[key] for key in keys): row for row in frame.to_dict("records")}
        for frame in frames
    )
    return {key: (before.get(key, {}), after.get(key, {})) for key in {**after, **before}}


def _goal(result: Result) -> tuple[str, int]:
    return result.meta["options"].get("goal", "latency"), result.meta["options"].get("concurrency", 1)


def _winner(result: Result) -> pd.DataFrame:
    """With the figure that it was tuned for in the median's place."""
    row = result.frame[:1]
    if (statistic := STATISTICS[_goal(result)[0]]) is None or "samples" not in result.tables:
        return row
    centre = pooled_figure(statistic, _winners_calls(result), FINAL_ALPHA)
    return row.assign(median_s=centre.value, median_low_s=centre.low, median_high_s=centre.high)


def _winners_calls(result: Result) -> list[list[float]]:
    samples = result.tables["samples"]
    own = samples[(samples["variant"] == result.frame["variant"].iloc[0]) & ~samples["warmup"]]
    return [list(times) for _, times in own.groupby("heat")["time_s"]]


def _with_hardware(result: Result) -> pd.DataFrame:
    """A sweep's rows may each be from another host."""
    return (
        result.frame.assign(hardware=result.frame["host"].map(hardware_by_host(result)))
        if "host" in result.frame
        else result.frame
    )


def _ratio(before: dict[Any, Any], after: dict[Any, Any]) -> Estimate:
    if not (before.get("median_s", 0) > 0 and after.get("median_s", 0) > 0):
        return Estimate()
    new, old = (Estimate(row["median_s"], row["median_low_s"], row["median_high_s"]).log() for row in (after, before))
    change = difference(new, old)
    if not math.isfinite(change.high - change.low):
        return Estimate(after["median_s"] / before["median_s"])
    return change.exp()


def _verdict(before: dict[Any, Any], after: dict[Any, Any], ratio: Estimate) -> str:
    if after.get("verdict") in _FAULTS:
        return str(after["verdict"])
    if not before or not after:
        return "new" if after else "gone"
    return judge(ratio, DRIFT) if before.get("hardware") == after.get("hardware") else "unclear"
