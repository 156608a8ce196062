"""Arguments that name one result or several."""

import glob
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.files import as_path, can_be_path
from perflab.core.paths import whole_text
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


def only_one(choice: Result | str, advice: str) -> str:
    """The id of the result that is meant. What changes the store never guesses among those of one name."""
    from perflab.store.history import history

    entry = history.find(choice.id if isinstance(choice, Result) else choice)
    if choice == entry.name and (count := len(history.entries(entry.name))) > 1:
        raise PerflabError(f"{count} results are called {choice!r}. {advice}")
    return entry.id


def open_result(given: object, name: str | None = None) -> Result:
    """As `open_results`, where there must be just one."""
    first, *others = found = open_results(given, name)
    if others:
        raise PerflabError(
            f"{given!s:.200} holds {len(found)} results: {_names(found)}. They are in the store now: name one."
        )
    return first


def open_results(given: object, name: str | None = None) -> list[Result]:
    """The result that `given` is or names, or those read from the file or files that it names."""
    from perflab.store.history import history

    if isinstance(given, Result):
        return [given]
    words = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    if not words:
        raise PerflabError("The list of files is empty.")
    if len(words) > 1 or isinstance(words[0], os.PathLike):
        return _read(words, name)
    key = str(words[0])
    named = bool(key) and bool(_stored_ids(key))
    if key and can_be_path(key) and (os.path.isfile(as_path(key, "file")) or (not named and _is_path(key))):
        from perflab.reports.loading import UnknownFormatError

        try:
            return _read([key], name)
        except UnknownFormatError:
            # The profile of a script has the script's name.
            if not named:
                raise
    if name is not None:
        raise PerflabError("`load` needs one name or id, not two. `runs` lists the stored results.")
    return [history.load(history.find(key).id)]


def _is_path(word: str) -> bool:
    return os.path.isdir(word) or bool(glob.glob(os.path.expanduser(word))) or Path(word).suffix[1:].isalpha()


def _read(words: list[object], name: str | None) -> list[Result]:
    """`name` is given to a file's only result, or picks one of several."""
    from perflab.reports.loading import load_files
    from perflab.store.history import history

    results = load_files([path for word in words for path in _expand(as_path(word, "file to load"))])
    if name and len(results) > 1:
        if not (named := [result for result in results if result.name == name]):
            raise PerflabError(f"None of the {len(results)} results is called {name!r}. They are: {_names(results)}.")
        results = named[-1:]
    stored = _stored_ids()
    for result in results:
        if result.id in stored and name and name != result.name:
            result.id = uuid.uuid4().hex[:12]
        result.name = whole_text(name or result.name)
        history.imported.add(result.id)
        if result.id in stored:
            history.latest = result
        else:
            # Not `keep`: this machine and its versions say nothing of where the file was made.
            history.add(result)
            stored.add(result.id)
    return results


def _stored_ids(name: str | None = None) -> set[str]:
    from perflab.store.history import history

    try:
        return {entry.id for entry in history.entries(name)}
    except PerflabError:
        return set()  # A store that can't be read is no reason to refuse a file.


def _names(results: list[Result]) -> str:
    return ", ".join(f"{result.name!r} ({result.kind}, {result.id})" for result in results[:8]) + ", …" * (
        len(results) > 8
    )


def _expand(path: Path) -> list[Path]:
    """A notebook has no shell to expand a pattern."""
    if path.is_dir():
        raise PerflabError(f"{str(path)!r} is a folder. Name the files in it, as in: {path / '*'}")
    found = [path] if path.exists() else [Path(each) for each in sorted(glob.glob(str(path))) if os.path.isfile(each)]
    if not found:
        raise PerflabError(f"There is no file or stored result called {str(path)!r}.")
    return found
