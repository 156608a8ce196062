"""Writing results to a file, in the format that its name implies."""

import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.files import as_path, write_atomically
from perflab.core.result import Result
from perflab.profiling import callgraph
from perflab.profiling.formats import folded_writing, pprof, pstats, speedscope
from perflab.profiling.profile import Profile
from perflab.render.snakeviz import snakeviz_page
from perflab.reports import json_format
from perflab.reports.documents import html_report, markdown_report
from perflab.reports.spreadsheets import csv_table
from perflab.timeline.own_format import chrome_json
from perflab.timeline.perfetto import perfetto_bytes


@dataclass(frozen=True)
class Report:
    """A format that holds any results, under a title."""

    write: Callable[[list[Result], str], str | bytes]


@dataclass(frozen=True)
class Single:
    """A format that holds one result, of one of `kinds`."""

    write: Callable[[Result], str | bytes]
    kinds: tuple[str, ...]


# The longest ending that fits decides. Any may be followed by .gz.
_FORMATS: dict[str, Report | Single] = {
    ".html": Report(html_report),
    ".htm": Report(html_report),
    ".md": Report(markdown_report),
    ".markdown": Report(markdown_report),
    ".csv": Report(lambda results, title: csv_table(results)),
    ".json": Report(lambda results, title: json_format.write(results, title, "")),
    ".trace.json": Single(chrome_json, ("trace",)),
    ".pftrace": Single(perfetto_bytes, ("trace",)),
    ".perfetto-trace": Single(perfetto_bytes, ("trace",)),
    ".prof": Single(pstats.write, ("profile",)),
    ".pstats": Single(pstats.write, ("profile",)),
    ".speedscope.json": Single(speedscope.write, ("profile",)),
    ".folded": Single(folded_writing.write, ("profile",)),
    ".collapsed": Single(folded_writing.write, ("profile",)),
    ".pprof": Single(pprof.write, ("profile",)),
    ".pb": Single(pprof.write, ("profile",)),
    ".dot": Single(callgraph.to_dot, ("profile",)),
    ".svg": Single(callgraph.to_svg, ("profile",)),
    ".snakeviz.html": Single(lambda result: snakeviz_page(Profile.of(result)), ("profile",)),
}


def export(path: str | os.PathLike[str], results: list[Result], title: str | None = None, named: bool = True) -> Path:
    """Unless the user `named` the results, a format that holds one takes the latest that suits it."""
    target = as_path(path, "file to write")
    name = target.name.lower()
    ending = max((each for each in _FORMATS if name.removesuffix(".gz").endswith(each)), key=len, default=None)
    if ending is None:
        raise PerflabError(f"Can't tell a format from the name {target.name!r}. End it in {', '.join(_FORMATS)}.")
    if not results:
        raise PerflabError("There are no results to export.")
    form = _FORMATS[ending]
    if isinstance(form, Report):
        content = form.write(results, title or "perflab report")
    else:
        content = form.write(_choose(results, form.kinds, ending, named))
    data = content.encode(errors="replace") if isinstance(content, str) else content
    packed = data.startswith(b"\x1f\x8b") or not name.endswith(".gz")
    write_atomically(target, data if packed else gzip.compress(data, compresslevel=6, mtime=0))
    return target


def _choose(results: list[Result], kinds: tuple[str, ...], ending: str, named: bool) -> Result:
    suitable = [result for result in results if result.kind in kinds]
    if named and len(results) > 1:
        raise PerflabError(f"A {ending} file holds one result, not {len(results)}. Export each to its own file.")
    if not suitable:
        last = results[-1]
        raise PerflabError(
            f"A {ending} file holds a result of {' or '.join(kinds)}, and {last.name!r} is of {last.kind}."
        )
    return suitable[-1]
