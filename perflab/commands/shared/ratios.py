"""Ratios, their verdicts and the output check, as columns and in words. Any frame with those columns will do."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import DIFFER, MATCH, NOT_CHECKED
from perflab.accuracy.scores import TOO_FEW
from perflab.core import units
from perflab.core.findings import as_findings
from perflab.core.result import Result
from perflab.render.view import Cell, Column, Tone

TONES: dict[str, Tone] = {"faster": "good", "slower": "bad", "wrong": "bad", "failed": "bad", "unclear": "doubt"}
BROKEN = {"wrong": "gives wrong outputs", "failed": "fails to run"}
_WIDEST = 100
# Rounding is much the same on any input. A larger error is not.
_ROUNDING = 1e-4
_MADE_UP = "That is on generated inputs, and real data may do worse."
# The columns that set the points of a sweep apart.
PLACES = ("model", "shape", "prompt_length", "batch", "concurrency", "rate")


def ratio_texts(ratio: float, low: float, high: float, verdict: str) -> tuple[str, str]:
    """The ratio and its interval, to the same decimal place. The ends are rounded outwards."""
    if math.isnan(ratio):
        return "", ""
    if ratio == low == high == 1:
        return "1", ""
    digits = units.supported_digits(ratio, low, high)
    places = max(0, digits - 1 - math.floor(math.log10(ratio)))
    if verdict in ("faster", "slower") and round(ratio, places) == 1:
        places += 1
    text = f"{ratio:.{places}f}"
    if not math.isfinite(high):
        return text, ""
    if high > _WIDEST * low and low < 1 < high:
        return text, "too wide"
    ends = math.floor(low * 10**places), math.ceil(high * 10**places)
    return text, " to ".join(f"{end / 10**places:.{places}f}" for end in ends)


def gain_texts(row: Mapping[Any, Any]) -> tuple[str, str]:
    """How many times as fast a row is, and the interval of that. As in a headline, it is of the printed ratio."""
    verdict, ends = row.get("verdict", "faster"), (row["ratio_low"], row["ratio_high"])
    printed = float(ratio_texts(row["ratio"], *ends, verdict)[0])
    gain, high, low = (1 / each if each else math.inf for each in (printed, *ends))
    return ratio_texts(gain, low, high, verdict)


def ratio_columns(frame: pd.DataFrame, title: str = "ratio", tones: dict[str, Tone] = TONES) -> list[Column]:
    rows = frame.to_dict("records")
    texts = [ratio_texts(row["ratio"], row["ratio_low"], row["ratio_high"], row["verdict"]) for row in rows]
    return [
        Column.of(title, [ratio for ratio, _ in texts]),
        Column.of("95% interval", [interval for _, interval in texts]),
        Column("verdict", [verdict_cell(row, tones) for row in rows], numeric=False),
    ]


def verdict_cell(row: Mapping[Any, Any], tones: dict[str, Tone] = TONES) -> Cell:
    if is_unchecked(row):
        return Cell(f"{row['verdict']}, {NOT_CHECKED}", "doubt")
    if row.get("outputs") == DIFFER and "max_error" not in row and row["verdict"] != "failed":
        return Cell(f"{row['verdict']}, other value", "doubt")
    if caveat_of(row):
        return Cell(f"{row['verdict']}, with a caveat", "doubt")
    return Cell(row["verdict"], tones.get(row["verdict"], "plain"))


def caveat_of(row: Mapping[Any, Any]) -> str:
    return caveat if isinstance(caveat := row.get("caveat"), str) else ""


def row_in_words(row: Mapping[Any, Any]) -> str:
    """As in `takes 12% less time`. It is worked out from the printed ratio, and so claims no further digit."""
    ratio = float(ratio_texts(row["ratio"], row["ratio_low"], row["ratio_high"], row["verdict"])[0])
    factor = max(ratio, 1 / ratio)
    if factor >= 2:
        return f"is {units.significant(factor, 2)} times as {'fast' if ratio < 1 else 'slow'}"
    return f"takes {round(abs(ratio - 1) * 100, 1):g}% {'less' if ratio < 1 else 'more'} time"


def row_names(frame: pd.DataFrame) -> list[str]:
    """Each row's variant, after whatever else it takes to tell the rows of a sweep apart."""
    keys = [key for key in PLACES if key in frame and frame[key].nunique() > 1]
    keys += ["variant"] * (not keys or frame["variant"].nunique() > 1)
    return [", ".join(place_in_words(key, row[key]) for key in keys) for row in frame.to_dict("records")]


