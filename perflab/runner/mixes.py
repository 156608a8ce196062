"""What a race on samples or under load shows beyond its ratios: time by the input's size, and who can't keep up."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from perflab.core import units
from perflab.core.findings import Finding, caveats, notes
from perflab.core.frames import TEXT
from perflab.timing.intervals import FINAL_ALPHA, Estimate, judge, mean_interval
from perflab.workloads.samples.mix import Samples

_BANDS = 3
_BY_SIZE = {"variant": TEXT, "smallest": "int64", "largest": "int64", "median_s": float}
_BY_SIZE |= dict.fromkeys(("ratio", "ratio_low", "ratio_high"), float) | {"verdict": TEXT}
# Samples are timed evenly over their sizes, so from this share on, the rest would change little.
_MOST_OF_A_MIX = 0.8
# Past this share of the time at work, a queue takes very long to settle.
_NEARLY_FULL = 0.9


def mix_tables(calls: pd.DataFrame, samples: Samples, variants: list[str], margin: float) -> dict[str, pd.DataFrame]:
    """From the timed `calls`. A call's time here leaves out its wait in the queue."""
    calls = calls[calls["variant"].isin(variants)]
    calls = calls.assign(size=samples.sizes[calls["sample"]], time_s=calls["time_s"] - calls.get("wait_s", 0))
    each = calls.groupby(["variant", "sample", "size"], sort=False)["time_s"].agg(median_s="median", calls="size")
    tables = {"mix": each.reset_index().sort_values("sample", kind="stable", ignore_index=True)}
    if len(edges := _edges(samples.sizes)):
        rows = _by_size(calls.assign(band=np.searchsorted(edges, calls["size"])), variants, len(edges) + 1, margin)
        tables["sizes"] = pd.DataFrame(rows, columns=list(_BY_SIZE)).astype(_BY_SIZE)
    return tables


def _edges(sizes: np.ndarray) -> np.ndarray:
    """The largest size in each band but the last."""
    edges = np.quantile(sizes, np.arange(1, _BANDS) / _BANDS, method="lower")
    return np.unique(np.minimum(edges, sizes[sizes < sizes.max()].max())) if np.ptp(sizes) else edges[:0]


def _by_size(calls: pd.DataFrame, variants: list[str], bands: int, margin: float) -> Iterator[tuple[object, ...]]:
    """Rivals are paired on the sample, and a process run is one reading."""
    logs = np.log(calls.groupby(["variant", "band", "heat", "sample"])["time_s"].median().clip(lower=1e-12))
    timed, alpha = set(calls["variant"]), FINAL_ALPHA / bands / max(1, len(variants) - 1)
    for name in (name for name in variants if name in timed):
        for band, own in calls[calls["variant"] == name].groupby("band"):
            ratio, verdict = Estimate(1.0, 1.0, 1.0), "baseline"
            if name != variants[0]:
                gaps = (logs[name] - logs[variants[0]]).dropna() if variants[0] in timed else logs[name][:0]
                readings = gaps[gaps.index.get_level_values("band") == band].groupby("heat").median()
                ratio = mean_interval(readings.tolist(), alpha).exp()
                verdict = judge(ratio, margin)
            sizes = own["size"].min(), own["size"].max()
            yield name, *sizes, own["time_s"].median(), ratio.value, ratio.low, ratio.high, verdict


def crossovers(sizes: pd.DataFrame | None, measured_input: str) -> list[Finding]:
    """For each variant that wins at some sizes and loses at others."""
    said = []
    for name, rows in () if sizes is None else sizes.groupby("variant", sort=False):
        wins, loses = (rows[rows["verdict"] == each] for each in ("faster", "slower"))
        if len(wins) and len(loses):
            best, worst = wins.loc[wins["ratio"].idxmin()], loses.loc[loses["ratio"].idxmax()]
            small, large = ("smaller", "larger")[:: 1 if best["smallest"] < worst["smallest"] else -1]
            said.append(
                f"{name!r} wins on {small} inputs and loses on {large} ones: its ratio is {best['ratio']:.2f} with "
                f"{_span(best)} values in {measured_input}, and {worst['ratio']:.2f} with {_span(worst)}."
            )
    return caveats("crossover", *said)


def _span(band: "pd.Series") -> str:
    return " to ".join(dict.fromkeys(f"{band[end]:,}" for end in ("smallest", "largest")))


def coverage(mix: pd.DataFrame, count: int) -> list[Finding]:
    fewest = min(mix.groupby("variant").size(), default=count)
    text = (
        f"The budget had room to time {fewest:,} of the {count:,} samples, spread evenly over their sizes. "
        "A larger --budget times more."
    )
    return (caveats if fewest < _MOST_OF_A_MIX * count else notes)("part of the mix", text) * (fewest < count)


def overloads(frame: pd.DataFrame, rate: float) -> list[Finding]:
    said = []
    for row in frame[frame["utilisation"] >= _NEARLY_FULL].to_dict("records"):
        most = units.rate(rate / row["utilisation"], 2)
        if row["utilisation"] >= 1 and math.isfinite(row["utilisation"]):
            said.append(
                f"{row['variant']!r} can't keep up: it serves about {most} requests a second. Its queue grows without "
                "end, so its times only say how long it ran."
            )
        else:
            said.append(
                f"{row['variant']!r} barely keeps up: it can serve about {most} requests a second, and its queue "
                "would be longer in a longer run."
            )
    return caveats("overload", *said)
