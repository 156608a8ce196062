"""Watching over a race, and making its Result, whether it ends or is interrupted."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from perflab.core.findings import Finding
from perflab.core.machine import CpuReading, allowed_cores
from perflab.core.result import Result, carry
from perflab.timing.advice import busy_machine, race_findings, too_few_calls
from perflab.timing.measurements import Measurements
from perflab.timing.tables import race_tables


@dataclass
class Outcome:
    """Only what `watch` wraps counts towards the finding on a busy machine."""

    measurements: Measurements
    budget: float
    margin: float
    _conditions: list[Finding] = field(default_factory=list)

    @contextlib.contextmanager
    def watch(self, result: Callable[[], Result]) -> Iterator[None]:
        """An interrupt that left samples carries the `result` so far."""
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