def place_in_words(key: str, value: object) -> str:
    return f"{key.replace('_', ' ')} {value:g}" if key in PLACES[2:] else str(value)


def is_unchecked(row: Mapping[Any, Any]) -> bool:
    """Whether a model's row ran, and has no proof that its outputs are right."""
    ran = row["verdict"] not in ("failed", "wrong", "gone")
    return ran and "max_error" in row and row.get("outputs") == NOT_CHECKED


def rows_in_words(frame: pd.DataFrame, result: Result) -> str:
    """The output check of these rows of the result."""
    if "outputs" not in frame or "max_error" not in frame:
        return ""
    rows = [row for row in frame.to_dict("records") if row["verdict"] not in ("failed", "gone")]
    right = [row for row in rows if row["outputs"] == MATCH]
    unchecked = sum(map(is_unchecked, rows))
    said = [
        f"Outputs are not checked{'' if unchecked == len(rows) else ' in ' + units.counted(unchecked, 'row')}."
    ] * bool(unchecked)
    if right:
        figure = "metric" if "metric" in frame else "max_error"
        worst = max(right, key=lambda row: row[figure])
        subject = "Outputs" if len(right) == len(rows) else "The other rows' outputs"
        if isinstance(account := worst.get("accuracy"), str):
            said.append(f"{subject} match: {account}.")
        else:
            said.append(_match(subject, worst[figure], worst.get("error_limit"), figure.replace("_", " ")))
        said += [_MADE_UP] * _is_made_up(right, result)
    return " ".join(said)


def _is_made_up(rows: Sequence[Mapping[Any, Any]], result: Result) -> bool:
    return is_generated(result) and not all(row["max_error"] <= _ROUNDING for row in rows)


def is_unsure(frame: pd.DataFrame, result: Result) -> bool:
    """Whether the match of these rows rests on too few samples, or on generated ones though it is lossy."""
    if "max_error" not in frame:
        return False
    rows = frame.to_dict("records")
    return _is_made_up(rows, result) or any(TOO_FEW in str(row.get("accuracy")) for row in rows)


def is_generated(result: Result) -> bool:
    """Whether its outputs were checked on made-up inputs alone."""
    if result.meta.get("options", {}).get("samples") or (inputs := result.tables.get("inputs")) is None:
        return any(each.kind == "generated" for each in as_findings(result.findings))
    return "generated" in inputs and len(inputs) > 0 and bool(inputs["generated"].all())


def meta_in_words(result: Result) -> str:
    """For a command that checks one model."""
    meta = result.meta
    if meta.get("outputs") == NOT_CHECKED:
        return "Outputs are not checked."
    made_up = f" {_MADE_UP}" * is_generated(result)
    if meta.get("accuracy"):
        return f"Outputs match: {meta['accuracy']}.{made_up}"
    if meta.get("max_error") is None:
        return ""
    limit, cases = meta.get("error_limit") or meta["options"]["tolerance"], len(result.tables.get("checks", ()))
    return _match(f"On {units.counted(cases, 'input')}, outputs", meta["max_error"], limit, "max error") + made_up


def _match(subject: str, error: float, limit: float | None, figure: str) -> str:
    within = "" if limit is None or not error <= limit else f", within the limit of {limit:.2g}"
    return f"{subject} match: {figure} {error:.2g}{within}."
