"""Example inputs for a module, layer or function, which says nothing of their shapes and dtypes itself."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from perflab.core.errors import PerflabError
from perflab.engines.example import Example, example_of, signature_of
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.feed import make_feed
from perflab.workloads.inputs.given import read_file

_WHOLE = re.compile(r"(^|_)(ids?|idx|index|indices|tokens|lengths?|lens?)($|_)|attention_mask")


def take_example(model: object, inputs: object, shapes: object) -> Example:
    if isinstance(inputs, Path):
        inputs = _as_arrays(read_file(inputs))
    return example_of(model, _generate(model, shapes) if inputs is None else inputs)


def _generate(model: object, shapes: object) -> object:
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


def _as_arrays(loaded: Any) -> object:
    """JSON has no dtypes, so its numbers become int64 or float32."""
    if isinstance(loaded, dict):
        return {name: _as_arrays(value) for name, value in loaded.items()}
    if not isinstance(loaded, list):
        return loaded
    try:
        array = np.asarray(loaded)
        return array if array.dtype.kind in "bi" else array.astype(np.float32)
    except (ValueError, TypeError, OverflowError) as error:
        raise PerflabError(f"The inputs' file holds a list that is not an array of numbers: {error}") from None
