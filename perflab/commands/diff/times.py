"""Two races that were run apart, row by row. Nothing here is paired."""

import math
from typing import Any

import pandas as pd

from perflab.commands.diff.circumstances import hardware_by_host
from perflab.commands.shared.generation_view import by_phase, without_phase
from perflab.commands.shared.ratios import PLACES
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.kinds import kind_named
from perflab.core.result import Result
from perflab.timing.intervals import FINAL_ALPHA, Estimate, difference, judge
from perflab.timing.load import load_of
from perflab.timing.pooling import pooled_figure
from perflab.workloads.generation import PROMPT

# Two runs of the same thing differ by this much on an ordinary machine, and neither run's interval knows of it.
DRIFT = 0.1
_KEYS = (*PLACES, "variant")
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
    if goal_of(a) != goal_of(b):
        raise PerflabError(f"{a.name!r} and {b.name!r} were measured for different goals, or under different loads.")
    keys = _shared_keys(a, b)
    kind = kind_named(a.kind)
    frames = [kind.load(kind.diff.timed_rows)(each) for each in (a, b)]
    for key in {"model", "variant"}.intersection(keys):
        parts = [without_phase(frame[key]) for frame in frames]
        if all(names.nunique() == 1 for names, _ in parts):
            name = " → ".join(dict.fromkeys(names.iloc[0] for names, _ in parts))
            frames = [frame.assign(**{key: name + endings}) for frame, (_, endings) in zip(frames, parts, strict=True)]
    before, after = (
        {tuple(None if pd.isna(row[key]) else row[key] for key in keys): row for row in frame.to_dict("records")}
        for frame in frames
    )
    return {key: (before.get(key, {}), after.get(key, {})) for key in {**after, **before}}


def goal_of(result: Result) -> tuple[str, int, float | None]:
    load = load_of(result.meta["options"])
    return load.goal, load.concurrency, load.rate


def timed_rows(result: Result) -> pd.DataFrame:
    """Those of a race, with the figure that its ratios are of in the median's place.

    A sweep's may each be from another host.
    """
    frame, statistic = result.frame, load_of(result.meta["options"]).statistic
    if "host" in frame:
        return by_phase(frame.assign(hardware=frame["host"].map(hardware_by_host(result))))
    if statistic is None or "samples" not in result.tables:
        return frame
    centres = [pooled_figure(statistic, calls_of(result, name), FINAL_ALPHA) for name in frame["variant"]]
    values, lows, highs = zip(*((each.value, each.low, each.high) for each in centres), strict=True)
    return by_phase(frame.assign(median_s=values, median_low_s=lows, median_high_s=highs))


def calls_of(result: Result, variant: str) -> list[list[float]]:
    """The warm ones, by process run."""
    samples = result.tables["samples"]
    own = samples[(samples["variant"] == variant) & ~samples["warmup"] & (samples.get("phase") != PROMPT)]
    return [list(times) for _, times in own.groupby("heat")["time_s"]]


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
