"""Two tunings' winners, set against each other by the figure that they were tuned for."""

import pandas as pd

from perflab.commands.diff.times import calls_of, diff_times, goal_of, timed_rows
from perflab.commands.shared.generation_view import by_phase
from perflab.core.findings import advice
from perflab.core.result import Result, extended
from perflab.timing.intervals import FINAL_ALPHA
from perflab.timing.load import GOALS
from perflab.timing.pooling import Percentile


def diff_winners(a: Result, b: Result) -> Result:
    found, goal, findings = diff_times(a, b), goal_of(a)[0], []
    if isinstance(percentile := GOALS[goal], Percentile):
        needed = percentile.fewest_calls(FINAL_ALPHA)
        findings = [
            f"{each.name!r} has too few calls for an interval on its {goal}: {calls}, and it takes {needed}. "
            "Tune with a larger --budget."
            for each in (a, b)
            if "samples" in each.tables
            and 0 < (calls := sum(map(len, calls_of(each, each.frame["variant"].iloc[0])))) < needed
        ]
    return extended(found, {}, {}, advice("too few calls", *findings))


def winner_row(result: Result) -> pd.DataFrame:
    return timed_rows(result)[: len(by_phase(result.frame[:1]))]
