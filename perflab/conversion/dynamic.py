"""Dynamic dimensions as users write them, and examples at other sizes of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from perflab.core.errors import PerflabError, suggest

Axes = dict[str, dict[int, str]]
_FORMS = "Write dynamic dimensions as {'x': {0: 'batch'}} or {'x': [0]}; after --dynamic, as x=0:batch,1:length."


def read_dynamic(given: object, arrays: Mapping[str, Any], old_names: Iterable[str] = ()) -> Axes:
    """Axes given under no name are those of every input that has them. An input answers to its old name too."""
    if not given:
        return {}
    by_input = given if isinstance(given, Mapping) and all(isinstance(key, str) for key in given) else {"": given}
    known = dict(zip(old_names, arrays, strict=False)) | {name: name for name in arrays}
    axes: Axes = {}
    for key, value in by_input.items():
        if key and key not in known:
            raise PerflabError(f"The model has no input {key!r}. {suggest(key, arrays)}")
        for axis, label in _axes(value).items():
            names = [known[key]] if key else list(arrays)
            having = [name for name in names if -arrays[name].ndim <= axis < arrays[name].ndim]
            if not having:
                raise PerflabError(f"{f'The input {key!r} has no' if key else 'No input has an'} axis {axis}.")
            for name in having:
                place = axis % arrays[name].ndim
                axes.setdefault(name, {})[place] = label or ("batch" if place == 0 else f"{key or 'axis'}_{place}")
    return axes


def resized(array: Any, shape: Sequence[int]) -> Any:
    """A copy that is cut or repeated to the shape, so that its values stay valid. An empty array grows by zeros."""
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis, size in enumerate(shape):
        if size != array.shape[axis]:
            array = np.take(array, np.arange(size) % array.shape[axis], axis)
    return np.array(array, order="C")


def _axes(value: Any) -> dict[int, str]:
    try:
        if isinstance(value, str):
            value = dict(part.partition(":")[::2] for part in value.split(","))
        if not isinstance(value, Mapping):
            value = dict.fromkeys(value if isinstance(value, Iterable) else [value], "")
        axes = {int(axis): label.strip() for axis, label in value.items()}
    except (TypeError, ValueError, AttributeError):
        raise PerflabError(_FORMS) from None
    if odd := [label for label in axes.values() if label and not label.isidentifier()]:
        raise PerflabError(f"A dimension's name has only letters, digits and underscores, unlike {odd[0]!r}.")
    return axes
