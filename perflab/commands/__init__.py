"""The commands: a package or a module each, with a function of its name. The three doors know only its signature.

These modules import what they measure with only when called, so that help is instant, and so that a
profile of `import pandas` sees that import.
"""

import importlib
import pkgutil
from typing import Any

from perflab.commands.syntax.definition import Command, definition_of
from perflab.core.errors import PerflabError, suggest

# Help lists these first, in this order.
_ORDER = (
    "profile trace summary view callers callees time compare convert doctor run generate ops passes optimize ablate "
    "bisect layers tune quantize sweep size runs load last diff check annotate delete dashboard export cache example"
)
# These live with the commands that they go on from.
_ELSEWHERE = {"time": "compare", "summary": "trace.summary"}
_ELSEWHERE |= dict.fromkeys(("callers", "callees"), "profile.queries")
_ELSEWHERE |= dict.fromkeys(("runs", "load", "last", "annotate", "delete"), "history")
_FOUND = {module.name for module in pkgutil.iter_modules(__path__)} - {"shared", "syntax", "history"} | {*_ELSEWHERE}
NAMES = tuple(dict.fromkeys([*_ORDER.split(), *sorted(_FOUND)]))


def find_command(name: str) -> Command:
    if name not in NAMES:
        raise PerflabError(f"No command {name!r}. {suggest(name, NAMES)}")
    return definition_of(function_of(name))


def function_of(name: str) -> Any:
    return getattr(importlib.import_module(f"{__name__}.{_ELSEWHERE.get(name, name)}"), name)
