"""Another Python environment, which the user named for a variant's workers."""

import ast
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from perflab.core.errors import PerflabError, in_brief
from perflab.core.files import as_path
from perflab.core.paths import without_home

_OLDEST = (3, 11)
_PROBE_S = 60
_IN_A_FOLDER = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
# These would show it the packages of the environment that perflab runs in.
_NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME", "__PYVENV_LAUNCHER__")
_MARK = "perflab probe "
# Any Python can run this, so that an old one is told as such. The working folder is left off its path.
_PROBE = f"""
import sys
sys.path[:] = filter(None, sys.path)
import os
program = getattr(sys, "_base_executable", sys.executable) if os.name == "nt" else sys.executable
show = ascii if sys.version_info[0] > 2 else repr
print({_MARK!r} + show((tuple(sys.version_info[:3]), program, sys.path, dict(os.environ))))
"""


@dataclass(frozen=True)
class Interpreter:
    """`label` is the path as the user gave it, with ~ for the home folder.

    The rest is as the interpreter reports it, so a worker is the real process even where the user named a wrapper.
    """

    label: str
    version: tuple[int, ...] = field(compare=False)
    program: str = field(repr=False, compare=False)
    path: list[str] = field(repr=False, compare=False)
    variables: Mapping[str, str] = field(repr=False, compare=False)
    # The folder of each package of this environment that its workers may import, and those packages' entry points.
    lent: tuple[Mapping[str, str], str] = field(repr=False, compare=False)

    def require_same_bytecode(self, what: str) -> None:
        """Code that is pickled by value would crash another minor version of Python."""
        if self.version[:2] != sys.version_info[:2]:
            theirs, ours = (".".join(map(str, each[:2])) for each in (self.version, sys.version_info))
            raise PerflabError(
                f"{what} can't be sent from Python {ours} to {self.label!r}, which is Python {theirs}. "
                f"Use an environment with Python {ours}."
            )


def python_label(given: object) -> str:
    return without_home(str(as_path(given, "Python (--python)")))


def find_interpreter(given: object, lent: tuple[Mapping[str, str], str]) -> Interpreter:
    """From an interpreter's path or name, or an environment's folder. It is started once, to see that it works."""
    label = python_label(given)
    advice = "Give --python an interpreter, or the folder of a virtual or conda environment."
    path = Path(os.path.expanduser(label))
    if os.path.isdir(path):
        if (found := next((path / each for each in _IN_A_FOLDER if os.path.isfile(path / each)), None)) is None:
            raise PerflabError(f"There is no Python in the folder {label!r}. {advice}")
        path = found
    elif not os.path.exists(path):
        if (on_path := shutil.which(str(given)) if str(given) == path.name else None) is None:
            raise PerflabError(f"There is no Python at {label!r}. {advice}")
        path = Path(on_path)
    variables = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
    try:
        # Not resolved: a virtual environment is known by where its link lies.
        done = subprocess.run(
            [path.absolute(), "-c", _PROBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=variables,
            timeout=_PROBE_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else f"it gave no answer in {_PROBE_S} s"
        raise PerflabError(f"Can't start {label!r}: {cause}. {advice}") from None
    _, marked, answer = done.stdout.decode(errors="replace").partition(_MARK)
    try:
        reported, program, folders, environment = ast.literal_eval(answer.partition("\n")[0])
    except (ValueError, SyntaxError, TypeError):
        said = "" if marked else without_home(done.stderr.decode(errors="replace")).strip().rpartition("\n")[2]
        raise PerflabError(
            f"{label!r} is not a working Python{f': {in_brief(said)}' if said else '.'} {advice}"
        ) from None
    python = Interpreter(label, reported, program, folders, environment, lent)
    if python.version < _OLDEST:
        version, oldest = (".".join(map(str, each)) for each in (python.version, _OLDEST))
        raise PerflabError(f"{label!r} is Python {version}. A worker needs {oldest} or newer.")
    return python
