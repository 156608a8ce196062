"""The output check in words, for the lead of any view. Results from before the `outputs` column say nothing here."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import MATCH, NOT_CHECKED
from perflab.core import units


def is_unchecked(row: Mapping[Any, Any]) -> bool:
    """Whether a model's row ran, and has no proof that its outputs are right."""
    ran = row["verdict"] not in ("failed", "wrong", "gone")
    return ran and "max_error" in row and row.get("outputs") == NOT_CHECKED


def rows_in_words(frame: pd.DataFrame) -> str:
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
        said.append(_match(subject, worst[figure], worst.get("error_limit"), figure.replace("_", " ")))
    return " ".join(said)


def meta_in_words(meta: Mapping[str, Any], cases: int) -> str:
    """For a command that checks one model."""
    if meta.get("outputs") == NOT_CHECKED:
        return "Outputs are not checked."
    if meta.get("max_error") is None:
        return ""
    limit = meta.get("error_limit") or meta["options"]["tolerance"]
    return _match(f"On {units.counted(cases, 'input')}, outputs", meta["max_error"], limit, "max error")


def _match(subject: str, error: float, limit: float | None, figure: str) -> str:
    within = "" if limit is None or math.isnan(limit) else f", within the limit of {limit:.2g}"
    return f"{subject} match: {figure} {error:.2g}{within}."
