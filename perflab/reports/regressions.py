"""Whether a result passes against a baseline."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from perflab.binary.difference import diff_sizes
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.reports.circumstances import other_hardware, warnings_on
from perflab.reports.time_differences import DRIFT, diff_times, inputs_of

_NUMBERS = ("before_s", "after_s", "ratio", "ratio_low", "ratio_high", "max_error")


def check_sizes(result: Result, baseline: Result, share: float | None, most_bytes: float | None) -> Result:
    before, after = baseline.meta["file_bytes"], result.meta["file_bytes"]
    allowed = math.floor(most_bytes if share is None else share * before)  # type: ignore[arg-type]
    changes, passed = diff_sizes(baseline, result), bool(after - before <= allowed)
    row = {"label": result.name, "before_bytes": before, "after_bytes": after, "change_bytes": after - before}
    frame = pd.DataFrame([row | {"allowed_bytes": allowed, "passed": passed}])
    options = {"threshold": share, "threshold_bytes": most_bytes}
    return _checked(result, baseline, {"checks": frame, "changes": changes.frame}, options, changes.findings)


def stored_rows(result: Result, baseline: Result, threshold: float) -> pd.DataFrame:
    """From the stored times alone. All of the interval must be beyond the threshold, and beyond what drift can do."""
    if inputs_of(result) != inputs_of(baseline) and result.kind != "sweep":
        raise PerflabError(f"{result.name!r} and its baseline ran on inputs of different names, shapes or types.")
    table = diff_times(baseline, result).frame
    if table["verdict"].isin(["new", "gone"]).all():
        raise PerflabError(f"{result.name!r} and its baseline have no row in common, so there is nothing to check.")
    regressed = table["ratio_low"] > 1 + max(threshold, DRIFT)
    if other_hardware(baseline, result) and result.kind != "sweep":
        table.loc[table["verdict"].isin(["faster", "slower", "same"]), "verdict"] = "unclear"
    broke = (table["verdict"] == "wrong") | ((table["verdict"] == "failed") & table["before_s"].notna())
    return table.assign(paired=False, passed=~(regressed & (table["verdict"] == "slower")) & ~broke)


def raced_row(name: str, race: Result, threshold: float) -> dict[str, Any]:
    """From a race of the baseline and its successor. What failed before too is no regression."""
    old, new = race.frame.to_dict("records")
    regressed = new["ratio_low"] > 1 and new["ratio"] > 1 + threshold
    row = {"variant": name, "before_s": old["median_s"], "after_s": new["median_s"]}
    row |= {key: new[key] for key in ("ratio", "ratio_low", "ratio_high", "verdict", "max_error", "error")}
    broke = new["verdict"] == "wrong" or (new["verdict"] == "failed" and old["verdict"] != "failed")
    return row | {"paired": True, "passed": not (regressed or broke)}


def check_times(
    result: Result, baseline: Result, rows: Sequence[Mapping[Any, Any]], threshold: float, notes: Sequence[str]
) -> Result:
    frame = pd.DataFrame(list(rows))
    keys = [name for name in ("model", "shape", "batch", "variant") if name in frame]
    frame = frame.reindex(columns=[*keys, *_NUMBERS[:-1], "verdict", "max_error", "paired", "passed", "error"])
    frame = frame.astype(dict.fromkeys(_NUMBERS, float) | {"error": "str"})
    left_out = frame["verdict"].isin(["new", "gone"]) | ((frame["verdict"] == "failed") & frame["passed"])
    compared = frame[~left_out]
    findings = [f"{row.variant!r} failed: {row.error}" for row in frame.dropna(subset="error").itertuples()]
    if (frame["verdict"] == "wrong").any() and frame["paired"].any():
        findings.append(
            "Outputs are held to those of the baseline's model. If they are meant to differ, pass --no-check."
        )
    if left_out.any():
        findings.append(f"{units.counted(left_out.sum(), 'row')} went unchecked: new, gone, or failed before too.")
    if (compared["max_error"].isna() & compared["passed"]).any() and baseline.kind in ("run", "tune"):
        findings.append("Outputs were not compared with the baseline's.")
    if not compared["paired"].all():
        limit = units.percent(max(threshold, DRIFT))
        findings += dict.fromkeys(notes)
        findings.append(
            "Times from different hardware can't show a regression, so only wrong outputs and failures count."
            if other_hardware(baseline, result) and baseline.kind != "sweep"
            else f"Stored times were compared, which are not paired. Only a whole interval beyond {limit} fails."
        )
        findings += warnings_on(baseline, result)
    doubtful = compared[compared["passed"] & (compared["ratio_high"].fillna(math.inf) > 1 + threshold)]
    if len(doubtful):
        findings.append("A regression is not shown, but neither is it ruled out. A larger --budget narrows the doubt.")
    return _checked(result, baseline, {"checks": frame}, {"threshold": threshold}, findings)


def _checked(
    result: Result, baseline: Result, tables: dict[str, pd.DataFrame], options: dict[str, Any], findings: list[str]
) -> Result:
    meta = {"of": baseline.kind, "passed": bool(tables["checks"]["passed"].all()), "options": options}
    meta |= {"baseline": {"id": baseline.id, "name": baseline.name}, "versions": result.meta.get("versions", {})}
    return Result("check", f"{result.name} against {baseline.name}", tables, meta, findings)
