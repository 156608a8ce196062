"""The view of a `compare` or `time` result."""

from perflab.accuracy.comparison import DIFFER, MATCH, NOT_CHECKED
from perflab.commands.shared.race_view import column, race_columns, race_layout
from perflab.core.result import Result
from perflab.render.view import Layout


def code_view(result: Result) -> Layout:
    frame, before, after = result.frame, "", ""
    rows = list(frame.itertuples())
    main, more = race_columns(frame, rows)
    if differing := [repr(row.variant) for row in rows if getattr(row, "outputs", "") == DIFFER]:
        before = f"The values differ: {' and '.join(differing)} may not do the same job as the rest."
    elif any(getattr(row, "outputs", "") == NOT_CHECKED and row.verdict in ("faster", "slower") for row in rows):
        after = "Not all give a value that could be compared."
    elif len(rows) > 1 and all(getattr(row, "outputs", "") == MATCH for row in rows):
        after = "Their values match."
    return race_layout(result, main, [*more, column(rows, "calls", lambda row: f"{row.calls:,}")], before, after)
