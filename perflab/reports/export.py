"""Writing results to a file, in the format that its name implies."""

import os
from collections.abc import Callable
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.files import as_path, write_atomically
from perflab.core.result import Result
from perflab.reports.documents import html_report, markdown_report
from perflab.reports.spreadsheets import csv_table

_FORMATS: dict[str, Callable[[list[Result], str], str]] = {
    ".html": html_report,
    ".htm": html_report,
    ".md": markdown_report,
    ".markdown": markdown_report,
    ".csv": lambda results, title: csv_table(results),
}


def export(path: str | os.PathLike[str], results: list[Result], title: str | None = None) -> Path:
    target = as_path(path, "file to write")
    write = _FORMATS.get(target.suffix.lower())
    if write is None:
        raise PerflabError(f"Can't tell a format from the name {target.name!r}. End it in {', '.join(_FORMATS)}.")
    if not results:
        raise PerflabError("There are no results to export.")
    write_atomically(target, write(results, title or "perflab report").encode(errors="replace"))
    return target
