"""How text, source files and a network's modules are spelt in results. None has the home folder in it."""

import functools
import os
import posixpath
import re
import sys

from perflab.core.files import working_folder
from perflab.core.notebook import cell_label

# These serve for the paths of other machines too.
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/|.*/(?:lib(?:64)?/python\d[\d.]*t?|Lib)/")
_HOME = re.compile(r"(?:.*?/(?:home|Users)/[^/]+|/root)/")


def short_path(filename: str) -> str:
    """The path from the nearest folder on `sys.path` or of installed packages, or else its last two parts."""
    label = cell_label(filename)
    if label or not filename or filename.startswith("<"):
        return label or without_home(filename)
    path = _posix(filename)
    if not re.match(r"/|\w:/|\.\./", path):
        return path
    if installed := _INSTALLED.match(path):
        return path[installed.end() :]
    home = _folder(os.path.expanduser("~"))
    entries = [each for each in [*sys.path, ""] if isinstance(each, str) and (os.path.isabs(each) or working_folder())]
    roots = [_folder(os.path.abspath(each)) for each in entries]
    inside = [root for root in roots if path.startswith(root) and (root == home or not home.startswith(root))]
    if inside:
        return path.removeprefix(max(inside, key=len))
    path = path.removeprefix(home) if path.startswith(home) else _HOME.sub("", path, count=1)
    return "/".join([part for part in path.split("/") if part not in ("", "..")][-2:])


def without_home(text: str) -> str:
    for home in _spellings(os.path.expanduser("~")):
        if home in text:
            text = re.sub(rf"(?:(?<![\w/])|(?<=://)){re.escape(home)}(?![\w-]|\.\w)", "~", text)
    return text


@functools.lru_cache(maxsize=4)
def _spellings(home: str) -> list[str]:
    """The working folder is known by its real path, and a message may hold a path's `repr`."""
    paths = {each.rstrip("/\\") for each in (home, os.path.realpath(home))} - {"", "~"}
    return sorted({*paths, *(repr(each)[1:-1] for each in paths), *map(_posix, paths)}, key=len, reverse=True)


def _posix(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _folder(path: str) -> str:
    return _posix(path).rstrip("/") + "/"


def whole_text(value: object) -> str:
    """A name read from a file name, a terminal or JSON may hold half characters, which no table or file takes."""
    text = str(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def clipped(text: str, most: int) -> str:
    """At most `most` characters, of which the last is an ellipsis if any are left out."""
    return text if len(text) <= most else text[: most - 1] + "…"


def module_path(dotted: str) -> str:
    """`encoder.layer.3.attention` as `encoder/layer.3/attention`, which is how ONNX exporters write it."""
    return "/".join(re.findall(r"(?!\d+(?:\.|$))[^.]+\.\d+(?=\.|$)|[^.]+", dotted))
