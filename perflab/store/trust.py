"""Telling a result that was changed or damaged, which is the user's to mend, from a fault in the code that reads it."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from perflab.core.errors import PerflabError, in_brief, summarise
from perflab.core.kinds import kind_named
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.result import Result
from perflab.store.history import history
from perflab.store.packing import Packed

if TYPE_CHECKING:
    pass


# pandas raises NotImplementedError, a RuntimeError, for some values of the wrong type.
_MISREADINGS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError, RuntimeError)


@contextlib.contextmanager
def relying_on(*results: Result) -> Iterator[None]:
    """For code that takes each kind's tables and `meta` for granted. Users may change both, here or in an export.

    Where every result is as perflab made it, the fault is perflab's own, and its exception goes on as it is.
    """
    try:
        with usual_pandas_options():
            yield
    except _MISREADINGS as error:
        misfits = [(result, misfit(result)) for result in results]
        suspects = [pair for pair in misfits if pair[1]] or [pair for pair in misfits if not _is_as_made(pair[0])]
        if not suspects or "perflab_own" in vars(error):
            raise
        names = " or ".join(repr(result.name) for result, _ in suspects[:4])
        raise PerflabError(
            f"{names} lacks what its kind of result must have: {in_brief(suspects[0][1] or summarise(error))} "
            "If it or its file was changed, use the original. If not, this is a fault in perflab."
        ) from error


@contextlib.contextmanager
def not_relying() -> Iterator[None]:
    """For work inside `relying_on` that reads no result, such as a race."""
    try:
        yield
    except _MISREADINGS as error:
        vars(error)["perflab_own"] = True
        raise


def misfit(result: Result) -> str:
    """How its `meta` fails to fit its kind's type, if it does."""
    try:
        msgspec.convert(result.meta, kind_named(result.kind).meta)
    except msgspec.ValidationError as error:
        return f"In its meta: {error}"
    return ""


def _is_as_made(result: Result) -> bool:
    """A file's results are stored as they come, so the store can't vouch for those."""
    with contextlib.suppress(PerflabError, *_MISREADINGS):
        copies = Packed.of(result).unpack(), history.load(result.id)
        return result.id not in history.imported and len({Packed.of(each).checksum for each in copies}) == 1
    return False
