"""The few numbers that stand for a result in a listing and in a trend, so that neither has to open its tables."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from perflab.core.result import Result

_MOST = 12
# By kind: what to call the sum, and the column to add up.
_SUMS = {
    "profile": (("total time", "self_s"), ("peak memory", "self_bytes")),
    "trace": (("time in spans", "self_s"),),
    "convert": (("conversion", "seconds"),),
    "optimize": (("time in passes", "seconds"),),
    "size": (("file size", "file_bytes"),),
}


class Headline(NamedTuple):
    """`unit` is `s` or `bytes`. `low` and `high` are the ends of a 95% interval, where there is one."""

    label: str
    unit: str
    value: float
    low: float | None = None
    high: float | None = None
    verdict: str = ""


def headlines_of(result: Result) -> list[Headline]:
    found = (each for each in _candidates(result) if math.isfinite(each.value) and each.value > 0)
    return list(found)[:_MOST]


def _candidates(result: Result) -> Iterator[Headline]:
    frame = result.frame
    if result.kind != "diff" and {"variant", "median_s"} <= set(frame):
        # A sweep has each variant at many points.
        names = [each for each in result.meta.get("axes", ()) if each in frame] or ["variant"]
        for row in frame[:_MOST].to_dict("records"):
            low, high = (_finite(row.get(f"median_{end}_s")) for end in ("low", "high"))
            label = ", ".join(str(row[name]) for name in names)
            yield Headline(label, "s", _finite(row["median_s"]) or 0.0, low, high, str(row.get("verdict", "")))
    elif result.kind == "ops" and {"variant", "per_run_s"} <= set(frame):
        for variant, seconds in frame.groupby("variant", sort=False)["per_run_s"].sum().items():
            yield Headline(str(variant), "s", float(seconds))
    for label, column in _SUMS.get(result.kind, ()):
        if column in frame:
            yield Headline(label, "bytes" if column.endswith("bytes") else "s", _finite(frame[column].sum()) or 0.0)


def _finite(value: object) -> float | None:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None
