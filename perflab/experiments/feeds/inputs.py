"""The inputs that a model is run on: the user's, or seeded ones that are valid for common models."""

import math
import re
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.machine import free_memory
from perflab.engines.protocol import InputSpec
from perflab.experiments.feeds.given_inputs import read_inputs
from perflab.experiments.feeds.shapes import Shape, complete_shapes, read_shapes, show_shape

_NUMBER_TYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)")
_UNKNOWN_VOCABULARY = 100


@dataclass(frozen=True)
class Feed:
    """`generated` names the inputs that perflab made up; `assumed` holds the sizes that it chose."""

    values: dict[str, Any]
    generated: tuple[str, ...]
    assumed: dict[str, int]
    positive: bool = False

    def explain(self, cause: object) -> str:
        """The cause of a failed run, with the likely cure if the inputs were made up."""
        advice = " The generated inputs may not suit this model: pass --inputs, or other sizes with --shape."
        return f"{cause}{advice if self.generated else ''}"


def make_feed(specs: list[InputSpec], inputs: object, shapes: object, positive: bool = False, seed: int = 0) -> Feed:
    """With `inputs`, only those that `shapes` names are generated. `positive` keeps floats above zero."""
    wanted, sizes = read_shapes(shapes, specs)
    given = {} if inputs is None else read_inputs(inputs, specs)
    for name, shape in wanted.items():
        if name in given and np.shape(given[name]) != shape:
            actual = show_shape(np.shape(given[name]))
            raise PerflabError(f"--shape gives {name!r} as {show_shape(shape)}, but in --inputs it is {actual}.")
    missing = [spec.name for spec in specs if not spec.optional and spec.name not in given | wanted]
    if inputs is not None and missing:
        raise PerflabError(
            f"The model also needs {', '.join(map(repr, missing))}. Add it to --inputs, or name it in --shape "
            "to have it generated."
        )
    lacking = [spec for spec in specs if spec.name not in given and (not spec.optional or spec.name in wanted)]
    for spec in lacking:
        if not _NUMBER_TYPES.fullmatch(spec.dtype):
            kind = "text" if spec.dtype == "object" else spec.dtype
            raise PerflabError(f"perflab can't make up the input {spec.name!r}, which is {kind}. Pass --inputs.")
    complete, assumed = complete_shapes(lacking, wanted, sizes)
    lengths = [np.shape(value)[-1] for value in given.values() if getattr(value, "ndim", 0) > 1]
    lengths += [shape[-1] for shape in complete.values() if len(shape) > 1]
    made = {
        spec.name: _generate(spec, complete[spec.name], min(lengths, default=1), positive, seed) for spec in lacking
    }
    return Feed(given | made, tuple(made), assumed, positive)


def _generate(spec: InputSpec, shape: Shape, length: int, positive: bool, seed: int) -> Any:
    if (needed := math.prod(shape) * 8) > free_memory() / 4:
        raise PerflabError(f"{spec.name!r} at {show_shape(shape)} needs {units.size(needed)}, too much to generate.")
    # Seeded by name, so that an input is the same whichever others are generated.
    rng = np.random.default_rng(zlib.crc32(spec.name.encode()) + seed)
    name, kind = spec.name.lower(), np.dtype(spec.dtype).kind
    values: Any
    if "mask" in name:
        values = np.ones(shape)
    elif kind == "f":
        values = rng.uniform(0.1, 1, shape) if positive else rng.standard_normal(shape)
    elif kind == "b":
        values = rng.integers(0, 2, shape) if math.prod(shape) > 1 else np.zeros(shape)
    elif re.search("token_type|segment|type_id", name):
        values = np.zeros(shape)
    elif "position" in name and shape:
        values = np.broadcast_to(np.arange(shape[-1]), shape)
    elif re.search(r"length|(^|_)lens?($|_)", name):
        values = np.full(shape, length)
    else:
        # Whole numbers are mostly indices. Bytes that index nothing known are taken for pixels.
        limit = spec.limit or (256 if spec.dtype == "uint8" else _UNKNOWN_VOCABULARY)
        values = rng.integers(0, min(limit, np.iinfo(spec.dtype).max + 1), shape)
    return np.array(values, dtype=spec.dtype, order="C")
