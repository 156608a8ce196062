"""Whether two results measured the same work in the same way. If not, a change between them is no gain."""

from dataclasses import replace

import msgspec
import pandas as pd

from perflab.commands.diff.times import matched_rows
from perflab.core.findings import as_findings
from perflab.core.result import Result
from perflab.store import circumstances

UNLIKE = "not comparable"
_JUDGED = ("faster", "slower", "same", "unclear", "smaller", "larger")
_MOST_NAMED = 3


def unlikenesses(a: Result, b: Result, found: Result) -> list[str]:
    """Clauses. A sweep's rows each have their own host, and a tuning is there to change the variants' settings."""
    ignored: dict[str, object] = {"variants": {}} if a.kind == "tune" else {}
    if "host" in a.frame or not is_timed(found):
        ignored |= {"machine": {}, "origin": ""}
    sides = (msgspec.structs.replace(circumstances.circumstances_of(each), **ignored) for each in (a, b))
    clauses = circumstances.unlikenesses(*sides)
    if (elsewhere := on_other_hosts(a, b, found)).any() and elsewhere[found.frame["ratio"].notna()].all():
        clauses.append("the hosts' hardware")
    return clauses[:_MOST_NAMED]


def is_timed(found: Result) -> bool:
    return any(name == "ratio" or name.endswith("_s") for name in map(str, found.frame))


def has_gains(found: Result) -> bool:
    """A diff of sizes, or of which layers diverge, holds on any machine."""
    return is_timed(found) or "verdict" in found.frame


def on_other_hosts(a: Result, b: Result, found: Result) -> pd.Series:
    """By row of the diff."""
    if "host" not in a.frame or "ratio" not in found.frame:
        return pd.Series(False, found.frame.index)
    pairs = matched_rows(a, b).values()
    return pd.Series(
        [bool(was and now) and was["hardware"] != now["hardware"] for was, now in pairs], found.frame.index
    )


def without_gains(found: Result, rows: pd.Series | None = None) -> Result:
    """In those `rows`, or else in all of it. What is wrong or fails now still says so."""
    frame, chosen = found.frame, pd.Series(True, found.frame.index) if rows is None else rows
    if "ratio" in frame:
        frame.loc[chosen, ["ratio", "ratio_low", "ratio_high"]] = float("nan")
    if "verdict" in frame:
        frame["verdict"] = frame["verdict"].mask(chosen & frame["verdict"].isin(_JUDGED), UNLIKE)
    kept = [each for each in as_findings(found.findings) if rows is not None or each.kind != "change"]
    return replace(found, findings=list(kept))
