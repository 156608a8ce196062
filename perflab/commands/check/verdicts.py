"""Whether a result passes against a baseline."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import DIFFER, MATCH, NOT_CHECKED, listed
from perflab.accuracy.fingerprints import Fingerprint, compare_fingerprints, fingerprints_in
from perflab.accuracy.metrics.max_error import limit_of
from perflab.commands.diff.circumstances import other_hardware, warnings_on
from perflab.commands.diff.times import DRIFT, diff_times, inputs_of, matched_rows, timed_rows
from perflab.commands.shared.explaining import offer_layers
from perflab.commands.shared.generation_view import without_phase
from perflab.commands.shared.ratios import PLACES
from perflab.commands.size.diff import diff_sizes
from perflab.commands.syntax.definition import given_values
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.findings import advice, caveats, faults
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.timing.load import load_of

Row = Mapping[Any, Any]
_TIMES = ("before_s", "after_s", "ratio", "ratio_low", "ratio_high")
_COLUMNS = dict.fromkeys(_TIMES, float) | {"verdict": TEXT, "max_error": float, "paired": bool, "passed": bool}
_COLUMNS |= {"error": TEXT, "outputs": TEXT, "reason": TEXT, "compared": bool, "regressed": bool, "unchanged": bool}
# A row that was wrong in the baseline too may be this many times as far off, unless that could hide anything.
_LEEWAY, _HIDES_ALL = 2, 0.5
_MEASURES = {"error_limit": float, "metric": float, "accuracy": TEXT}
_TAIL = dict.fromkeys(("p95_ratio", "p95_ratio_low", "p95_ratio_high"), float)
_MOST_REASONS = 4
_RENEW = (
    "To renew the baseline, run the model that you trust again, on --inputs that it gives real answers for, and export "
    "the result. To gate on time alone, pass --no-check."
)


def check_sizes(result: Result, baseline: Result, share: float | None, most_bytes: float | None) -> Result:
    before, after = baseline.meta["file_bytes"], result.meta["file_bytes"]
    allowed = math.floor(most_bytes if share is None else share * before)  # type: ignore[arg-type]
    changes, passed = diff_sizes(baseline, result), bool(after - before <= allowed)
    row = {"label": result.name, "before_bytes": before, "after_bytes": after, "change_bytes": after - before}
    frame = pd.DataFrame([row | {"allowed_bytes": allowed, "passed": passed}])
    options = {"threshold": share, "threshold_bytes": most_bytes}
    return _checked(result, baseline, {"checks": frame, "changes": changes.frame}, options, changes.findings)


def stored_rows(result: Result, baseline: Result, threshold: float, check: bool) -> list[dict[str, Any]]:
    """From the stored figures alone. All of the interval must be beyond the threshold, and beyond what drift can do."""
    if inputs_of(result) != inputs_of(baseline) and result.kind != "sweep":
        raise PerflabError(f"{result.name!r} and its baseline ran on inputs of different names, shapes or types.")
    table = diff_times(baseline, result).frame
    pairs = list(matched_rows(baseline, result).values())
    if not any(before and after for before, after in pairs) and not table["verdict"].isin(["wrong", "failed"]).any():
        raise PerflabError(f"{result.name!r} and its baseline have no row in common, so there is nothing to check.")
    if elsewhere := other_hardware(baseline, result) and result.kind != "sweep":
        table.loc[table["verdict"].isin(["faster", "slower", "same"]), "verdict"] = "unclear"
    rows = []
    for row, (before, after) in zip(table.to_dict("records"), pairs, strict=True):
        row |= {"paired": False, "error": after.get("error"), "unchanged": _is_same(before, after)}
        row |= {key: after.get(key) for key in ("max_error", "outputs", "reason", *_MEASURES.keys() & after.keys())}
        if "max_error" not in baseline.frame:
            # Code has no reference, only its rivals' values.
            if check and (before.get("outputs"), after.get("outputs")) == (MATCH, DIFFER):
                row |= {"verdict": "wrong", "reason": "its value differs from its rival's"}
        elif not check:
            row["outputs"] = DIFFER if row["verdict"] == "wrong" else NOT_CHECKED
        elif before and after and row["verdict"] != "failed":
            row |= _stored_outputs(row, before, after, baseline, result)
        alike = before.get("hardware") == after.get("hardware") and not elsewhere
        regressed = alike and row["ratio_low"] > 1 + max(threshold, DRIFT)
        rows.append(_decided(row, before, regressed, check and "max_error" in baseline.frame))
    return rows


def raced_rows(name: str, race: Result, before: Row, threshold: float, check: bool) -> Iterator[dict[str, Any]]:
    """From a race of the baseline and its successor, one for each phase. `before` is the baseline's stored row."""
    timed = timed_rows(race)
    for ending, pair in timed.groupby(without_phase(timed["variant"])[1], sort=False):
        yield _raced_row(f"{name}{ending}", race, pair, before, threshold, check)


