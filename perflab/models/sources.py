"""Finding a model or an input file: on disk, or on the Hugging Face hub."""

import contextlib
import inspect
import os
import re
from pathlib import Path

from perflab.core.errors import PerflabError, suggest
from perflab.core.files import as_path
from perflab.core.paths import without_home
from perflab.core.progress import Progress
from perflab.engines.registry import identify

HUB = "hf://"


def locate(source: object, role: str, progress: Progress) -> object:
    """A path or an address becomes the Path of an existing file. Anything else is returned as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    if on_hub(source):
        from perflab.models.hub import download

        return download(str(source)[len(HUB) :], progress, role == "model")
    if "://" in str(source):
        raise PerflabError(f"Can't fetch {source!r}. Download it, or use an hf://OWNER/REPO/FILE address.")
    path = as_path(source, role)
    if role == "model" and (claims := identify(path)):
        # An engine may know its models by a folder or a prefix.
        path = claims[0][1].model
    if os.path.isdir(path):
        raise PerflabError(f"{label(source)!r} is a folder. Name the {role} file in it.")
    if not os.path.isfile(path):
        neighbours: list[str] = []
        with contextlib.suppress(OSError, ValueError):
            neighbours = os.listdir(path.parent)
        hint = suggest(path.name, neighbours, otherwise="Check the name and the working folder.")
        if role == "model" and not path.parent.exists() and re.fullmatch(r"\w[\w-]*/[\w-]+(\.\d[\w-]*)*", str(source)):
            hint = f"For a model on the hub, write {HUB}{source}."
        raise PerflabError(f"There is no {role} file {label(source)!r}. {hint}")
    # Not resolved: external weights lie beside a link, not beside what it points to.
    return path.absolute()


def label(source: object) -> str:
    """What to call a source in results and messages."""
    if not isinstance(source, str | os.PathLike):
        return source.__name__.strip("<>") if inspect.isroutine(source) else type(source).__name__
    return without_home(str(source))


def short_label(source: object) -> str:
    """A result's default name: the file's, or for the hub the repository's."""
    if on_hub(source):
        parts = re.sub(r"^(models|datasets|spaces)/", "", str(source)[len(HUB) :]).split("/")
        return parts[:2][-1]
    return Path(label(source)).name


def stem_of(source: object) -> str:
    """For the name of a file that is made from it. A dot in a repository's or a folder's name starts no suffix."""
    name = short_label(source)
    return name.partition("@")[0] if on_hub(source) else name if os.path.isdir(label(source)) else Path(name).stem


def on_hub(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(HUB)
