"""Starting a fresh Python that can import what this one can."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perflab.core.files import working_folder
from perflab.workers.interpreter import Interpreter

_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "import perflab; settings = perflab.own_settings(); settings.__enter__(); "
    "from perflab.workers.{} import serve; serve(int(sys.argv[2]))"
)
# In a virtual environment on Windows, sys.executable only launches the process that would have to be suspended.
_PYTHON = getattr(sys, "_base_executable", sys.executable) if os.name == "nt" else sys.executable
_GUEST = str(Path(__file__).with_name("guest.py"))


def launch(
    module: str, python: Interpreter | None = None, variables: Mapping[str, str] | None = None, **streams: Any
) -> "subprocess.Popen[bytes]":
    """It runs `serve` from that module of this package. With `variables` it imports nothing from the working folder."""
    if python:
        command = [python.program, "-P", _GUEST, json.dumps([python.path, *python.lent])]
    else:
        path = [entry for entry in import_path() if entry or not variables]
        command = [_PYTHON, "-P", "-c", _BOOT.format(module), json.dumps(path)]
    # In a group of its own, a worker gets no Ctrl-C, and macOS hangs it up if it is orphaned while stopped.
    group: dict[str, Any] = {"creationflags": 0x200} if os.name == "nt" else {"process_group": 0}
    environment = python.variables if python else variables and {**os.environ, **variables}
    return subprocess.Popen([*command, str(os.getpid())], env=environment, cwd=workers_folder(), **group, **streams)


def import_path() -> list[str]:
    here = working_folder()
    return [entry for entry in sys.path if isinstance(entry, str) and (here or os.path.isabs(entry))]


def workers_folder() -> str:
    """MKL ends a process whose working folder has been deleted."""
    return working_folder() or tempfile.gettempdir()
