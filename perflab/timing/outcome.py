"""Watching over a race, and making its Result and its findings, whether it ends or is interrupted."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from perflab.core import units
from perflab.core.findings import Finding, Weight, advice, as_findings, caveats, faults, notes
from perflab.core.machine import CpuReading, allowed_cores
from perflab.core.progress import Progress
from perflab.core.result import Result, carry
from perflab.timing import series
from perflab.timing.intervals import Estimate, reach
from perflab.timing.measurements import Measurements
from perflab.timing.pooling import Percentile
from perflab.timing.tables import race_tables, standings, warm_samples

_INTERRUPTED = Finding("Interrupted: the figures rest on the samples taken so far.", "interrupted", Weight.CAVEAT)
# These take the budget to be the time of one race, and its first variant to be every other's baseline.
_OF_A_PLAIN_RACE = {"interrupted", "overrun", "no baseline", "unclear", "drift", "bimodal"}
_BUSY_SHARE = 0.2
_LONGEST_SENSIBLE_FACTOR = 100
_WIDEST_SENSIBLE_MARGIN = 0.1


@dataclass
class Outcome:
    """Only what `watch` wraps counts towards the finding on a busy machine."""

    measurements: Measurements
    budget: float
    margin: float
    _conditions: list[Finding] = field(default_factory=list)

    @contextlib.contextmanager
    def watch(self, result: Callable[[], Result], progress: Progress) -> Iterator[None]:
        """An interrupt that left samples carries the `result` so far."""
        progress.follow(lambda: standings(self.measurements))
        before = CpuReading.take()
        try:
            yield
        except (KeyboardInterrupt, asyncio.CancelledError) as interrupt:
            self.measurements.ended = "interrupt"
            if self.measurements.turns:
                carry(interrupt, result())
            raise
        self._conditions = busy_machine(CpuReading.take().foreign_cores(before), len(allowed_cores()))

    def result(self, kind: str, name: str, wrong: Sequence[str] = ()) -> Result:
        tables = race_tables(self.measurements, self.margin)
        summary = tables["summary"]
        summary.loc[summary["variant"].isin(wrong) & (summary["verdict"] != "failed"), "verdict"] = "wrong"
        findings = race_findings(self.measurements, tables, self.budget, self.margin)
        meta = {
            "options": {"budget": self.budget, "margin": self.margin},
            "measured_s": self.measurements.spent_s,
            "ended": self.measurements.ended,
        }
        return Result(kind, name, tables, meta, [*too_few_calls(self.measurements), *findings, *self._conditions])


def race_findings(
    measurements: Measurements, tables: dict[str, pd.DataFrame], budget: float, margin: float
) -> list[Finding]:
    summary, samples = tables["summary"], tables["samples"]
    findings = failure_findings(measurements)
    if measurements.ended == "interrupt":
        findings.append(_INTERRUPTED)
    elif measurements.spent_s > 1.5 * budget and measurements.spent_s > 0.5:
        findings += notes(
            "overrun",
            f"Measuring took {units.seconds(measurements.spent_s, 2)}, past the budget, "
            "because an interval needs three samples of each variant.",
        )
    if measurements.variants[0] in measurements.failures:
        if measurements.running:
            findings += advice(
                "no baseline", "The baseline failed, so there are no ratios. Mend it, or put another variant first."
            )
    else:
        unclear = summary[summary["verdict"] == "unclear"]
        spent_s = measurements.spent_s if measurements.ended == "interrupt" else max(budget, measurements.spent_s)
        findings += advice("unclear", *(_unclear(row, spent_s, margin) for row in unclear.itertuples()))
    if measurements.load.varies:
        return findings
    return findings + list(_shapes(warm_samples(samples, measurements), measurements.running))


def too_few_calls(measurements: Measurements) -> list[Finding]:
    """A finding for each variant whose percentile has no interval."""
    percentile, findings = measurements.statistic, list[Finding]()
    if not isinstance(percentile, Percentile):
        return []
    steady, needed = (
        measurements.steady(),
        percentile.fewest_calls(measurements.alpha / max(1, len(measurements.variants) - 1)),
    )
    for name in measurements.variants[1:]:
        calls = min(sum(map(len, runs)) for runs in steady.paired_calls(name))
        if 0 < calls < needed:
            findings += advice(
                "too few calls",
                f"{name!r} is unclear: there were too few calls to tell its p{100 * percentile.share:g} from that of "
                f"{measurements.base_of(name)!r}. An interval needs {needed} of each or more, and one has {calls}. "
                "Raise --budget.",
            )
    return findings


def failure_findings(measurements: Measurements) -> list[Finding]:
    return faults("failed", *(f"{name!r} failed: {failure.cause}" for name, failure in measurements.failures.items()))


def against_the_clock(findings: Iterable[str], measurements: Measurements, took_s: float, budget: float) -> list[str]:
    """A race's findings, for an experiment whose budget is wall time."""
    kept: list[str] = [each for each in as_findings(findings) if each.kind not in _OF_A_PLAIN_RACE]
    if measurements.ended == "interrupt":
        return [*kept, _INTERRUPTED]
    late = f"It took {units.seconds(took_s, 2)}, past the budget: an interval needs each variant in fresh workers."
    return [*kept, *notes("overrun", late) * (took_s > 1.1 * budget)]


