"""A model's own Python objects: the tensors in what it returns, and putting back what a conversion does to it."""

import contextlib
import dataclasses
import inspect
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from perflab.core import units
from perflab.core.errors import PerflabError


def objects_used(model: Any) -> list[Any]:
    """The model; a method's owner; and what a function refers to, by name or as an item of a list or dict."""
    found = [model, getattr(model, "__self__", None)]
    if inspect.isfunction(model):
        names = inspect.getclosurevars(model)
        for value in (*names.nonlocals.values(), *names.globals.values()):
            found += value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
    return found


def copier(total_bytes: int) -> Callable[[Any], Any]:
    """A few layers change their weights as they run, so weights are copied: to a file, if memory would be strained."""

    # Here, since torch's workers import this module in environments that have no psutil.
    from perflab.core.machine import free_memory

    if total_bytes < free_memory() / 4:
        return np.array
    with tempfile.TemporaryFile() as file:
        # A mapped file that outgrew its disk would kill the process.
        if shutil.disk_usage(tempfile.gettempdir()).free < total_bytes * 1.1:
            raise PerflabError(
                f"There is no room to copy the model's {units.size(total_bytes)} of weights, by which it is put "
                "back as it was. Free some memory, or set TMPDIR to a larger disk."
            )
        space, end = np.memmap(file, np.uint8, "w+", shape=total_bytes + 1), 0

    def to_disk(array: Any) -> Any:
        nonlocal end
        copy, end = space[end : end + array.nbytes].view(array.dtype).reshape(array.shape), end + array.nbytes
        copy[...] = array
        return copy

    return to_disk


@contextlib.contextmanager
def attributes_restored(parts: Iterable[object]) -> Iterator[None]:
    """Each part gets its attributes back, and the dicts and lists among them their items: modes, `forward`, hooks."""
    tables = [vars(part) for part in parts]
    lists = [(value, list(value)) for table in tables for value in table.values() if type(value) is list]
    tables += [value for table in tables for value in table.values() if isinstance(value, dict)]
    saved = [(table, dict(table)) for table in tables]
    try:
        yield
    finally:
        for owned, earlier in lists:
            owned[:] = earlier
        for table, items in saved:
            if list(table) != list(items) or any(table[key] is not value for key, value in items.items()):
                table.clear()
                table.update(items)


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
