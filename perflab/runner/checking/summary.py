"""What every command's result says of its output check: columns, options and findings."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import Comparison, listed
from perflab.accuracy.scores import TOO_FEW
from perflab.core.findings import Finding, Weight, caveats
from perflab.core.frames import TEXT
from perflab.runner.checking.reference import Reference

UNCHECKED = Finding("Outputs were not checked.", "not checked", Weight.CAVEAT)
_SCORES = re.compile(r"logit|prob|score|class", re.IGNORECASE)


def check_columns(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """`accuracy` says in words what a match on samples or by a metric rests on."""
    more: dict[str, Any] = {}
    if any(not math.isnan(each.metric) for each in comparisons):
        more["metric"] = [each.metric for each in comparisons]
    if any(each.scores for each in comparisons):
        more["accuracy"] = pd.array(list(map(_account, comparisons)), dtype=TEXT)
    return {
        "max_error": [each.error for each in comparisons],
        "error_limit": [each.limit for each in comparisons],
        "outputs": [each.status for each in comparisons],
        "reason": pd.array([each.reason for each in comparisons], dtype=TEXT),
    } | more


def _account(found: Comparison) -> str | None:
    if found.differs or not found.scores:
        return None
    return found.account + f". {TOO_FEW} {found.scores.noun}s to support that limit" * bool(found.scores.doubt)


def accuracy_tables(comparisons: Mapping[str, Comparison | None]) -> dict[str, pd.DataFrame]:
    """Each error, where there are samples or a metric."""
    rows = [(name, *row) for name, found in comparisons.items() if found and found.scores for row in found.scores.rows]
    kinds = {"variant": TEXT, "sample": "int64", "output": TEXT, "error": float}
    return {"accuracy": pd.DataFrame(rows, columns=list(kinds)).astype(kinds)} if rows else {}


def checks_table(titles: Sequence[str], comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """A row for each case."""
    kinds = {"inputs": TEXT, "max_error": float, "error_limit": float, "outputs": TEXT}
    return pd.DataFrame({"inputs": titles, **check_columns(comparisons)}).astype(kinds)


def check_meta(found: Comparison) -> dict[str, Any]:
    """For a command that checks one model."""
    error, limit = (each if math.isfinite(each) else None for each in (found.error, found.limit))
    return (
        {"max_error": error, "error_limit": limit, "outputs": found.status}
        | ({"accuracy": _account(found)} if found.scores else {})
        | ({"metric": found.metric} if math.isfinite(found.metric) else {})
    )


def check_options(reference: Reference | None) -> dict[str, Any]:
    """With `follows_noise`, the tolerance was the least limit, and the model's own rounding could raise it."""
    if reference is None:
        return {"tolerance": None, "check": False}
    limit, terms = reference.limit, reference.terms
    return {
        "tolerance": terms.metric_limit if terms.metric else limit.tolerance,
        "check": True,
        "follows_noise": limit.follows_noise and not terms.metric,
        "precision": reference.precision,
        "samples": len(reference.sampled.samples) if reference.sampled else 0,
        "metric": terms.metric and terms.metric.name,
        "aggregate": terms.aggregate,
    }


def reference_findings(reference: Reference) -> list[Finding]:
    findings = caveats("skipped case", *reference.findings)
    if (metric := reference.terms.metric) and (
        left := [each for each in reference.outputs if each not in reference.measured]
    ):
        names = ", ".join(map(repr, left[:4])) + ", …" * (len(left) > 4)
        findings += caveats("other outputs", f"{metric.name} doesn't suit {names}, of which only the form was checked.")
    if metric and metric.name == "cosine" and (scores := next(filter(_SCORES.search, reference.measured), None)):
        findings += caveats(
            "labels",
            f"The output {scores!r} seems to hold class scores, and a small cosine distance can still change the top "
            "class. If the labels are what you ship, use --metric top1.",
        )
    if reference.terms.metric and reference.feed.generated and not reference.sampled:
        findings += caveats("generated", "A metric on generated inputs says little. Pass real ones with --samples.")
    if not reference.gaps:
        return findings
    flag = "--samples" if reference.sampled else "--inputs"
    remedy = "Pass real data with --inputs." if reference.feed.generated else f"Other {flag} may show more."
    text = f"Outputs count as not checked, since the check proves little: {listed(reference.gaps)}. {remedy}"
    return caveats("not checked", text) + findings


def own_findings(found: Comparison, reference: Reference | None, subject: str = "the new model") -> list[Finding]:
    """What there is to say of one variant, beside a mismatch and what holds for all."""
    gaps = [gap for gap in found.gaps if reference and gap not in reference.gaps]
    others = " The other outputs were compared." * bool(found.missing)
    findings = caveats("not checked", f"In {subject}, outputs count as not checked: {listed(gaps)}.") * bool(gaps)
    if found.scores and not found.differs and (doubt := found.scores.doubt):
        findings += caveats("too few samples", f"For {subject}, {doubt}.")
    return findings + caveats("other outputs", f"In {subject}, {listed(found.notes)}.{others}") * bool(found.notes)
