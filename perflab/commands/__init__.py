"""The commands. Each is one function, whose signature is all that the three doors know of it.

These modules import what they measure with only when called, so that help is instant, and so that a
profile of `import pandas` sees that import.
"""

import importlib

from perflab.commands.syntax.definition import Command, definition_of
from perflab.core.errors import PerflabError, suggest

NAMES = (
    "profile",
    "trace",
    "summary",
    "view",
    "callers",
    "callees",
    "time",
    "compare",
    "convert",
    "doctor",
    "run",
    "ops",
    "passes",
    "optimize",
    "ablate",
    "bisect",
    "tune",
    "sweep",
    "size",
    "runs",
    "load",
    "last",
    "diff",
    "check",
    "annotate",
    "delete",
    "dashboard",
    "export",
    "example",
)


def find_command(name: str) -> Command:
    if name not in NAMES:
        raise PerflabError(f"No command {name!r}. {suggest(name, NAMES)}")
    return definition_of(getattr(importlib.import_module(f"{__name__}.{name}"), name))
