"""Writing results to a file, in the format that its name implies."""

import functools
import gzip
import html
import importlib.util
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from perflab.core import units
from perflab.core.errors import PerflabError, missing_extra
from perflab.core.files import as_path, write_atomically
from perflab.core.kinds import catalogue
from perflab.core.notebook import current_shell
from perflab.core.overwriting import allow_report, allow_writing
from perflab.core.paths import whole_text, without_home
from perflab.core.result import Result
from perflab.reports.formats import json_format
from perflab.reports.formats.html import html_report
from perflab.reports.formats.markdown import markdown_report
from perflab.reports.formats.spreadsheets import csv_table, parquet_table
from perflab.reports.formats.workbook import workbook
from perflab.reports.outline import Outline
from perflab.reports.privacy import for_sending
from perflab.store.trust import relying_on

_MOST_NAMED = 3


@dataclass(frozen=True)
class Report:
    """A format that holds any results, under a title. One that is for `data` holds every attempt."""

    write: Callable[[Outline], str | bytes]
    data: bool = False


@dataclass(frozen=True)
class Illustrated:
    """A report with pictures beside it. `write` takes the start of their names, and gives them by name."""

    write: Callable[[Outline, str], tuple[str, dict[str, bytes]]]


@dataclass(frozen=True)
class Single:
    """A format that holds one result, of one `kind`."""

    write: Callable[[Result], str | bytes]
    kind: str


def _pdf(outline: Outline) -> bytes:
    if importlib.util.find_spec("reportlab") is None:
        raise missing_extra("Writing .pdf", "reports")
    from perflab.reports.formats.pdf import pdf_report

    return pdf_report(outline)


def _latex(outline: Outline) -> str:
    from perflab.reports.formats.latex import latex_report

    return latex_report(outline)


_REPORTS: dict[str, Report | Illustrated] = {
    ".html": Report(html_report),
    ".htm": Report(html_report),
    ".md": Illustrated(markdown_report),
    ".markdown": Illustrated(markdown_report),
    ".pdf": Report(_pdf),
    ".tex": Report(_latex),
    ".xlsx": Report(workbook, data=True),
    ".csv": Report(lambda outline: csv_table(outline.results), data=True),
    ".parquet": Report(lambda outline: parquet_table(outline.results), data=True),
    ".json": Report(lambda outline: json_format.write(outline.results, outline.title, outline.notes), data=True),
}


def announce(path: Path, results: list[Result]) -> None:
    if current_shell():
        from IPython.display import display

        text, page = what_was_written(path, results)
        display({"text/plain": text, "text/html": page}, raw=True)


def export(
    path: str | os.PathLike[str],
    results: list[Result],
    title: str | None = None,
    notes: str | None = None,
    named: bool = True,
    tell: Callable[[Path, list[Result]], object] = announce,
    texts: bool = False,
) -> Path:
    """Unless the user `named` the results, a document shows each experiment's latest attempt.

    A format that holds one result then takes the latest that suits it.
    """
    target = as_path(path, "file to write")
    name = target.name.lower()
    ending = _ending(target)
    if not results:
        raise PerflabError("There are no results to export.")
    allow_report(target)
    commands = " ".join(str(result.meta.get("command", "")) for result in results)
    inputs = (
        "".join(word)
        for word in re.findall(r"""--(?:inputs|samples|prompts) (?:"([^"]+)"|'([^']+)'|(\S+))""", commands)
    )
    allow_writing(
        [target], [target], {Path(os.path.expanduser(each)): "the file of a result's inputs" for each in inputs}
    )
    form, pictures = _formats()[ending], dict[str, bytes]()
    with relying_on(*results):
        results = for_sending(
            [_choose(results, form.kind, ending, named)] if isinstance(form, Single) else results, texts
        )
    collapse = not named and not (isinstance(form, Report) and form.data)
    outline = Outline(results, _text(title, "title").strip() or "perflab report", _text(notes, "notes"), collapse)
    content: str | bytes
    stem = whole_text(target.name[: name.rindex(ending)])
    with relying_on(*results):
        if isinstance(form, Illustrated):
            content, pictures = form.write(outline, stem)
        elif isinstance(form, Report):
            content = form.write(outline)
        else:
            content = form.write(results[0])
    data = content.encode(errors="replace") if isinstance(content, str) else content
    packed = data.startswith(b"\x1f\x8b") or not name.endswith(".gz")
    files = {target.with_name(each): picture for each, picture in pictures.items()}
    _write_all(files | {target: data if packed else gzip.compress(data, compresslevel=6, mtime=0)})
    tell(target, outline.results)
    return target


