"""Finding where warm-up ends in a series of timings."""

from collections.abc import Sequence

import numpy as np

_SHORTEST_SERIES = 8
_SLOWER = 1.1


def warmup_length(times: Sequence[float]) -> int:
    """How many of the first timings to set aside: the opening stretch in which slow ones most outnumber others.

    Slow means 10% over the median of the last quarter, and above nine in ten of its timings.
    The last quarter is always kept.
    """
    if len(times) < _SHORTEST_SERIES:
        return 0
    series = np.asarray(times)
    kept = max(_SHORTEST_SERIES // 2, len(series) // 4)
    median, high = np.quantile(series[-kept:], [0.5, 0.9])
    lead = np.cumsum(np.where(series[:-kept] > max(median * _SLOWER, high), 1, -1))
    return int(lead.argmax()) + 1 if lead.max() > 0 else 0