def _raced_row(
    name: str, race: Result, pair: pd.DataFrame, before: Row, threshold: float, check: bool
) -> dict[str, Any]:
    old, new = pair.to_dict("records")
    row = {"variant": name, "before_s": old["median_s"], "after_s": new["median_s"], "paired": True}
    row |= {key: new[key] for key in (*_TIMES[2:], "verdict", "max_error", "error", "outputs", "reason")}
    row |= {"unchanged": _is_same(old, new), "notes": race.meta["output_notes"].get(new["variant"], ())}
    regressed = new["ratio_low"] > 1 and new["ratio"] > 1 + threshold
    if "p95_ratio" in new:
        row |= {key: new[key] for key in _TAIL}
        row["tail_regressed"] = new["p95_ratio_low"] > 1 and new["p95_ratio"] > 1 + threshold and not regressed
        regressed |= row["tail_regressed"]
    row |= {key: new[key] for key in _MEASURES if key in new}
    hides_all = not old["max_error"] < _HIDES_ALL
    return _decided(row, {**before, "max_error": math.nan if hides_all else old["max_error"]}, regressed, check)


def _stored_outputs(row: Row, before: Row, after: Row, baseline: Result, result: Result) -> dict[str, Any]:
    """Each row was held to its own result's reference, so it is the two references that are compared."""
    old, new = (_fingerprints_at(row, each) for each in (baseline, result))
    found = compare_fingerprints(old, new, limit_of(baseline.meta["options"])).needing_all()
    if found.differs:
        return {
            "verdict": "wrong",
            "outputs": DIFFER,
            "reason": found.mismatch,
            "max_error": found.error,
            "changed": True,
        }
    gaps = [*found.gaps, *(each.get("reason") for each in (after, before) if each.get("outputs") == NOT_CHECKED)]
    if gaps:
        return {"outputs": NOT_CHECKED, "reason": gaps[0]}
    return {"max_error": max(found.error, after["max_error"]), "notes": found.notes}


def _fingerprints_at(row: Row, result: Result) -> list[Fingerprint]:
    """A sweep has them for each point. A lone model is the same one under any name."""
    if (table := result.tables.get("fingerprints")) is None:
        return []
    for key in (key for key in PLACES if key in table and result.frame[key].nunique() > 1):
        table = table[table[key] == row[key]]
    return fingerprints_in(table)


def _is_same(before: Row, after: Row) -> bool:
    return isinstance(before.get("digest"), str) and before["digest"] == after.get("digest")


def _decided(row: dict[str, Any], before: Row, regressed: bool, needs_outputs: bool) -> dict[str, Any]:
    """Whatever isn't shown to be as good as it was fails. Only the stored baseline can say that a row failed then."""
    verdict, then = row["verdict"], before.get("verdict")
    compared = verdict not in ("new", "gone", "failed") and then not in (None, "failed")
    if verdict == "failed":
        passed = then == "failed"
    elif verdict == "wrong":
        no_worse = row["unchanged"] or (row["max_error"] or 0) <= _LEEWAY * before.get("max_error", math.nan) < math.inf
        passed = then == "wrong" and no_worse and not row.get("changed")
    else:
        passed = True
    unproven = needs_outputs and row["outputs"] == NOT_CHECKED and verdict not in ("new", "gone", "failed")
    return row | {
        "compared": compared,
        "regressed": regressed,
        "passed": passed and (row["unchanged"] or not (regressed or unproven)),
    }


