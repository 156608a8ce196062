"""A model's tensors on one input, written to disk as they come. This runs in the engine's worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from perflab.accuracy.padding import MASKED
from perflab.core.errors import PerflabError
from perflab.engines.protocol import Engine, InnerTensor, Settings

INPUT = "input"
_SKETCHED = 192


@dataclass(frozen=True)
class Recorded:
    """`sources` are places among the records. `sketch` has its values at places that follow from its size alone.

    `peak` is its largest finite magnitude, and `odd` is "NaN" or "infinity" if it holds one.
    """

    tensor: InnerTensor
    sources: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: str
    file: Path
    sketch: Any
    peak: float
    odd: str

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    def load(self) -> Any:
        return np.load(self.file)


def record(engine: Engine, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path) -> list[Recorded]:
    """The inputs come first. Values that are no arrays of numbers are passed over."""
    records, behind = list[Recorded](), dict[str, tuple[int, ...]]()

    def keep(tensor: InnerTensor, value: Any) -> None:
        sources = tuple(dict.fromkeys(place for name in tensor.sources for place in behind.get(name, ())))
        if getattr(getattr(value, "dtype", None), "name", "") == "bfloat16":
            value = value.astype(np.float32)
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            behind[tensor.name] = sources
            return
        behind[tensor.name], file = (len(records),), folder / f"tensor {len(records)}.npy"
        try:
            np.save(file, value)
        except OSError as error:
            raise PerflabError(
                f"Can't keep the model's tensors in the temporary folder: {error.strerror}. "
                "Pass a smaller input, or set TMPDIR."
            ) from None
        records.append(Recorded(tensor, sources, value.shape, value.dtype.name, file, _sketch(value), *_range(value)))

    for name, value in inputs.items():
        keep(InnerTensor(name, name, INPUT), value)
    engine.watch_tensors(model, settings, inputs, folder, keep)
    return records


def _sketch(value: Any) -> Any:
    places = np.random.default_rng(0).integers(value.size, size=_SKETCHED) if value.size > _SKETCHED else slice(None)
    some = value.ravel()[places].astype(float)
    return np.where(np.isfinite(some) & (some > MASKED), some, 0)


def _range(value: Any) -> tuple[float, str]:
    ends = np.array([value.min(initial=0), value.max(initial=0)], float)
    if np.isfinite(ends).all():
        return float(abs(ends).max()), ""
    return float(abs(value[np.isfinite(value)]).max(initial=0)), "NaN" if np.isnan(ends).any() else "infinity"
