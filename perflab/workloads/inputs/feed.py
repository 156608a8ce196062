"""The inputs that a model is run on: the user's, or seeded ones that are valid for common models."""

import math
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.findings import Finding, notes
from perflab.core.machine import free_memory
from perflab.engines.example import Example, example_of, signature_of
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.given import numpy_type, read_file, read_inputs
from perflab.workloads.inputs.roles import (
    find_decoder,
    is_length,
    is_segments,
    time_axes,
    true_means_padding,
    with_ranks,
)
from perflab.workloads.inputs.shapes import (
    Shape,
    assumed_sizes,
    complete_shapes,
    read_shapes,
    shapes_of,
    show_shape,
    show_shapes,
)

_NUMBER_TYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|bfloat16")
_UNKNOWN_VOCABULARY = 100
_WHOLE = re.compile(r"(^|_)(ids?|idx|index|indices|tokens|lengths?|lens?)($|_)|attention_mask")


@dataclass(frozen=True)
class Feed:
    """`generated` names the inputs that perflab made up; `assumed` holds the sizes that it chose.

    `notes` tell of inputs whose type was changed.
    """

    values: dict[str, Any]
    generated: tuple[str, ...]
    assumed: dict[str, int]
    positive: bool = False
    notes: tuple[str, ...] = ()

    def explain(self, cause: object) -> str:
        """The cause of a failed run, with the likely cure if the inputs were made up."""
        advice = " The generated inputs may not suit this model: pass --inputs, or other sizes with --shape."
        return f"{cause}{advice} They were {show_shapes(self.values)}." if self.generated else str(cause)


def feed_findings(feeds: Sequence[Feed]) -> list[Finding]:
    converted = dict.fromkeys(note for feed in feeds for note in feed.notes)
    assumed = {name: size for feed in feeds for name, size in feed.assumed.items()}
    return notes("converted input", *converted) + assumed_sizes(assumed)


def make_feed(specs: list[InputSpec], inputs: object, shapes: object, positive: bool = False, seed: int = 0) -> Feed:
    """With `inputs`, only those that `shapes` names are generated. `positive` keeps floats above zero."""
    wanted, sizes = read_shapes(shapes, specs)
    given, converted = ({}, []) if inputs is None else read_inputs(inputs, specs)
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
    settled = _settled_values(specs, shapes_of(given) | complete, seed)
    made = {spec.name: _generate(spec, complete[spec.name], settled, positive, seed) for spec in lacking}
    return Feed(given | made, tuple(made), assumed, positive, tuple(converted))


def _settled_values(specs: list[InputSpec], shapes: dict[str, Shape], seed: int) -> dict[str, Any]:
    """The inputs whose values follow from the other inputs' sizes. For positions it is the first one."""
    specs = with_ranks(specs, shapes)
    decoder = find_decoder(specs)
    past, new, total = (
        next((shapes[axis.input][axis.place] for axis in axes), 0)
        for axes in (decoder.pasts, decoder.tokens, decoder.masks)
    )
    # A past of fixed size may have room to spare, so the mask says best how many tokens came before.
    earlier = total - new if decoder.pasts and total > new > 0 else past
    values: dict[str, Any] = {name: shapes[axis.input][axis.place] for name, axis in time_axes(specs, shapes).items()}
    counts = {"seqlens_k": earlier + new - 1, "total": earlier + new, "past": earlier} if decoder.pasts else {}
    for spec in specs:
        name = spec.name.lower()
        if is_length(spec):
            values[spec.name] = next((size for word, size in counts.items() if word in name), values.get(spec.name, 1))
        if "position" in name and "int" in spec.dtype and shapes[spec.name]:
            values[spec.name] = earlier
        elif spec.dtype == "bool" and re.search("use_(cache|past)", name):
            values[spec.name] = past > 0
        elif name == "scales" and "float" in spec.dtype and shapes[spec.name] == (3,) and any(map(is_length, specs)):
            # Piper's voices: no noise in the sound, the pace, and no noise in the durations.
            values[spec.name] = np.array([0, 1 + seed / 8, 0])
    return values


def _generate(spec: InputSpec, shape: Shape, settled: dict[str, Any], positive: bool, seed: int) -> Any:
    if (needed := math.prod(shape) * 8) > free_memory() / 4:
        raise PerflabError(f"{spec.name!r} at {show_shape(shape)} needs {units.size(needed)}, too much to generate.")
    # Seeded by name, so that an input is the same whichever others are generated.
    rng = np.random.default_rng(zlib.crc32(spec.name.encode()) + seed)
    name, kind = spec.name.lower(), "f" if spec.dtype == "bfloat16" else np.dtype(spec.dtype).kind
    values: Any
    if true_means_padding(spec):
        values = np.zeros(shape)
    elif "mask" in name:
        values = np.ones(shape)
    elif spec.name in settled:
        values = np.broadcast_to(
            settled[spec.name] + (np.arange(shape[-1]) if "position" in name and shape else 0), shape
        )
    elif kind == "f":
        values = rng.uniform(0.1, 1, shape) if positive else rng.standard_normal(shape)
    elif kind == "b":
        values = rng.integers(0, 2, shape) if math.prod(shape) > 1 else np.zeros(shape)
    elif is_segments(spec):
        values = np.zeros(shape)
    else:
        # Whole numbers are mostly indices. Bytes that index nothing known are taken for pixels.
        limit = spec.limit or (256 if spec.dtype == "uint8" else _UNKNOWN_VOCABULARY)
        values = rng.integers(0, min(limit, np.iinfo(spec.dtype).max + 1), shape)
    return np.array(values, dtype=numpy_type(spec), order="C")


def take_example(model: object, inputs: object, shapes: object) -> Example:
    if isinstance(inputs, Path):
        inputs = as_arrays(read_file(inputs))
    return example_of(model, _generate_example(model, shapes) if inputs is None else inputs)


def _generate_example(model: object, shapes: object) -> object:
    if not isinstance(shapes, Mapping) or not shapes:
        raise PerflabError(
            f"A {type(model).__name__} doesn't say what it takes. Pass --inputs, or each input's --shape."
        )
    first = next(iter(signature_of(model).parameters), "input_0")
    names = [str(key or first) for key in shapes]
    specs = [InputSpec(name, _usual_dtype(name.lower()), None) for name in names]
    values = make_feed(specs, None, dict(zip(names, shapes.values(), strict=True))).values
    return tuple(values.values()) if list(shapes) == [""] else values


def _usual_dtype(name: str) -> str:
    return "bool" if "key_padding" in name else "int64" if _WHOLE.search(name) else "float32"


def as_arrays(loaded: Any) -> object:
    """JSON has no dtypes, so its numbers become int64 or float32."""
    if isinstance(loaded, dict):
        return {name: as_arrays(value) for name, value in loaded.items()}
    if not isinstance(loaded, list):
        return loaded
    try:
        array = np.asarray(loaded)
        return array if array.dtype.kind in "bi" else array.astype(np.float32)
    except (ValueError, TypeError, OverflowError) as error:
        raise PerflabError(f"The inputs' file holds a list that is not an array of numbers: {error}") from None
