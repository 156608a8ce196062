"""A stored result is data. A program, library or folder that it names is used only if the user names it too."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.engines.registry import all_engines
from perflab.workers.interpreter import python_label

_PYTHON = "--python"
_CODE = re.compile(r"(?i)(^|[._])(lib|library|plugin|cxx|backend_path|op_packages)([._]|$)")
_PLACE = re.compile(r"(?i)(^|[._])((file)?paths?|dir|directory|folder|file|load_config)([._]|$)")


def names_code(key: str) -> bool:
    """Whether an engine's option names a library to load. Providers have such options of their own."""
    return bool(_CODE.search(key)) or any(key in engine.library_options for engine in all_engines())


def named_paths(setup: Mapping[str, Any]) -> dict[str, str]:
    """Those of an entry of `meta["variants"]`, by their option's key."""
    options = setup.get("options")
    paths = {
        key: str(value)
        for key, value in (options.items() if isinstance(options, Mapping) else ())
        if names_code(key) or (_PLACE.search(key) and isinstance(value, str))
    }
    return paths | ({} if setup.get("python") is None else {_PYTHON: str(setup["python"])})


@dataclass(frozen=True)
class Consent:
    """By key, the paths that the user has `given`, and those that the `stored` results name."""

    given: Mapping[str, Sequence[str]] = field(default_factory=dict)
    stored: Mapping[str, set[str]] = field(default_factory=dict)

    @staticmethod
    def checked(python: object, options: object, results: Sequence[Result]) -> "Consent":
        stored: dict[str, set[str]] = {}
        for setup in (setup for result in results for setup in result.meta["variants"].values()):
            for key, path in named_paths(setup).items():
                stored.setdefault(key, set()).add(path)
        if not isinstance(options := options or {}, Mapping):
            raise PerflabError(f"An engine's options are a dict, not {options!r:.80}.")
        given = {str(key): [without_home(os.path.expanduser(str(value)))] for key, value in options.items()}
        if pythons := python if isinstance(python, list | tuple) else [python] * (python is not None):
            given[_PYTHON] = list(map(python_label, pythons))
        if unused := sorted(given.keys() - stored.keys()):
            flag = _PYTHON if unused[0] == _PYTHON else f"--option {unused[0]}"
            raise PerflabError(f"The baseline names no path for {flag}, and is run as it was. Leave it out.")
        return Consent(given, stored)

    def applied(self, setup: Mapping[str, Any]) -> dict[str, Any]:
        """The set-up with the user's paths in place of its own. It raises for one that the user hasn't given."""
        paths = {key: self._again(key, path) for key, path in named_paths(setup).items()}
        python = {"python": paths.pop(_PYTHON)} if _PYTHON in paths else {}
        return {**setup, **python, **({"options": {**setup["options"], **paths}} if paths else {})}

    def _again(self, key: str, path: str) -> str:
        """Where there is only one, it may have moved."""
        given = self.given.get(key, ())
        same = [each for each in given if _place(each) == _place(path)]
        if same or len(given) == len(self.stored.get(key, ())) == 1:
            return (same or given)[0]
        flag = f"{_PYTHON} {path}" if key == _PYTHON else f"--option {key}={path}"
        raise PerflabError(
            f"A stored row was run with {flag}, and perflab uses no such path on a file's word. "
            "If you trust it, pass it again."
        )


def _place(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
