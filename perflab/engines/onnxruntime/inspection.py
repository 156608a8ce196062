"""The graph that onnxruntime would execute, and which of its passes made it so."""

import contextlib
import dataclasses
import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.engines.onnxruntime.catalogue import PASSES, RULE_RUNNERS, is_ort_format
from perflab.engines.onnxruntime.options import saving_options, session_options
from perflab.engines.onnxruntime.providers import TELLS_PLACEMENTS, chosen_provider, compiles_nodes, without_provider
from perflab.engines.onnxruntime.toggles import Activity, load_logged, pass_levels
from perflab.engines.protocol import ExecutedGraph, PassReport, Settings
from perflab.workers.home import at_home

_Log = dict[str, Activity]


def inspect(model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
    graph, log = _optimise(model, settings, folder, with_rows=not is_ort_format(model))
    rules = [name for name in PASSES if _rule_is_on(name, settings, log)]
    fired: set[str] | None = set()
    if _rules_fired(log) and thorough and graph.caveat:
        fired = _rules_before_compiling(model, settings, folder, rules, log)
    elif _rules_fired(log):
        fired = _rules_that_fire(model, settings, folder, rules, graph.fingerprint) if thorough else None
    reports = []
    for name, level in (pass_levels() | {name: "all" for name in log if name not in pass_levels()}).items():
        activity = log.get(name, Activity())
        rewrites: int | None = activity.rewrites
        if name in rules:
            rewrites = None if fired is None else int(name in fired)
        description = PASSES[name].description if name in PASSES else ""
        enabled = name in log or name in rules
        reports.append(PassReport(name, description, level, level != "none", enabled, rewrites, activity.seconds))
    return dataclasses.replace(graph, passes=tuple(reports))


def _optimise(model: Path, settings: Settings, folder: Path, with_rows: bool = False) -> tuple[ExecutedGraph, _Log]:
    if not compiles_nodes(chosen_provider(settings)[0]):
        try:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                load = load_logged(model, settings, saving_options(settings, file := Path(scratch, "executed.onnx")))
                source = model if with_rows else None
                return at_home("perflab.engines.onnxruntime.saved_graph:census", file, source), load.transformers
        except PerflabError as error:
            if "compiled nodes" not in str(error):
                raise
    return _handed_over(model, settings)


def _handed_over(model: Path, settings: Settings) -> tuple[ExecutedGraph, _Log]:
    """A graph with compiled nodes can't be saved. What can be had is each node that a provider took."""
    load, provider = load_logged(model, settings, session_options(settings)), chosen_provider(settings)[0]
    # The later passes run on what is left to the CPU, after the nodes were shared out.
    later = [name for name, each in load.transformers.items() if each.rewrites and _runs_late(name)]
    seen = (
        sorted(load.placements),
        later if TELLS_PLACEMENTS else [k for k, v in load.transformers.items() if v.rewrites],
    )
    counts = (
        "the counts are of the nodes as they were handed out" if TELLS_PLACEMENTS else "each part counts as one node"
    )
    caveat = f"{provider} compiles the nodes that it takes, so {counts}, and what it makes of them can't be seen."
    operators = dict(Counter(each.op for each in load.placements))
    return ExecutedGraph(operators, hashlib.sha256(repr(seen).encode()).hexdigest(), (), caveat), load.transformers


def _runs_late(name: str) -> bool:
    return pass_levels().get(name) not in ("none", "basic")


def _rules_before_compiling(
    model: Path, settings: Settings, folder: Path, rules: list[str], log: _Log
) -> set[str] | None:
    """Compiling for each trial could take hours. The rules are the same on the CPU, so they are tried there."""
    busy = [name for name in rules if log[RULE_RUNNERS[PASSES[name].level]].rewrites]
    on_cpu = dataclasses.replace(without_provider(settings), off=(*settings.off, *(set(rules) - set(busy))))
    with contextlib.suppress(PerflabError):
        return _rules_that_fire(model, on_cpu, folder, busy, _optimise(model, on_cpu, folder)[0].fingerprint)
    return None


def _rule_is_on(name: str, settings: Settings, log: _Log) -> bool:
    known = PASSES[name]
    wanted = not known.opt_in or name in settings.on or str(settings.options.get(known.opt_in)) in ("1", "True")
    return known.rule and wanted and name not in settings.off and RULE_RUNNERS[known.level] in log


def _rules_fired(log: _Log) -> bool:
    return any(log[runner].rewrites for runner in RULE_RUNNERS.values() if runner in log)


def _rules_that_fire(model: Path, settings: Settings, folder: Path, rules: list[str], executed: str) -> set[str]:
    """The log says only that some rule fired, so groups of rules are switched off to learn which.

    Two trials are needed. A rule whose work another pass would take over shows when it is left on alone.
    One that needs another rule to go first shows when the graph changes without it.
    """

    def without(names: list[str]) -> Settings:
        return dataclasses.replace(settings, off=(*settings.off, *names))

    def fires_alone(group: list[str]) -> bool:
        trial = without([name for name in rules if name not in group])
        return _rules_fired(load_logged(model, trial, session_options(trial)).transformers)

    def is_missed(group: list[str]) -> bool:
        return _optimise(model, without(group), folder)[0].fingerprint != executed

    alone = _narrow(rules, fires_alone)
    return alone | _narrow([name for name in rules if name not in alone], is_missed)


def _narrow(names: list[str], shows: Callable[[list[str]], bool]) -> set[str]:
    """The names that show by themselves, found by halving. A trial that can't load tells nothing."""
    try:
        shown: bool | None = bool(names) and shows(names)
    except PerflabError:
        shown = None
    if shown is False or len(names) == 1:
        return set(names) if shown else set()
    half = len(names) // 2
    return _narrow(names[:half], shows) | _narrow(names[half:], shows)
