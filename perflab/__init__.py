"""perflab: a performance lab inside Jupyter. Start with `%load_ext perflab`, then `%perflab`."""

from perflab.core.neighbours import libraries

with libraries:
    import importlib
    from typing import TYPE_CHECKING, Any

    from perflab.core import providers
    from perflab.core.interrupts import InterruptGuard
    from perflab.core.settings import own_settings
    from perflab.core.span import span
    from perflab.core.version import VERSION as __version__

if TYPE_CHECKING:
    from perflab.commands.ablate import ablate
    from perflab.commands.bisect import bisect
    from perflab.commands.cache import cache
    from perflab.commands.check import check
    from perflab.commands.compare import compare, time
    from perflab.commands.convert import convert
    from perflab.commands.dashboard import dashboard
    from perflab.commands.diff import diff
    from perflab.commands.doctor import doctor
    from perflab.commands.example import example
    from perflab.commands.export import export
    from perflab.commands.generate import generate
    from perflab.commands.history import annotate, delete, last, load, runs
    from perflab.commands.layers import layers
    from perflab.commands.ops import ops
    from perflab.commands.optimize import optimize
    from perflab.commands.passes import passes
    from perflab.commands.profile import Profiler, profile
    from perflab.commands.profile.queries import callees, callers
    from perflab.commands.quantize import quantize
    from perflab.commands.run import run
    from perflab.commands.size import size
    from perflab.commands.sweep import sweep
    from perflab.commands.trace import Tracer, step, trace
    from perflab.commands.trace.summary import summary
    from perflab.commands.tune import tune
    from perflab.commands.view import view
    from perflab.core.errors import PerflabError, PerflabWarning
    from perflab.core.kinds import Catalogue
    from perflab.core.result import Result
    from perflab.graph.passes.catalogue import graph_pass
    from perflab.timeline.schedules import schedule

__all__ = [
    "PerflabError",
    "PerflabWarning",
    "Profiler",
    "Result",
    "Tracer",
    "__version__",
    "ablate",
    "annotate",
    "bisect",
    "cache",
    "callees",
    "callers",
    "check",
    "compare",
    "convert",
    "dashboard",
    "delete",
    "diff",
    "doctor",
    "example",
    "export",
    "generate",
    "graph_pass",
    "last",
    "layers",
    "load",
    "ops",
    "optimize",
    "passes",
    "profile",
    "quantize",
    "run",
    "runs",
    "schedule",
    "size",
    "span",
    "step",
    "summary",
    "sweep",
    "time",
    "trace",
    "tune",
    "view",
]

# Names are imported on first use. These are not commands.
_HOMES = {
    "PerflabError": "core.errors",
    "PerflabWarning": "core.errors",
    "Profiler": "commands.profile",
    "graph_pass": "graph.passes.catalogue",
    "Result": "core.result",
    "Tracer": "commands.trace",
    "schedule": "timeline.schedules",
    "step": "commands.trace",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'perflab' has no attribute {name!r}")
    with InterruptGuard(), own_settings():
        if name in _HOMES:
            return getattr(importlib.import_module(f"perflab.{_HOMES[name]}"), name)
        return importlib.import_module("perflab.commands").function_of(name)


def _catalogue() -> "Catalogue":
    from perflab.commands.shared import catalogue

    return catalogue


providers["catalogue"] = _catalogue


def __dir__() -> list[str]:
    return list(__all__)


def load_ipython_extension(shell: Any) -> None:
    with own_settings():
        from perflab.magics import install

    install(shell)


def unload_ipython_extension(shell: Any) -> None:
    from perflab.magics import uninstall

    uninstall(shell)
