"""A model as its files and the weights in them, whatever its format."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from perflab.binary.pieces import Pieces, listed
from perflab.core.frames import TEXT

TOP_LEVEL = "[top level]"
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Weight:
    """It takes `size` bytes of the file at `path`, which no other weight does. `content` gives its values in pieces."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    module: str
    path: Path
    size: int
    content: Callable[[], Iterable[bytes]]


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
        firsts: dict[object, Weight] = {}
        for each, mark in zip(group, _marks(group), strict=True):
            first = firsts.setdefault(mark, each)
            shape, same_as = "x".join(map(str, each.shape)), None if first is each else first.name
            rows.append((each.name, each.dtype, shape, each.module or TOP_LEVEL, each.size, same_as))
    frame = pd.DataFrame(rows, columns=["weight", "dtype", "shape", "module", "file_bytes", "same_as"])
    frame = frame.astype(dict.fromkeys(frame, TEXT) | {"file_bytes": "int64"})
    return frame.sort_values("file_bytes", ascending=False, kind="stable", ignore_index=True)


def _marks(group: list[Weight]) -> list[object]:
    """Equal only for equal weights. Nearly all differ in their first bytes, and no more of those is read."""
    if len(group) == 1 or not group[0].size:
        return list(range(len(group)))
    heads = [next(iter(each.content()), b"")[:_HEAD_BYTES] for each in group]
    counts = Counter(heads)
    return [_digest(each) if counts[head] > 1 else (head,) for each, head in zip(group, heads, strict=True)]


def _digest(weight: Weight) -> bytes:
    whole = hashlib.sha256()
    for piece in weight.content():
        whole.update(piece)
    return whole.digest()
