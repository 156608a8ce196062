"""The one type that every measuring command returns."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.core.errors import PerflabError, in_brief, summarise
from perflab.core.files import naming_lost_folder
from perflab.core.interrupts import InterruptGuard
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.settings import own_settings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# pandas raises NotImplementedError, a RuntimeError, for some values of the wrong type.
_MISREADINGS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError, RuntimeError)


@dataclass(eq=False, repr=False)
class Result:
    """Tables, plus what is needed to read them.

    `tables` holds every table by name, the main one (`frame`) first. `meta` holds the options, versions
    and machine as plain JSON values. `findings` are short sentences on what to look at or try.
    """

    kind: str
    name: str
    tables: dict[str, pd.DataFrame]
    meta: dict[str, Any] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    created: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def frame(self) -> pd.DataFrame:
        """The main table."""
        return next(iter(self.tables.values()))

    def plot(self, part: str | None = None) -> Figure:
        """Draw the result. The figure shows itself in a notebook, and `savefig` writes it to a file.

        For graph passes, `part` is "memory", "operators", or a pass's name for a picture of what it changed.
        """
        with InterruptGuard(), own_settings(), relying_on(self):
            from perflab.render.plots import plot

            return plot(self, part)

    def export(self, path: str | os.PathLike[str], *, title: str | None = None, notes: str | None = None) -> Path:
        """Write a report of this result, in the format that the file's name implies."""
        with InterruptGuard(), own_settings(), relying_on(self), naming_lost_folder("`export`"):
            from perflab.reports.export import export

            return export(path, [self], title, notes)

    def __repr__(self) -> str:
        with InterruptGuard(), own_settings(), relying_on(self):
            from perflab.render.text import to_text

            return to_text(self)

    def _repr_html_(self) -> str:
        with InterruptGuard(), own_settings(), relying_on(self):
            from perflab.render.html import to_html

            return to_html(self)


@contextlib.contextmanager
def relying_on(*results: Result) -> Iterator[None]:
    """For code that takes each kind's tables and `meta` for granted. Users may change both, here or in an export."""
    try:
        with usual_pandas_options():
            yield
    except _MISREADINGS as error:
        names = " or ".join(repr(result.name) for result in results[:4])
        raise PerflabError(
            f"{names} lacks what its kind of result must have: {in_brief(summarise(error))} "
            "If it or its file was changed, use the original. If not, this is a fault in perflab."
        ) from error
