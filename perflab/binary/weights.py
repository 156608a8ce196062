"""A model as its files and the weights in them, whatever its format."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from perflab.binary.pieces import Pieces, listed
from perflab.core.frames import TEXT

TOP_LEVEL = "[top level]"


@dataclass(frozen=True)
class Weight:
    """It takes `size` bytes of the file at `path`, which no other weight does."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    module: str
    path: Path
    size: int
    content: Callable[[], bytes]


@dataclass(frozen=True)
class Model:
    """`graph` is the file that holds the graph, if there is one."""

    format: str
    graph: Path | None
    files: list[Path]
    weights: list[Weight]
    notes: list[str] = field(default_factory=list)


# Gives None for a file that is no model. Told that the file was given `alone`, it may look harder.
ModelReader = Callable[[Path, bool], Model | None]


def model_pieces(model: Model, path: Path) -> Pieces:
    """For one of its files."""
    weights = [each for each in model.weights if each.path == path and each.size]
    sizes, nothing = [each.size for each in weights], [None]
    return listed(
        [*sizes, path.stat().st_size - sum(sizes)],
        [*(each.name or "[no name]" for each in weights), ""],
        section=["weights"] * len(weights) + ["graph" if path == model.graph else None],
        role=["weights"] * len(weights) + nothing,
        dtype=[each.dtype for each in weights] + nothing,
        module=[each.module or TOP_LEVEL for each in weights] + nothing,
    )


def weight_table(weights: Iterable[Weight]) -> pd.DataFrame:
    """Largest first. `same_as` names an earlier weight of the model with the same type, shape and values."""
    alike = defaultdict(list)
    for weight in weights:
        alike[weight.dtype, weight.shape, weight.size].append(weight)
    rows = []
    for group in alike.values():
        firsts: dict[bytes, Weight] = {}
        for each in group:
            first = (
                firsts.setdefault(hashlib.sha256(each.content()).digest(), each) if group[1:] and each.size else each
            )
            shape, same_as = "x".join(map(str, each.shape)), None if first is each else first.name
            rows.append((each.name, each.dtype, shape, each.module or TOP_LEVEL, each.size, same_as))
    frame = pd.DataFrame(rows, columns=["weight", "dtype", "shape", "module", "file_bytes", "same_as"])
    frame = frame.astype(dict.fromkeys(frame, TEXT) | {"file_bytes": "int64"})
    return frame.sort_values("file_bytes", ascending=False, kind="stable", ignore_index=True)
