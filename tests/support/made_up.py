"""Stored races whose figures are chosen, for tests of what is done with figures."""

from datetime import UTC, datetime, timedelta

import pandas as pd

from perflab import Result
from perflab.store.history import history

MACHINE = {"architecture": "x86_64", "processor": "A", "cores": 2}


def stored_race(name, times, shape="1x8", hours_ago=0.0, verdicts=None, settings=None, **meta):
    """`times`, `verdicts` and `settings` are by variant. A lone time is that of `default`."""
    times = times if isinstance(times, dict) else {"default": times}
    verdicts = {next(iter(times)): "baseline"} | (verdicts or {})
    rows = [(key, time, time * 0.99, time * 1.01, verdicts.get(key, "same")) for key, time in times.items()]
    tables = {
        "summary": pd.DataFrame(rows, columns=["variant", "median_s", "median_low_s", "median_high_s", "verdict"]),
        "inputs": pd.DataFrame({"input": ["x"], "shape": [shape], "dtype": ["float32"]}),
    }
    variants = {key: {"engine": "onnxruntime"} | (settings or {}).get(key, {}) for key in times}
    meta = {"model": "models/net.onnx", "options": {}, "machine": MACHINE, "variants": variants} | meta
    history.add(result := Result("race", name, tables, meta, created=datetime.now(UTC) - timedelta(hours=hours_ago)))
    return result
