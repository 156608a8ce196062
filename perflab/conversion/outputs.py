"""Finding the tensors in what a model returns."""

import dataclasses
from collections.abc import Mapping
from typing import Any


def named_leaves(value: Any, name: str = "") -> dict[str, Any]:
    """What is in tuples, lists, dicts and dataclasses, and so in Hugging Face's output objects, in their own order."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        items = [(f"{name}_{key}" if name else str(key), item) for key, item in value.items()]
    elif isinstance(value, tuple | list):
        items = [(f"{name or 'output'}_{index}", item) for index, item in enumerate(value)]
    else:
        return {name or "output": value}
    return {key: leaf for label, item in items for key, leaf in named_leaves(item, label).items()}


def of_type(value: Any, kind: type) -> dict[str, Any]:
    return {name: leaf for name, leaf in named_leaves(value).items() if isinstance(leaf, kind)}
