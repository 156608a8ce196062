"""What every command's result says of its output check: columns, options and findings."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import Comparison, listed
from perflab.core.findings import Finding, Weight, caveats
from perflab.core.frames import TEXT
from perflab.runner.checking.reference import Reference

UNCHECKED = Finding("Outputs were not checked.", "not checked", Weight.CAVEAT)


def check_columns(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    return {
        "max_error": [each.error for each in comparisons],
        "error_limit": [each.limit for each in comparisons],
        "outputs": [each.status for each in comparisons],
        "reason": pd.array([each.reason for each in comparisons], dtype=TEXT),
    }


def checks_table(titles: Sequence[str], comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """A row for each case."""
    kinds = {"inputs": TEXT, "max_error": float, "error_limit": float, "outputs": TEXT}
    return pd.DataFrame({"inputs": titles, **check_columns(comparisons)}).astype(kinds)


def check_meta(found: Comparison) -> dict[str, Any]:
    """For a command that checks one model."""
    error, limit = (each if math.isfinite(each) else None for each in (found.error, found.limit))
    return {"max_error": error, "error_limit": limit, "outputs": found.status}


def check_options(reference: Reference | None) -> dict[str, Any]:
    """With `follows_noise`, the tolerance was the least limit, and the model's own rounding could raise it."""
    if reference is None:
        return {"tolerance": None, "check": False}
    limit = reference.limit
    return {
        "tolerance": limit.tolerance,
        "check": True,
        "follows_noise": limit.follows_noise,
        "precision": reference.precision,
    }


def reference_findings(reference: Reference) -> list[Finding]:
    if not reference.gaps:
        return caveats("skipped case", *reference.findings)
    remedy = "Pass real data with --inputs." if reference.feed.generated else "Other --inputs may show more."
    text = f"Outputs count as not checked, since the check proves little: {listed(reference.gaps)}. {remedy}"
    return caveats("not checked", text) + caveats("skipped case", *reference.findings)


def own_findings(found: Comparison, reference: Reference | None, subject: str = "the new model") -> list[Finding]:
    """What there is to say of one variant, beside a mismatch and what holds for all."""
    gaps = [gap for gap in found.gaps if reference and gap not in reference.gaps]
    others = " The other outputs were compared." * bool(found.missing)
    findings = caveats("not checked", f"In {subject}, outputs count as not checked: {listed(gaps)}.") * bool(gaps)
    return findings + caveats("other outputs", f"In {subject}, {listed(found.notes)}.{others}") * bool(found.notes)
