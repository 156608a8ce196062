"""A script or a module as a snippet, set up as `python` would."""

import ast
import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from perflab.core.errors import PerflabError
from perflab.core.files import absolute, working_folder
from perflab.core.snippet import Snippet, headline


@dataclass(frozen=True)
class _Module(Snippet):
    def parse(self) -> list[ast.stmt]:
        """Its package is imported as a part of running it, so that a profile sees that import."""
        package = self.variables["__package__"]
        return [*(ast.parse(f"__import__({package!r})").body if package else []), *super().parse()]


def is_script(word: str) -> bool:
    return os.path.isfile(word) or word.lower().endswith(".py")


def program_snippet(words: list[str]) -> Snippet:
    """A script or a module with its arguments, set up as `python` would, or else a statement."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    if words[0] == "-m":
        return _module_snippet(words[1:], module)
    if not is_script(words[0]):
        source = " ".join(words)
        sys.path.insert(0, "")
        return Snippet(source, "<command line>", vars(module), headline(source))
    path = absolute(Path(words[0]))
    try:
        source = importlib.util.decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise PerflabError(f"Can't read the script {words[0]!r}: {getattr(error, 'strerror', error)}.") from None
    module.__file__ = str(path)
    with contextlib.suppress(SyntaxError, ValueError):
        module.__doc__ = ast.get_docstring(ast.parse(source), clean=False)
    sys.argv[:] = words
    sys.path.insert(0, str(path.parent))
    return Snippet(source, str(path), vars(module), path.name)


@contextlib.contextmanager
def as_main(words: list[str]) -> Iterator[Snippet]:
    """A script or a module in a process that goes on afterwards, with its own `__main__`, arguments and path."""
    main, arguments, path = sys.modules["__main__"], list(sys.argv), list(sys.path)
    try:
        yield program_snippet(words)
    finally:
        sys.modules["__main__"], sys.argv[:], sys.path[:] = main, arguments, path


def _module_snippet(words: list[str], main: ModuleType) -> Snippet:
    """`words` has the module's name and its arguments. `main` is the new `__main__`."""
    if not words:
        raise PerflabError("-m needs a module's name.")
    sys.path.insert(0, working_folder() or "")
    spec = _find(words[0])
    if spec and spec.submodule_search_locations is not None:
        spec = _find(f"{words[0]}.__main__")
        if spec is None:
            raise PerflabError(f"{words[0]!r} is a package with no __main__ module, so it can't be run.")
    if spec is None:
        raise PerflabError(f"There is no module called {words[0]!r}.")
    try:
        source = spec.loader.get_source(spec.name)  # type: ignore[union-attr]
    except (AttributeError, ImportError, SyntaxError, UnicodeDecodeError):
        source = None
    if source is None or spec.origin is None:
        raise PerflabError(f"Can't read the source of the module {words[0]!r}.")
    vars(main).update(__file__=spec.origin, __spec__=spec, __loader__=spec.loader, __package__=spec.parent)
    with contextlib.suppress(SyntaxError, ValueError):
        main.__doc__ = ast.get_docstring(ast.parse(source), clean=False)
    sys.argv[:] = [spec.origin, *words[1:]]
    return _Module(source, spec.origin, vars(main), words[0])


def _find(name: str) -> importlib.machinery.ModuleSpec | None:
    """Where it can, without importing the packages above it."""
    parent = name.rpartition(".")[0]
    above = _find(parent) if parent else None
    try:
        if above and (spec := importlib.machinery.PathFinder.find_spec(name, above.submodule_search_locations or [])):
            return spec
    except KeyError:
        pass  # A namespace package looks for its parent among the imported modules.
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError, AttributeError):
        return None
