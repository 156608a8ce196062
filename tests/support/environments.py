"""Other environments for `--python`, with nothing in them but what is named."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

# It is older than any that perflab itself installs beside.
OLD = "1.22.1"
OTHER_NUMPY = "numpy==1.26.4" if sys.version_info < (3, 13) else "numpy"


def made(folder, *packages, python=sys.executable):
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    if packages:
        pip = [sys.executable, "-m", "pip", "--python", interpreter(folder), "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--only-binary", ":all:", *packages], check=True)
    return Path(folder).absolute()


def linked(folder, *packages):
    """With links to packages that are installed here, for those that are too large to fetch again."""
    (site,) = made(folder).glob("lib/*/site-packages")
    for found in map(metadata.distribution, packages):
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(found.locate_file(top))
    return Path(folder).absolute()


def interpreter(folder):
    return Path(folder, "Scripts/python.exe" if os.name == "nt" else "bin/python")


def telltale(path, mark):
    """A wrapper of this Python, which leaves a file at `mark` whenever it is started."""
    Path(path).write_text(f'#!/bin/sh\ntouch "{Path(mark).absolute()}"\nexec "{sys.executable}" "$@"\n')
    Path(path).chmod(0o755)
    return Path(path).absolute()
