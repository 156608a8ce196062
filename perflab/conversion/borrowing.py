"""Putting back what a conversion does to the objects that a model is made of."""

import contextlib
import inspect
from collections.abc import Iterable, Iterator
from typing import Any


def objects_used(model: Any) -> list[Any]:
    """The model; a method's owner; and what a function refers to, by name or as an item of a list or dict."""
    found = [model, getattr(model, "__self__", None)]
    if inspect.isfunction(model):
        names = inspect.getclosurevars(model)
        for value in (*names.nonlocals.values(), *names.globals.values()):
            found += value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
    return found


def room_to_copy(weight_bytes: int) -> bool:
    """A few layers change their weights as they run, so weights are copied, unless that would strain the memory."""
    # Here, since torch's workers import this module in environments that have no psutil.
    from perflab.core.machine import free_memory

    return weight_bytes < free_memory() / 4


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
