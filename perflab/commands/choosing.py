"""Arguments that name one result or several."""

from collections.abc import Iterable, Iterator

from perflab.core.errors import PerflabError
from perflab.core.result import Result


def each_choice(given: object) -> Iterator[Result | str]:
    """The results, names and ids in `given`, which is one of those or a list of them."""
    if isinstance(given, Result | str):
        yield given
    elif isinstance(given, Iterable) and not hasattr(given, "columns"):
        for item in given:
            yield from each_choice(item)
    elif given is not None:
        raise PerflabError(f"Expected a Result, a name or an id, not {type(given).__name__}.")
