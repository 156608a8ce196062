"""A function as the tables name it: with a short path, and the package that it belongs to."""

import functools
import linecache
import re
import sys
from typing import NamedTuple

from perflab.core.notebook import as_typed
from perflab.core.paths import short_path, whole_text, without_home
from perflab.profiling.record import Site

OWN_CODE, STANDARD, IMPORTS = "own code", "standard library", "imports"
# The file that cloudpickle gives the functions that it sends to another process.
PICKLED = "<dynamic-code>"
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/([^/.]+)")
_STANDARD = re.compile(r"<frozen |.*/(?:lib(?:64)?/python\d[\d.]*t?|Lib)/")
_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$")


class Place(NamedTuple):
    """`package` is empty for what counts as its caller's: a built-in of Python's own, or the C library."""

    function: str
    file: str
    line: int
    qualified: str = ""
    source: str = ""
    package: str = ""


class Places:
    """It remembers each file's short path, which is dear to find."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, bool], tuple[str, str]] = {}

    def of(self, site: Site) -> Place:
        key = (site.file, site.line > 0)
        if key not in self._files:
            self._files[key] = (whole_text(short_path(site.file)), package_of(*key))
        file, package = self._files[key]
        line, source = site.line, ""
        if site.name == "<module>" and is_cell(file):
            source = source_line(site.file, line).strip()
        elif site.name == "<module>":
            line = min(line, 1)
        elif is_model(file):
            line = 0
        return Place(whole_text(site.name), file, line, whole_text(site.qualified or site.name), source, package)


def is_cell(short_file: str) -> bool:
    return short_file.startswith("Cell ") and short_file[5:].isdigit()


@functools.lru_cache(maxsize=4096)
def is_own_file(filename: str) -> bool:
    return package_of(filename) == OWN_CODE


def model_file(engine: str) -> str:
    """The file of the frame that stands for a model."""
    return f"<{engine} model>"


def is_model(file: str) -> bool:
    return file.startswith("<") and file.endswith(" model>")


def is_library(file: str) -> bool:
    return bool(_LIBRARY.search(file))


def source_line(filename: str, line: int) -> str:
    return whole_text(without_home(as_typed(linecache.getline(filename, line).rstrip())))


def package_of(filename: str, python: bool = True) -> str:
    """It goes by the path alone, since a profile may come from another machine."""
    path = filename.replace("\\", "/")
    if installed := _INSTALLED.match(path):
        return installed[1]
    if is_model(path):
        return path[1:].partition(" ")[0]
    if path.startswith("<built-in "):
        top = path[10:-1].partition(".")[0]
        return "" if top == "method" or top in sys.stdlib_module_names else top
    relative = not re.match(r"[/<.]|\w:", path)
    top, slash, _ = path.partition("/")
    if not python:
        return top.partition(".")[0] if relative and slash and is_library(path) else ""
    if _STANDARD.match(path) or (relative and top.removesuffix(".py") in sys.stdlib_module_names):
        return STANDARD
    if path.startswith("<") and not path.startswith(("<ipython-input", "<stdin>", "<command line>", PICKLED)):
        return ""  # Generated code, such as a dataclass's methods.
    return top if relative and slash else OWN_CODE
