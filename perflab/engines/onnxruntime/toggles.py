"""Refusing the toggles that onnxruntime would silently ignore."""

import dataclasses
import functools

import onnx.parser

from perflab.core.errors import PerflabError, suggest
from perflab.engines.onnxruntime.catalogue import LEVELS, PASSES, RULE_RUNNERS
from perflab.engines.onnxruntime.log import load_logged
from perflab.engines.onnxruntime.options import check_options, session_options
from perflab.engines.protocol import Settings

_TINY = '<ir_version: 8, opset_import: ["" : 18]> tiny (float[1] x) => (float[1] y) { y = Relu(x) }'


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


@functools.cache
def pass_levels() -> dict[str, str]:
    """Every pass of the installed build, with the lowest level that runs it."""
    model = onnx.parser.parse_model(_TINY).SerializeToString()
    everything = Settings(on=tuple(name for name, known in PASSES.items() if known.opt_in))
    levels: dict[str, str] = {}
    for level in LEVELS:
        settings = dataclasses.replace(everything, level=level)
        for name in load_logged(model, settings, session_options(settings)):
            levels.setdefault(name, level)
    return levels | {name: known.level for name, known in PASSES.items() if known.rule}
