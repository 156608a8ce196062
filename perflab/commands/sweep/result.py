"""The points of a sweep as one result."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import NOT_CHECKED, listed
from perflab.commands.shared.explaining import offer_layers
from perflab.commands.shared.ratios import PLACES
from perflab.commands.sweep.measuring import TABLES
from perflab.commands.sweep.points import Point
from perflab.commands.syntax.definition import given_values
from perflab.core import units
from perflab.core.findings import advice, caveats, faults
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.models.sources import label, short_label
from perflab.runner.checking.summary import UNCHECKED
from perflab.timing.load import Load
from perflab.workloads.inputs.shapes import assumed_sizes

_FIRST = {
    **dict.fromkeys((*PLACES, "variant", "host"), TEXT),
    **dict.fromkeys(PLACES[2:], "float64"),
    **dict.fromkeys(("median_s", "p95_s", "samples", "ratio", "ratio_low", "ratio_high"), "float64"),
    "verdict": TEXT,
    **dict.fromkeys(("max_error", "load_s", "peak_rss_bytes", "threads", "throughput_per_s", "items_per_s"), "float64"),
    **dict.fromkeys(("median_low_s", "median_high_s"), "float64"),
    "error": TEXT,
    "error_limit": "float64",
    **dict.fromkeys(("outputs", "reason", "digest"), TEXT),
}
_LOADS = ("concurrency", "rate")
_MOST_CAUSES, _MOST_ALIKE = 4, 2


def sweep_result(
    ended: Sequence[tuple[Point, Result]],
    points: Sequence[Point],
    resumed: Sequence[Result],
    lost: int,
    transfers: Sequence[tuple[str, str, int]],
) -> Result:
    loads = [name for name in _LOADS if any(getattr(each.load, name) != getattr(Load(), name) for each in points)]
    optional = [*loads, *["prompt_length"] * bool(points[0].prompt_length)]
    tables = {name: _joined(ended, name, loads) for name in TABLES}
    frame, first = tables["summary"], points[0]
    kinds = {name: kind for name, kind in _FIRST.items() if name in optional or name not in (*_LOADS, "prompt_length")}
    frame = frame.reindex(columns=[*kinds, *(name for name in frame if name not in kinds)]).astype(kinds)
    frame["items_per_s"] = frame["throughput_per_s"] * frame["batch"]
    whole = [
        name
        for name in ("prompt_length", "batch", "samples", "concurrency")
        if name in frame and frame[name].notna().all()
    ]
    tables["summary"] = frame = frame.astype(dict.fromkeys(whole, "int64"))
    tables = {name: table for name, table in tables.items() if len(table.columns)}
    measured = [result.meta for _, result in ended if "host" in result.meta]
    hosts = [{"host": meta["host"], **meta["machine"]} for meta in measured]
    tables["hosts"] = pd.DataFrame(hosts, columns=None if hosts else ["host"]).drop_duplicates(ignore_index=True)
    kinds = {"host": TEXT, "digest": TEXT, "model_bytes": "int64"}
    tables["transfers"] = pd.DataFrame(transfers, columns=list(kinds)).astype(kinds)
    meta: dict[str, Any] = {
        "axes": [axis for axis in (*PLACES, "variant") if axis in frame and frame[axis].nunique() > 1],
        "points": len(points),
        "resumed": len(resumed),
        "ended": "done" if len(ended) == len(points) else "interrupt",
        "variants": {name: {k: v for k, v in own.items() if k != "model"} for name, own in first.variants.items()},
        "options": {"budget": first.budget, "margin": first.margin, **_check_options(first, measured)},
        "versions": {name: version for meta in measured for name, version in meta["versions"].items()},
    }
    if first.prompts:
        meta["options"] |= {"prompts": len(first.prompts), "new_tokens": first.prompts.new_tokens}
    findings: list[str] = [*caveats("points", *_findings(frame, ended, len(points), resumed, lost))]
    titles = list(dict.fromkeys(point.title for point in points))
    return Result(
        "sweep", titles[0] if len(titles) == 1 else units.counted(len(titles), "model"), tables, meta, findings
    )


def _check_options(point: Point, measured: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Models of several precisions have several default limits. The finest stands for all, as noise can raise it."""
    limits = [meta["options"]["tolerance"] for meta in measured if "options" in meta]
    if point.terms is None:
        return {"tolerance": None, "check": False}
    tolerance = min(limits, default=point.terms.limit("float32").tolerance)
    metric = point.terms.metric
    options = {"tolerance": tolerance, "check": True, "follows_noise": point.terms.tolerance is None and not metric}
    return options | {"metric": metric and metric.name, "aggregate": point.terms.aggregate}