def busy_machine(foreign_cores: float, cores: int) -> list[Finding]:
    return caveats(
        "busy machine",
        f"The machine was busy: other processes used {foreign_cores:.1f} of {units.counted(cores, 'core')}. "
        "Times may be high, and so may a ratio between engines or thread counts; measure again when it is idle.",
    ) * (foreign_cores >= _BUSY_SHARE * cores)


def too_many_threads(who: str, threads: int, cores: float, remedy: str) -> list[Finding]:
    if threads <= max(1.0, cores):
        return []
    return caveats(
        "too many threads",
        f"{who} ran {threads} threads on the {cores:g} core{'' if cores == 1 else 's'} that this process may "
        f"use, so they wait for each other. {remedy.format(max(1, math.floor(cores)))}",
    )


def _unclear(row: Any, spent_s: float, margin: float) -> str:
    lead = f"{row.variant!r} is unclear"
    doubt = reach(Estimate(row.ratio, row.ratio_low, row.ratio_high))
    if not math.isfinite(doubt):
        return f"{lead}: there are too few samples for an interval. Let it run longer."
    effect = abs(math.log(row.ratio))
    # The interval must come to exclude 1, or to fit inside the margin. It narrows with the root of the time.
    needed = effect if effect > margin else max(margin - effect, margin / 4)
    factor = max(2.0, 1.5 * (doubt / needed) ** 2) if needed else math.inf
    if factor > _LONGEST_SENSIBLE_FACTOR:
        text = f"{lead}, and deciding would take over {_LONGEST_SENSIBLE_FACTOR} times as long."
    else:
        times, longer = units.significant(factor, 2), units.significant(spent_s * factor, 2)
        text = f"{lead}. About {times} times as long should decide it: --budget {longer}."
    wider = 1.3 * max(row.ratio_high - 1, 1 - row.ratio_low)
    if wider > _WIDEST_SENSIBLE_MARGIN:
        return text
    return f"{text} If a difference this small doesn't matter, use --margin {units.percent(wider)}."


def _shapes(samples: pd.DataFrame, names: list[str]) -> Iterator[Finding]:
    drifted, bimodal = [], []
    for name in names:
        times = samples.loc[samples["variant"] == name, "time_s"].to_numpy()
        if change := series.drift(times):
            drifted.append(f"{name!r} by {change - 1:+.0%}")
        elif found := series.modes(times):
            quick, slow = units.seconds(found.quick_s, 2), units.seconds(found.slow_s, 2)
            bimodal.append(f"{name!r} near {quick} and, {found.slow_share:.0%} of the time, near {slow}")
    if drifted:
        yield from caveats(
            "drift",
            f"Times drifted during the run: {', '.join(drifted)}. If all variants moved alike, the machine "
            "changed pace and the ratios hold; if not, look for state that builds up from call to call.",
        )
    if bimodal:
        yield from caveats(
            "bimodal",
            f"Timings are bimodal: {'; '.join(bimodal)}. The median shows only one mode, so read p95 and "
            "throughput too. Modes that all variants share are the machine's; in one alone, look for a cache "
            "or garbage collection.",
        )
