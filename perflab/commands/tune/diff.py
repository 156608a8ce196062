"""Two tunings' winners, set against each other by the figure that they were tuned for."""

import pandas as pd

from perflab.commands.diff.times import diff_times, goal_of
from perflab.core.findings import advice
from perflab.core.result import Result, extended
from perflab.timing.intervals import FINAL_ALPHA
from perflab.timing.measurements import STATISTICS
from perflab.timing.pooling import Percentile, pooled_figure


def diff_winners(a: Result, b: Result) -> Result:
    found, goal, findings = diff_times(a, b), goal_of(a)[0], []
    if isinstance(percentile := STATISTICS[goal], Percentile):
        needed = percentile.fewest_calls(FINAL_ALPHA)
        findings = [
            f"{each.name!r} has too few calls for an interval on its {goal}: {calls}, and it takes {needed}. "
            "Tune with a larger --budget."
            for each in (a, b)
            if "samples" in each.tables and 0 < (calls := sum(map(len, _winners_calls(each)))) < needed
        ]
    return extended(found, {}, {}, advice("too few calls", *findings))


def winner_row(result: Result) -> pd.DataFrame:
    """With the figure that it was tuned for in the median's place."""
    row = result.frame[:1]
    if (statistic := STATISTICS[goal_of(result)[0]]) is None or "samples" not in result.tables:
        return row
    centre = pooled_figure(statistic, _winners_calls(result), FINAL_ALPHA)
    return row.assign(median_s=centre.value, median_low_s=centre.low, median_high_s=centre.high)


def _winners_calls(result: Result) -> list[list[float]]:
    samples = result.tables["samples"]
    own = samples[(samples["variant"] == result.frame["variant"].iloc[0]) & ~samples["warmup"]]
    return [list(times) for _, times in own.groupby("heat")["time_s"]]
