"""A race's measurements as frames: the raw samples, and a row for each variant."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perflab.core.frames import TEXT
from perflab.timing.intervals import FINAL_ALPHA, Estimate, judge
from perflab.timing.measurements import Measurements, Steady
from perflab.timing.pooling import Percentile, pooled_ratio
from perflab.timing.turns import CALL

_PERCENTILES = {"median_s": 0.5, "p90_s": 0.9, "p95_s": 0.95, "p99_s": 0.99}
_LEEWAY = 0.25


class Standing(NamedTuple):
    """Where a variant stands in a race that is still going."""

    variant: str
    median_s: float
    ratio: Estimate
    samples: int
    state: str


def standings(measurements: Measurements) -> list[Standing]:
    steady, rows = measurements.steady(), []
    times: dict[str, list[float]] = {name: [] for name in measurements.variants}
    for turn in measurements.turns:
        times[turn.variant] += turn.times if turn.round not in steady.cold_rounds else ()
    for name in measurements.variants:
        row = _verdict(name, steady, 0)
        state = "failed" if name in measurements.failures else "done" if name in measurements.retired else "measuring"
        ratio = Estimate(row["ratio"], row["ratio_low"], row["ratio_high"])
        rows.append(Standing(name, float(np.median(times[name] or math.nan)), ratio, len(times[name]), state))
    return rows


def race_tables(measurements: Measurements, margin: float) -> dict[str, pd.DataFrame]:
    steady = measurements.steady()
    samples = _samples(measurements, steady)
    warm = warm_samples(samples, measurements)
    rows = [
        _verdict(name, steady, margin) | _figures(name, steady, warm[warm["variant"] == name])
        for name in measurements.variants
    ]
    first = ["variant", "median_s", "p95_s", "samples", "ratio", "ratio_low", "ratio_high", "verdict"]
    summary = pd.DataFrame(rows).astype({"error": TEXT})
    summary = summary[first + [column for column in summary if column not in first]]
    failures = [(name, *measurements.failures[name]) for name in measurements.variants if name in measurements.failures]
    return {
        "summary": summary,
        "samples": samples,
        "failures": pd.DataFrame(failures, columns=["variant", "error", "detail"], dtype=TEXT),
    }


def warm_samples(samples: pd.DataFrame, measurements: Measurements) -> pd.DataFrame:
    """Those that the figures rest on."""
    return samples[~samples["warmup"] & (samples.get("phase", measurements.phase) == measurements.phase)]


def _samples(measurements: Measurements, steady: Steady) -> pd.DataFrame:
    turns = [*measurements.turns, *measurements.other_phases]
    counts = np.array([len(turn.times) for turn in turns], dtype=int)
    kinds = {"variant": object, "process_run": int, "round": int, "start_s": float, "calls": int, "cpu_s": float}
    if any(turn.case or turn.phase != CALL for turn in turns):
        kinds |= {"case": int, "phase": object}
    columns: dict[str, Any] = {
        name: np.array([getattr(turn, name) for turn in turns], dtype=kind) for name, kind in kinds.items()
    }
    table = pd.DataFrame({name: np.repeat(values, counts) for name, values in columns.items()})
    table = table.astype({name: TEXT for name, kind in kinds.items() if kind is object})
    table = table.rename(columns={"process_run": "heat"})
    table.insert(1, "time_s", np.array([seconds for turn in turns for seconds in turn.times], dtype=float))
    if measurements.load.mix:
        table["sample"] = np.array([number for turn in turns for number in turn.samples], dtype=int)
    if measurements.load.rate:
        table["wait_s"] = np.array([seconds for turn in turns for seconds in turn.waits], dtype=float)
    table["warmup"] = table["round"].isin(steady.cold_rounds)
    return table


def _verdict(name: str, steady: Steady, margin: float) -> dict[str, Any]:
    measurements = steady.measurements
    failure = measurements.failures.get(name)
    if failure:
        ratio, verdict = Estimate(), "failed"
    elif name == measurements.variants[0]:
        ratio, verdict = Estimate(1.0, 1.0, 1.0), "baseline"
    else:
        ratio = steady.ratio(name, measurements.retired.get(name, measurements.alpha))
        is_twin = name in measurements.twins and math.isfinite(ratio.value)
        verdict = "same" if is_twin else judge(ratio, margin, _LEEWAY * measurements.by_process)
    return {
        "variant": name,
        "ratio": ratio.value,
        "ratio_low": ratio.low,
        "ratio_high": ratio.high,
        "verdict": verdict,
        "error": failure.cause if failure else None,
    }


def _figures(name: str, steady: Steady, samples: pd.DataFrame) -> dict[str, Any]:
    if name in steady.measurements.failures:
        samples = samples[:0]
    load, times, batches = steady.measurements.load, samples["time_s"], samples["calls"]
    # A race ends part of the way through a mix, and each sample is to weigh the same.
    weights = 1 / samples.groupby("sample")["time_s"].transform("size") if load.mix else batches
    shares = list(_PERCENTILES.values())
    quantiles = _weighted(times, weights, shares) if load.mix and len(times) else times.quantile(shares).tolist()
    figures = dict(zip(_PERCENTILES, quantiles, strict=True))
    centre = steady.centre(name, FINAL_ALPHA)

    def mean(values: Any) -> float:
        return float(np.average(values, weights=weights)) if len(samples) else math.nan

    serving_s = mean(times - samples.get("wait_s", 0))
    most_per_s = load.concurrency / serving_s if serving_s else math.nan
    figures |= {
        "median_low_s": figures["median_s"] * centre.low / centre.value,
        "median_high_s": figures["median_s"] * centre.high / centre.value,
        "throughput_per_s": min(most_per_s, load.rate or math.inf),
        "cpu_s": mean(samples["cpu_s"]),
        "first_s": steady.measurements.first_s.get(name, math.nan),
        "samples": len(samples),
        "calls": int(batches.sum()),
    }
    if load.rate:
        figures |= {"wait_s": mean(samples["wait_s"]), "utilisation": load.rate / most_per_s}
    if load.varies or load.concurrency > 1:
        figures |= _tail_ratio(name, steady)
    return figures


def _weighted(times: "pd.Series[float]", weights: "pd.Series[float]", shares: list[float]) -> list[float]:
    order = np.argsort(times.to_numpy())
    ordered, own = times.to_numpy()[order], weights.to_numpy()[order]
    quantiles: list[float] = np.interp(shares, (own.cumsum() - own / 2) / own.sum(), ordered).tolist()
    return quantiles


def _tail_ratio(name: str, steady: Steady) -> dict[str, float]:
    measurements, ratio = steady.measurements, Estimate(1.0, 1.0, 1.0)
    if name != measurements.variants[0]:
        alpha = FINAL_ALPHA / (len(measurements.variants) - 1)
        ratio = pooled_ratio(Percentile(_PERCENTILES["p95_s"]), *steady.paired_calls(name), alpha)
    return {"p95_ratio": ratio.value, "p95_ratio_low": ratio.low, "p95_ratio_high": ratio.high}
