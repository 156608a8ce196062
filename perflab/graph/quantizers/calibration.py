"""The range of each activation, by several rules, from one run over the samples."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from perflab.graph.probing import open_session, taken_by, with_outputs

# A value's bin is the upper half of its bits, so a histogram needs no range in advance.
_BINS = 1 << 16
_MOST_COUNTED = 50_000
_STEPS = 255
_CLIPPED = 1e-5
Range = tuple[float, float]


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.float32)
        self._low = self._high = 0.0
        self._random = np.random.default_rng(0)

    def add(self, values: Any) -> None:
        flat = values.ravel()
        if not np.isfinite([flat.min(initial=0), flat.max(initial=0)]).all():
            flat = flat[np.isfinite(flat)]
        self._low, self._high = float(flat.min(initial=self._low)), float(flat.max(initial=self._high))
        some = flat if flat.size <= _MOST_COUNTED else flat[self._random.integers(flat.size, size=_MOST_COUNTED)]
        self._counts += np.bincount(some.view(np.uint32) >> 16, minlength=_BINS)

    def min_max(self) -> Range:
        return self._low, self._high

    def percentile(self) -> Range:
        values, shares = self._distribution()
        low, high = np.interp([_CLIPPED, 1 - _CLIPPED], shares.cumsum(), values)
        return min(0.0, float(low)), max(0.0, float(high))

    def least_squares(self) -> Range:
        """The range at which the errors of clipping and of rounding add up to least."""
        values, shares = self._distribution()
        scales = np.geomspace(0.05, 1, 40)
        lows, highs = self._low * scales, self._high * scales
        below, above = (
            (shares * gaps.clip(0) ** 2).sum(1) for gaps in (lows[:, None] - values, values - highs[:, None])
        )
        # Zero is held exactly.
        rounding = ((highs - lows[:, None]) / _STEPS) ** 2 / 12 * shares[abs(values) > 1e-30].sum()
        low, high = np.unravel_index((below[:, None] + above + rounding).argmin(), rounding.shape)
        return float(lows[low]), float(highs[high])

    def _distribution(self) -> tuple[Any, Any]:
        bins = np.flatnonzero(self._counts) if self._counts.any() else np.zeros(1)
        values = ((bins.astype(np.uint32) << 16) | 0x8000).view(np.float32).astype(float)
        order, counts = values.argsort(), self._counts[bins.astype(int)].clip(1).astype(float)
        return values[order], counts[order] / counts.sum()


RULES: dict[str, Callable[[Histogram], Range]] = {
    "min-max": Histogram.min_max,
    "least squares": Histogram.least_squares,
    "percentile": Histogram.percentile,
}


def observe(model: onnx.ModelProto, names: list[str], feeds: Sequence[Mapping[str, Any]]) -> dict[str, Histogram]:
    """Of those of the named values that are float32."""
    inputs = {value.name for value in model.graph.input}
    inner = [name for name in names if name not in inputs]
    session, found = open_session(with_outputs(model, inner), Path()), dict[str, Histogram]()
    for feed in feeds:
        values = dict(zip(inner, session.run(inner, taken_by(model, feed)), strict=True)) | dict(feed)
        for name in names:
            if values[name].dtype == np.float32:
                (found.get(name) or found.setdefault(name, Histogram())).add(values[name])
    return found
