"""The one type that every measuring command returns."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from perflab.core.findings import Finding, as_findings
from perflab.core.interrupts import InterruptGuard
from perflab.core.kinds import catalogue
from perflab.core.settings import own_settings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False)
class Result:
    """Tables, plus what is needed to read them.

    `tables` holds every table by name, the main one (`frame`) first. `meta` holds the options, versions
    and machine as plain JSON values. `findings` are short sentences on what to look at or try, each a `Finding`.
    """

    kind: str
    name: str
    tables: dict[str, pd.DataFrame]
    meta: dict[str, Any] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    created: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __post_init__(self) -> None:
        """Findings are stored as their sentences, with the kind and the weight of each in `meta`."""
        with contextlib.suppress(KeyError, TypeError, ValueError):
            records = zip(self.findings, self.meta["findings"], strict=True)
            self.findings = [text if isinstance(text, Finding) else Finding(text, *rest) for text, rest in records]
        self.findings = list(as_findings(self.findings))

    @property
    def frame(self) -> pd.DataFrame:
        """The main table."""
        return next(iter(self.tables.values()))

    @property
    def models(self) -> Any:
        """Of a profile: the models that its code called, by place or by name. Commands take each as a model."""
        with own_settings():
            return catalogue().models(self)

    def applied(self) -> contextlib.AbstractContextManager[None]:
        """Of a tuning of code: in this `with` block, the winners answer in the place of the code's own models."""
        with InterruptGuard(), own_settings():
            return cast(contextlib.AbstractContextManager[None], catalogue().applied(self))

    def plot(self, part: str | None = None) -> Figure:
        """Draw the result. The figure shows itself in a notebook, and `savefig` writes it to a file.

        For graph passes, `part` is "memory", "operators", or a pass's name for a picture of what it changed.
        """
        with InterruptGuard(), own_settings():
            return cast("Figure", catalogue().plot(self, part))

    def export(self, path: str | os.PathLike[str], *, title: str | None = None, notes: str | None = None) -> Path:
        """Write a report of this result, in the format that the file's name implies."""
        with InterruptGuard(), own_settings():
            return cast(Path, catalogue().export(self, path, title, notes))

    def __repr__(self) -> str:
        with InterruptGuard(), own_settings():
            return catalogue().as_text(self)

    def _repr_html_(self) -> str:
        with InterruptGuard(), own_settings():
            return catalogue().as_html(self)


def cut_short(result: Result) -> str:
    """What ended the work early, as in "It was interrupted", or nothing."""
    meta = result.meta
    if meta.get("raised") == "KeyboardInterrupt" or meta.get("ended") == "interrupt":
        return "was interrupted"
    return f"raised {meta['raised']}" if meta.get("raised") else "failed" if meta.get("failed_stage") else ""


def carry(error: BaseException, partial: Result) -> None:
    """Send what was measured so far along with the interrupt or the error that cut it short."""
    vars(error)["perflab_partial"] = partial


def drop_partial(error: BaseException) -> None:
    """For a command that met it on its way, and whose own result it is not."""
    vars(error).pop("perflab_partial", None)


def carried_by(error: BaseException | None) -> Result | None:
    """A second interrupt may have taken the first one's place."""
    return None if error is None else vars(error).get("perflab_partial") or carried_by(error.__context__)


def extended(
    result: Result, tables: Mapping[str, pd.DataFrame], meta: Mapping[str, Any], findings: Iterable[str] = ()
) -> Result:
    """A copy with more in it. Of `meta`, the `options` are merged."""
    options = {**result.meta.get("options", {}), **meta.get("options", {})}
    merged, more = {**result.meta, **meta, "options": options}, [*result.findings, *findings]
    return replace(result, tables={**result.tables, **tables}, meta=merged, findings=more)