def check_times(
    result: Result,
    baseline: Result,
    rows: Sequence[Row],
    threshold: float,
    notes: Sequence[str],
    check: bool,
    remarks: Sequence[str] = (),
) -> Result:
    frame = pd.DataFrame(list(rows))
    keys = [name for name in (*PLACES, "variant") if name in frame]
    columns = _COLUMNS | {name: kind for name, kind in (_MEASURES | _TAIL).items() if name in frame}
    frame = frame.reindex(columns=[*keys, *columns]).astype(columns)
    compared = frame[frame["compared"]]
    findings: list[str] = [*faults("failed check", *_faults(frame, check))]
    for row in (row for row in rows if row.get("tail_regressed") and not row["passed"]):
        findings += faults("tail", f"The p95 of {row['variant']!r} is {row['p95_ratio']:.2f} times the baseline's.")
    findings += caveats("metric", *dict.fromkeys(remarks))
    if changes := list(dict.fromkeys(note for row in rows for note in row.get("notes", ()))):
        findings.append(f"Against the baseline, {listed(changes)}.")
    if compared.empty:
        findings += faults("no row", "No row could be compared with the baseline's, so the check fails.")
    if left_out := (~frame["compared"] & frame["passed"]).sum():
        findings += caveats(
            "undecided", f"{units.counted(left_out, 'row')} went unchecked: new, gone, or failed before too."
        )
    if (compared["outputs"] == NOT_CHECKED).any() and not check and "max_error" in baseline.frame:
        findings += caveats("not checked", "Outputs were not compared with the baseline's.")
    if same := compared["unchanged"].sum():
        findings.append(
            f"In {units.counted(same, 'row')} the model's file, its settings and the engine's version are the "
            "baseline's, so any change of time is the machine's."
        )
    if not compared["paired"].all():
        limit = units.percent(max(threshold, DRIFT))
        findings += dict.fromkeys(notes)
        if other_hardware(baseline, result) and baseline.kind != "sweep":
            findings += caveats(
                "undecided",
                "Times from different hardware can't show a regression, so only wrong outputs and failures count.",
            )
        else:
            findings.append(
                f"Stored times were compared, which are not paired. Only a whole interval beyond {limit} fails."
            )
        findings += warnings_on(baseline, result)
    if (compared["passed"] & ~compared["unchanged"] & (compared["ratio_high"].fillna(math.inf) > 1 + threshold)).any():
        findings += caveats(
            "undecided", "A regression is not shown, but neither is it ruled out. A larger --budget narrows the doubt."
        )
    if ((frame["verdict"] == "wrong") & ~frame["passed"]).any() and "max_error" in baseline.frame:
        findings += advice("layers", _offer(result, baseline))
    options = {"threshold": threshold, "check": check, **load_of(baseline.meta["options"]).options()}
    options |= {"prompts": count} if (count := baseline.meta["options"].get("prompts")) else {}
    checked = _checked(result, baseline, {"checks": frame}, options, findings)
    checked.meta["passed"] &= not compared.empty
    return checked


def _offer(result: Result, baseline: Result) -> str:
    """A model that was written over can't be held against its older self."""
    values = given_values()
    old, new = (
        values.get("baseline_model") or baseline.meta.get("model"),
        result.meta.get("model") or values.get("result"),
    )
    if not old or not new or str(old) == str(new):
        return "With the baseline's model at hand, `%perflab layers OLD NEW` shows where the two part."
    return offer_layers({}, a=old, b=new)


def _faults(frame: pd.DataFrame, check: bool) -> Iterator[str]:
    yield from list(
        dict.fromkeys(f"{row.variant!r} failed: {row.error}" for row in frame.dropna(subset="error").itertuples())
    )[:_MOST_REASONS]
    wrong = frame[frame["verdict"] == "wrong"].dropna(subset="reason")
    wrong = wrong.assign(variant=without_phase(wrong["variant"])[0]).drop_duplicates(["variant", "passed"])
    for row in wrong[:_MOST_REASONS].itertuples():
        yield f"{row.variant!r} is wrong{', as it was in the baseline' * row.passed}: {row.reason}."
    if check and not wrong["passed"].all():
        yield "If the outputs are meant to differ, renew the baseline from the new model, or pass --no-check."
    unproven = frame[(frame["outputs"] == NOT_CHECKED) & ~frame["passed"] & (frame["verdict"] != "failed")]
    if check and len(reasons := unproven["reason"].dropna().unique()):
        yield f"The outputs can't be compared with the baseline's: {listed(list(reasons))}. {_RENEW}"


def _checked(
    result: Result, baseline: Result, tables: dict[str, pd.DataFrame], options: dict[str, Any], findings: list[str]
) -> Result:
    meta = {"of": baseline.kind, "passed": bool(tables["checks"]["passed"].all()), "options": options}
    meta |= {"baseline": {"id": baseline.id, "name": baseline.name}, "versions": result.meta.get("versions", {})}
    return Result("check", f"{result.name} against {baseline.name}", tables, meta, findings)
