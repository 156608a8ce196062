"""Saying what an export wrote."""

import html
import os
from pathlib import Path
from urllib.parse import quote

from perflab.core import units
from perflab.core.notebook import current_shell
from perflab.core.paths import without_home
from perflab.core.result import Result

_MOST_NAMED = 3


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


def announce(path: Path, results: list[Result]) -> None:
    if current_shell():
        from IPython.display import display

        text, page = what_was_written(path, results)
        display({"text/plain": text, "text/html": page}, raw=True)


def _notebook_folder() -> str:
    return str(getattr(current_shell(), "starting_dir", None) or os.getcwd())
