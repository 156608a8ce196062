"""Putting back what a conversion does to the objects that a model is made of."""

import contextlib
from collections.abc import Iterable, Iterator


@contextlib.contextmanager
def attributes_restored(parts: Iterable[object]) -> Iterator[None]:
    """Each part gets its attributes back, and the dicts among them their items: modes, `forward`, hooks, buffers."""
    tables = [vars(part) for part in parts]
    tables += [value for table in tables for value in table.values() if isinstance(value, dict)]
    saved = [(table, dict(table)) for table in tables]
    try:
        yield
    finally:
        for table, items in saved:
            if list(table) != list(items) or any(table[key] is not value for key, value in items.items()):
                table.clear()
                table.update(items)
