"""Two traces side by side, with whatever either of them missed."""

from perflab.commands.diff.tables import diff_tables
from perflab.core.findings import caveats
from perflab.core.result import Result


def diff_traces(a: Result, b: Result) -> Result:
    found = diff_tables(a, b)
    for side, trace in (("earlier", a), ("later", b)):
        missed = trace.meta["recording"]["notes"]
        found.findings += caveats("missed", *(f"In the {side} trace: {note}" for note in missed))
    return found
