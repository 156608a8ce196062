"""Findings in a display: the weightiest first, and three of them open."""

import pandas as pd

from perflab import Result
from perflab.core.findings import advice, caveats, faults, notes


def test_they_are_ranked_and_a_warning_looks_like_one():
    findings = [
        *notes("a", "A note."),
        *advice("b", "Try this."),
        *caveats("c", "Busy.", "Few.", "Cold."),
        *faults("d", "Wrong."),
    ]
    result = Result("doctor-like", "r", {"table": pd.DataFrame({"a": [1]})}, findings=findings)
    assert repr(result).splitlines()[-6:] == ["! Wrong.", "! Busy.", "! Few.", "! Cold.", "* Try this.", "* A note."]
    shown, folded = result._repr_html_().split("<details")
    assert (shown.count("<li"), shown.count("perflab-warning")) == (3, 3)
    assert (folded.count("<li"), folded.count("perflab-warning")) == (3, 1)
    assert "3 more to note, with 1 warning<" in folded
