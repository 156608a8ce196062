"""Builds of onnxruntime, such as onnxruntime-gpu. pip takes them for strangers, yet they all install one package."""

import contextlib
import functools
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from perflab.core.errors import PerflabWarning

_PLAIN = "onnxruntime"
_OWNS_THE_PACKAGE = re.compile(r"^onnxruntime[/\\]__init__\.py,", re.MULTILINE)


class Build(NamedTuple):
    name: str
    version: str


class Clash(NamedTuple):
    problem: str
    repair: str


def installed_builds(search_path: Sequence[str]) -> list[Build]:
    """By pip's records, since a build may have any name. The plain one comes last."""
    builds = set()
    for folder in search_path:
        with contextlib.suppress(OSError, ValueError):
            for each in metadata.distributions(path=[folder] if Path(folder, "onnxruntime").is_dir() else []):
                if _OWNS_THE_PACKAGE.search(each.read_text("RECORD") or ""):
                    builds.add(Build(each.name, each.version))
    return sorted(builds, key=lambda build: (build.name == _PLAIN, build))


def find_clash() -> Clash | None:
    builds = installed_builds(sys.path)
    if len(names := dict.fromkeys(build.name for build in builds)) < 2:
        return None
    kept, listed = builds[0], " and ".join(f"{build.name} {build.version}" for build in builds)
    problem = f"{listed} are installed together, and one hides the other's files and providers."
    # Taking out one build takes the shared files too, so the one to keep is installed afresh.
    command = f"pip uninstall -y {' '.join(names)} && pip install {kept.name}=={kept.version}"
    repair = f"To keep {kept.name}, run `{command}`."
    if _PLAIN in names and _perflab_requires_plain():
        repair += f" Then run `pip install ./own-onnxruntime` in perflab's clone, or an extra will bring {_PLAIN} back."
    return Clash(problem, repair)


@functools.cache
def warn_of_clash() -> None:
    """Once in a process."""
    if clash := find_clash():
        warnings.warn_explicit(" ".join(clash), PerflabWarning, "perflab", 0)


def _perflab_requires_plain() -> bool:
    with contextlib.suppress(metadata.PackageNotFoundError):
        return any(each.startswith(f"{_PLAIN}>") for each in metadata.requires("perflab") or ())
    return False
