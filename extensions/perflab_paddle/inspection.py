"""Learning from Paddle's log which passes ran and what they matched, and what program they left."""

import dataclasses
import hashlib
import re
import tempfile
from collections import Counter
from pathlib import Path

from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import ExecutedGraph, PassReport, Settings
from perflab.workers.capture import captured_output
from perflab_paddle.catalogue import LEGACY_OPT_IN, LEGACY_PASSES, MANDATORY, PIR_OPT_IN, PIR_PASSES
from perflab_paddle.config import make_config
from perflab_paddle.files import LEGACY, PIR
from perflab_paddle.session import create_predictor
from perflab_paddle.signature import read_legacy_program

_LAST_PIR_PASSES = ["remove_shadow_feed_pass", "inplace_pass"]
_START = re.compile(r"--- Running (P?IR pass|analysis) \[(\w+)\]")
# Numbers that change from one load to the next.
_PASSING = re.compile(r"origin_id:\d+|constant_folding@_\d+|%\d+")


def check_toggles(model: Path, settings: Settings) -> None:
    """Paddle ignores what it doesn't know, so the model is loaded to see that each toggle takes."""
    make_config(model, settings)
    if not settings.on and not settings.off:
        return
    known = _known(model) | dict.fromkeys(_matches(_load(model, Settings())), "")
    for name in (*settings.on, *settings.off):
        if name not in known:
            other = ".pdmodel" if model.suffix == PIR else "PIR (.json)"
            if name in PIR_PASSES | PIR_OPT_IN | LEGACY_PASSES | LEGACY_OPT_IN:
                raise PerflabError(f"Paddle has {name!r} only for {other} programs. {suggest(name, known, '')}".strip())
            raise PerflabError(f"No pass {name!r} in paddle. {suggest(name, known, '`passes` lists them.')}")
    if fixed := MANDATORY.intersection(settings.off):
        raise PerflabError(f"Paddle needs {min(fixed)!r}; it can't be switched off.")
    ran = _matches(_load(model, settings))
    if ignored := [name for name in settings.off if name in ran]:
        raise PerflabError(f"Paddle runs {ignored[0]!r} even when it is switched off.")
    if ignored := [name for name in settings.on if name not in ran]:
        raise PerflabError(f"Paddle doesn't run {ignored[0]!r} at this level, or without oneDNN, even when it is on.")


def inspect(model: Path, settings: Settings, folder: Path) -> ExecutedGraph:
    log, operators, text = (_executed_pir if model.suffix == PIR else _executed_legacy)(model, settings, folder)
    ran, known = _matches(log), _known(model)
    reports = [
        PassReport(name, known.get(name, ""), "", name not in MANDATORY, name in ran, ran.get(name, 0), None)
        for name in dict.fromkeys([*ran, *known])
    ]
    return ExecutedGraph(Counter(operators), hashlib.sha256(text.encode()).hexdigest(), tuple(reports))


def _known(model: Path) -> dict[str, str]:
    return PIR_PASSES | PIR_OPT_IN if model.suffix == PIR else LEGACY_PASSES | LEGACY_OPT_IN


def _load(model: Path, settings: Settings) -> str:
    """The log. A model that doesn't load gets its error where it is run."""
    with captured_output() as log:
        try:
            create_predictor(make_config(model, settings))
        except PerflabError:
            if settings.on:
                raise
            if settings != Settings():
                return ""
    return log.text


def _matches(log: str) -> dict[str, int]:
    """The passes in the order in which they first ran, each with its count of matches."""
    counts: dict[str, int] = {}
    parts = _START.split(log)[1:]
    for kind, name, said in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if kind != "analysis":
            found = re.findall(r"detected \[?(\d+)", said) or re.findall(r"--- +(?:fused|enabled \D*) ?(\d+)", said)
            # Two passes log an old name, by which they can't be switched.
            name = name.replace("_mkldnn_", "_onednn_")
            counts[name] = counts.get(name, 0) + sum(map(int, found))
    return counts


def _executed_pir(model: Path, settings: Settings, folder: Path) -> tuple[str, list[str], str]:
    config = make_config(model, settings)
    config.switch_ir_debug(True, _LAST_PIR_PASSES)
    with captured_output() as log:
        create_predictor(config)
    lines = [line for line in log.text.rpartition("IRPrinting on")[2].splitlines() if re.match(r'\s*\(.*\) = "', line)]
    names = [re.search(r'op_name:"([\w.]+)"', line) or re.search(r'= "([\w.]+)', line) for line in lines]
    operators = [
        name[1].removeprefix("pd_op.").replace("onednn_op.", "onednn.") + "_" * _unmarked_in_place(name[1], line)
        for name, line in zip(names, lines, strict=True)
        if name and not name[1].startswith("builtin.")
    ]
    return log.text, operators, "\n".join(sorted(_PASSING.sub("", line) for line in lines))


def _unmarked_in_place(name: str, line: str) -> bool:
    return "is_inplace:true" in line and not name.endswith("_")


def _executed_legacy(model: Path, settings: Settings, folder: Path) -> tuple[str, list[str], str]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        config = make_config(model, dataclasses.replace(settings, threads=None))
        config.enable_save_optim_model(True)
        config.set_optim_cache_dir(scratch)
        with captured_output() as log:
            create_predictor(config)
        program = read_legacy_program(next(Path(scratch).glob(f"*{LEGACY}"), model))
    ops = [op for block in program.blocks for op in block.ops if op.type not in ("feed", "fetch")]
    names = [
        "onednn." * any(each.name in ("use_mkldnn", "use_onednn") and each.b for each in op.attrs) + op.type
        for op in ops
    ]
    wiring = [sorted((each.parameter, *each.arguments) for each in (*op.inputs, *op.outputs)) for op in ops]
    return log.text, names, repr(sorted(zip(names, wiring, strict=True)))
