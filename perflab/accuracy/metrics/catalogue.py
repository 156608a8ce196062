"""Metrics by name."""

from perflab.accuracy.metrics.classes import Divergence, TopK
from perflab.accuracy.metrics.cosine import Cosine
from perflab.accuracy.metrics.custom import CustomMetric
from perflab.accuracy.metrics.protocol import Metric
from perflab.core.errors import PerflabError, suggest

# The check's own error needs no `Metric`.
METRICS: dict[str, Metric | None] = {each.name: each for each in (Cosine(), TopK(1), TopK(5), Divergence())}
METRICS["max_error"] = None


def find_metric(given: object, tolerance: float) -> Metric | None:
    if callable(given):
        return CustomMetric(given, tolerance)
    if (name := "max_error" if given is None else str(given).lower().replace("-", "_")) not in METRICS:
        hint = suggest(name, METRICS) if isinstance(given, str) else f"Choose from: {', '.join(METRICS)}."
        raise PerflabError(f"No metric {given!r:.60}. {hint} Or pass a function of two dicts of outputs.")
    return METRICS[name]
