"""Refusing the toggles that onnxruntime would silently ignore."""

import dataclasses
import functools
from pathlib import Path

from perflab.core.errors import PerflabError, suggest
from perflab.engines.onnxruntime.catalogue import LEVELS, PASSES, RULE_RUNNERS
from perflab.engines.onnxruntime.log import load_logged
from perflab.engines.onnxruntime.options import check_options, known_levels, session_options
from perflab.engines.onnxruntime.providers import CPU, NO_NODE, TELLS_PLACEMENTS, chosen_provider
from perflab.engines.protocol import Settings

# The model `g (float[1] x) => (float[1] y) { y = Relu(x) }`, since another environment may have no onnx to make it.
_TINY = (
    b'\x08\x08:5\n\x0e\n\x01x\x12\x01y"\x04Relu:\x00\x12\x01gZ\x0f\n\x01x\x12\n\n\x08\x08\x01\x12\x04\n\x02\x08\x01'
    b"b\x0f\n\x01y\x12\n\n\x08\x08\x01\x12\x04\n\x02\x08\x01B\x04\n\x00\x10\x0e"
)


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
