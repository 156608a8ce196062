"""The graph that onnxruntime would execute, and which of its passes made it so."""

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx

from perflab.core.errors import PerflabError
from perflab.engines.onnxruntime.catalogue import PASSES, RULE_RUNNERS
from perflab.engines.onnxruntime.log import Activity, load_logged
from perflab.engines.onnxruntime.options import session_options
from perflab.engines.onnxruntime.toggles import pass_levels
from perflab.engines.protocol import ExecutedGraph, PassReport, Settings
from perflab.graph.census import count_operators, fingerprint


def inspect(model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
    graph, log = _optimise(model, settings, folder)
    rules = [name for name in PASSES if _rule_is_on(name, settings, log)]
    fired: set[str] | None = set()
    if _rules_fired(log):
        fired = _rules_that_fire(model, settings, folder, rules, fingerprint(graph)) if thorough else None
    reports = []
    for name, level in (pass_levels() | {name: "all" for name in log if name not in pass_levels()}).items():
        activity = log.get(name, Activity())
        rewrites: int | None = activity.rewrites
        if name in rules:
            rewrites = None if fired is None else int(name in fired)
        description = PASSES[name].description if name in PASSES else ""
        enabled = name in log or name in rules
        reports.append(PassReport(name, description, level, level != "none", enabled, rewrites, activity.seconds))
    return ExecutedGraph(count_operators(graph), fingerprint(graph), tuple(reports))


def _optimise(model: Path, settings: Settings, folder: Path) -> tuple[onnx.GraphProto, dict[str, Activity]]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        options = session_options(settings)
        options.optimized_model_filepath = str(Path(scratch, "executed.onnx"))
        # With the weights apart, the graph is quick to read and may belong to a model of over 2 GB.
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        log = load_logged(model, settings, options)
        return onnx.load(options.optimized_model_filepath, load_external_data=False).graph, log


def _rule_is_on(name: str, settings: Settings, log: dict[str, Activity]) -> bool:
    known = PASSES[name]
    wanted = not known.opt_in or name in settings.on or str(settings.options.get(known.opt_in)) in ("1", "True")
    return known.rule and wanted and name not in settings.off and RULE_RUNNERS[known.level] in log


def _rules_fired(log: dict[str, Activity]) -> bool:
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
        return _rules_fired(load_logged(model, trial, session_options(trial)))

    def is_missed(group: list[str]) -> bool:
        return fingerprint(_optimise(model, without(group), folder)[0]) != executed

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
