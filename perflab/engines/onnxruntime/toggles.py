"""Whether onnxruntime honours a switch, by the log that it keeps as a model loads."""

import dataclasses
import functools
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import onnxruntime as ort

from perflab.core.errors import PerflabError, suggest
from perflab.engines.onnxruntime.catalogue import LEVELS, PASSES, RULE_RUNNERS
from perflab.engines.onnxruntime.options import check_options, known_levels, session_options
from perflab.engines.onnxruntime.providers import (
    CPU,
    NO_NODE,
    TELLS_PLACEMENTS,
    Placement,
    chosen_provider,
    placements,
    require_nodes,
)
from perflab.engines.onnxruntime.session import create_session
from perflab.engines.protocol import Settings
from perflab.workers.capture import captured_output

# The model `g (float[1] x) => (float[1] y) { y = Relu(x) }`, since another environment may have no onnx to make it.
_TINY = (
    b'\x08\x08:5\n\x0e\n\x01x\x12\x01y"\x04Relu:\x00\x12\x01gZ\x0f\n\x01x\x12\n\n\x08\x08\x01\x12\x04\n\x02\x08\x01'
    b"b\x0f\n\x01y\x12\n\n\x08\x08\x01\x12\x04\n\x02\x08\x01B\x04\n\x00\x10\x0e"
)
_LINE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+) \[I:[^\n]*? GraphTransformer (\S+) modified: (\d)")
_PLACED = re.compile(r"placed on \[(\w+)\]\. Number of nodes: (\d+)")


def check_toggles(settings: Settings) -> None:
    check_options(settings)
    if not settings.on and not settings.off:
        return
    levels = pass_levels()
    for name in (*settings.on, *settings.off):
        if name not in levels:
            hint = suggest(name, levels, otherwise="`passes` lists them.")
            raise PerflabError(f"No pass {name!r} in onnxruntime. {hint}")
    for name in settings.off:
        if levels[name] == "none":
            raise PerflabError(f"onnxruntime always runs {name!r}; it can't be switched off.")
    for name in settings.on:
        if LEVELS.index(levels[name]) > LEVELS.index(settings.level or "all"):
            raise PerflabError(
                f"onnxruntime doesn't run {name!r} at level {settings.level!r}. Use --level {levels[name]} or higher."
            )
        if name in PASSES and PASSES[name].rule and (runner := RULE_RUNNERS[levels[name]]) in settings.off:
            raise PerflabError(f"{name!r} can't run while {runner!r}, which applies it, is off.")


def check_placements(settings: Settings, model: Path) -> None:
    """An older version can't be asked where a session's nodes are, so it takes a logged load to see none went."""
    if not TELLS_PLACEMENTS and chosen_provider(settings)[0] != CPU:
        try:
            load_logged(model, settings, session_options(settings))
        except PerflabError as error:
            if NO_NODE in str(error):
                raise


@functools.cache
def pass_levels() -> dict[str, str]:
    """Every pass of the installed build, with the lowest level that runs it."""
    everything = Settings(on=tuple(name for name, known in PASSES.items() if known.opt_in))
    levels: dict[str, str] = {}
    for level in known_levels():
        settings = dataclasses.replace(everything, level=level)
        for name in load_logged(_TINY, settings, session_options(settings)).transformers:
            levels.setdefault(name, level)
    return levels | {name: known.level for name, known in PASSES.items() if known.rule}


@dataclass
class Activity:
    """`rewrites` counts the sweeps over the graph in which the transformer changed it."""

    rewrites: int = 0
    seconds: float | None = None


@dataclass(frozen=True)
class Load:
    """`transformers` are in the order in which they first ran. `placements` is empty for the CPU's provider."""

    transformers: dict[str, Activity]
    placements: list[Placement]


def load_logged(model: Path | bytes, settings: Settings, options: ort.SessionOptions) -> Load:
    provider = chosen_provider(settings)[0]
    from_log = provider != CPU and not TELLS_PLACEMENTS
    options.log_severity_level = 0 if from_log else 1
    with captured_output() as log:
        session = create_session(model, settings, options)
    if not from_log:
        return Load(parse(log.text), placements(session) if provider != CPU else [])
    placed = [Placement(name, "node", "") for name, count in _PLACED.findall(log.text) for _ in range(int(count))]
    require_nodes(placed, provider)
    return Load(parse(log.text), placed)


def parse(log: str) -> dict[str, Activity]:
    """A line is written as each transformer ends, so one's time is the gap since the line before."""
    activities: dict[str, Activity] = {}
    previous = None
    for stamp, name, modified in _LINE.findall(log):
        now = datetime.fromisoformat(stamp)
        activity = activities.setdefault(name, Activity())
        activity.rewrites += int(modified)
        if previous is not None:
            activity.seconds = (activity.seconds or 0.0) + (now - previous).total_seconds()
        previous = now
    return activities