def _joined(ended: Sequence[tuple[Point, Result]], name: str, loads: list[str]) -> pd.DataFrame:
    parts = []
    for point, result in ended:
        if (table := result.tables.get(name)) is not None:
            if name == "summary":
                table = table.set_index("variant").loc[list(point.variants)].reset_index()
                table["host"] = result.meta.get("host")
            table = table.drop(columns="model", errors="ignore").rename(columns={"shape": "sizes"})
            place = {"model": point.title, "shape": point.shape, "batch": result.meta["batch"] or float("nan")}
            place |= {"prompt_length": point.prompt_length} if point.prompt_length else {}
            place |= {each: getattr(point.load, each) for each in loads}
            parts.append(table.assign(**place)[[*place, *table]])
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _offer(ended: Sequence[tuple[Point, Result]]) -> str:
    """For the first row that is wrong. A point knows its models only by their contents."""
    point, name = next(
        (point, row.variant) for point, own in ended for row in own.frame.itertuples() if row.verdict == "wrong"
    )
    values = given_values()
    listed_models = spec.get("models") if isinstance(spec := values.get("spec"), dict) else None
    models = [
        spec,
        *(each for own in (values.get("models"), listed_models) if isinstance(own, list | tuple) for each in own),
    ]
    model = next(
        (each for each in models if each is not None and point.title in (label(each), short_label(each))), point.title
    )
    other = (values.get("variants") or {}).get(name, {}).get("model")
    return offer_layers(point.variants[name], a=model, b=other, shapes=point.shapes)


def _findings(
    frame: pd.DataFrame, ended: Sequence[tuple[Point, Result]], points: int, resumed: Sequence[Result], lost: int
) -> Iterator[str]:
    if len(ended) < points or lost:
        why = f"Interrupted after {len(ended)}" if len(ended) < points else f"The executor lost {lost}"
        text = f"{why} of {units.counted(points, 'point')}. The same command goes on with those that are left."
        yield from faults("unfinished", text)
    causes = frame["error"].value_counts()
    for cause, count in causes[:_MOST_CAUSES].items():
        yield from faults("failed", f"{units.counted(count, 'row')} failed: {cause}")
    if wrong := (frame["verdict"] == "wrong").sum():
        reason = frame.loc[frame["verdict"] == "wrong", "reason"].iloc[0]
        rows = units.counted(wrong, "row")
        yield from faults(
            "wrong", f"{rows} gave wrong outputs. In the first, {reason}. `bisect` finds the pass to blame."
        )
        yield from advice("layers", _offer(ended))
    if len(gaps := frame.loc[frame["outputs"] == NOT_CHECKED, "reason"].dropna()):
        yield f"In {units.counted(len(gaps), 'row')}, outputs count as not checked: {listed(list(gaps.unique()))}."
    by_kind: dict[str, list[str]] = {}
    for point, result in ended:
        for text, kind in result.meta.get("said", ()):
            where = f"At {point.load.rate:g} a second, " if kind == "overload" else ""
            by_kind.setdefault(kind, []).append(where + text)
    for kind, texts in by_kind.items():
        distinct = list(dict.fromkeys(texts))
        more = [f"And {len(distinct) - _MOST_ALIKE} more like that."] * (len(distinct) > _MOST_ALIKE)
        yield from caveats(kind, " ".join([*distinct[:_MOST_ALIKE], *more]))
    if resumed:
        since = min(each.created for each in resumed)
        yield (
            f"{units.counted(len(resumed), 'point')} came from an unfinished sweep of {since:%Y-%m-%d %H:%M} UTC. "
            "--fresh measures all anew."
        )
    measured = [result.meta for _, result in ended if "host" in result.meta]
    if len({repr([meta["machine"][key] for key in ("processor", "cores")]) for meta in measured}) > 1:
        yield "The hosts differ. A ratio is always from one host, but compare times only between rows of one."
    versions = {pair for meta in measured for pair in meta["versions"].items()}
    if mixed := sorted({name for name, _ in versions if sum(other == name for other, _ in versions) > 1}):
        yield f"The points ran with different versions of {', '.join(mixed)}."
    if busy := sum(result.meta.get("busy", False) for _, result in ended):
        yield f"The machine was busy during {units.counted(busy, 'point')}. Ratios allow for that; times may be high."
    if ended[0][0].terms is None:
        yield UNCHECKED
    yield from assumed_sizes({name: size for meta in measured for name, size in meta.get("assumed", {}).items()})