def kind_held(path: str | os.PathLike[str]) -> str | None:
    """The kind of result that the file's format is for, if it isn't for all."""
    form = _formats()[_ending(as_path(path, "file to write"))]
    return form.kind if isinstance(form, Single) else None


def holds_text(path: str | os.PathLike[str]) -> bool:
    """Whether the file's format has a place for a title and notes."""
    return not kind_held(path) and _ending(as_path(path, "file to write")) not in (".csv", ".parquet")


@functools.cache
def _formats() -> dict[str, Report | Illustrated | Single]:
    """The longest ending that fits decides. Any may be followed by .gz."""
    formats: dict[str, Report | Illustrated | Single] = dict(_REPORTS)
    for name, kind in catalogue().all_kinds().items():
        formats |= {ending: Single(write, name) for ending, write in (kind.load(kind.writers) or {}).items()}
    return formats


def _ending(target: Path) -> str:
    name = target.name.lower()
    ending = max((each for each in _formats() if name.removesuffix(".gz").endswith(each)), key=len, default=None)
    if ending is None:
        raise PerflabError(f"Can't tell a format from the name {target.name!r}. End it in {', '.join(_formats())}.")
    return ending


def _text(given: object, role: str) -> str:
    if not isinstance(given, str | None):
        raise PerflabError(f"A report's {role} must be text, not {type(given).__name__}.")
    return whole_text(given or "")


def _write_all(files: dict[Path, bytes]) -> None:
    """If one fails, those that this call made are removed."""
    made: list[Path] = []
    try:
        for path, data in files.items():
            new = not os.path.lexists(path)
            write_atomically(path, data)
            made += [path] * new
    except BaseException:
        for path in made:
            path.unlink(missing_ok=True)
        raise


def _choose(results: list[Result], kind: str, ending: str, named: bool) -> Result:
    suitable = [result for result in results if result.kind == kind]
    if named and len(results) > 1:
        raise PerflabError(f"A {ending} file holds one result, not {len(results)}. Export each to its own file.")
    if not suitable:
        last = results[-1]
        raise PerflabError(f"A {ending} file holds a result of {kind}, and {last.name!r} is of {last.kind}.")
    return suitable[-1]


def what_was_written(path: Path, results: list[Result]) -> tuple[str, str]:
    """The sentence, as text and as HTML with a link."""
    names = ", ".join(f"{each.kind} {each.name!r}" for each in results[:_MOST_NAMED])
    start = f"Wrote {units.counted(len(results), 'result')} ({names}{', …' * (len(results) > _MOST_NAMED)}) to "
    shown, end = without_home(str(path)), f", {units.size(path.stat().st_size)}."
    try:
        # Jupyter follows a link from the notebook's folder, where a kernel starts.
        address = quote(os.fsencode(Path(os.path.relpath(path, _notebook_folder())).as_posix()))
    except (OSError, ValueError):
        address = path.absolute().as_uri()
    link = f'<a href="{address}" target="_blank">{html.escape(shown)}</a>'
    return f"{start}{shown}{end}", f"{html.escape(start)}{link}{end}"


def _notebook_folder() -> str:
    return str(getattr(current_shell(), "starting_dir", None) or os.getcwd())
