"""From a stored result back to the form that would give it."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from perflab.accuracy.metrics.catalogue import METRICS
from perflab.accuracy.metrics.max_error import limit_of
from perflab.commands.dashboard.drafts import FIELDS, NO_CHECK, TASKS, Draft, options_of
from perflab.commands.dashboard.nearby import notebook_variables
from perflab.commands.syntax.definition import Command
from perflab.commands.syntax.parsing import split_words
from perflab.core.repeats import magic_line
from perflab.core.result import Result
from perflab.engines.registry import find_engine, own_engine
from perflab.models.consent import named_paths
from perflab.models.recorded import RecordedModel
from perflab.models.variants import resolve_variants

_SETTINGS = ("model", "engine", "on", "off", "threads", "level", "options", "python")
_CARRIED = ("sync", "timeout", "concurrency", "rate", "goal", "batch")
_DATA = ("inputs", "samples", "prompts")
# A name that only spells the settings would go on saying so after they are changed.
_SPELT = re.compile(r"(model|engine|on|off|threads|level|option|python) \S+(, \w+ \S+)*")
# A stored result is data. Of the words that are read as Python, it may bring only names and plain subscripts.
_HARMLESS = {
    "sync": r"[\w.]+",
    "metric": r"[\w.]+",
    "samples": r"[^\[]*|[\w.]+\[[-\d: ]*\]",
    "prompts": r"[^\[]*|[\w.]+\[[-\d: ]*\]",
}
_USUAL_MARGIN = 0.02


def task_of(result: Result) -> Command:
    """A result of `passes` is the start of a race."""
    tasks = list(TASKS.values())
    return next((each for each in tasks if each.name == result.kind), tasks[0])


def form_of(result: Result) -> tuple[dict[str, str], list[Draft]]:
    """The fields and the columns."""
    task, options = task_of(result), result.meta["options"]
    typed = _typed(result, task)
    model = typed.get("model", result.meta["model"])
    fields = {name: typed[name] for name in FIELDS if name in typed} | {"model": model}
    if task.name != result.kind:
        base = _draft("", options, _plain(model), [])
        return fields, [base, Draft(on=base.on, off=base.off)]
    fields |= {"budget": f"{options['budget']:g}s"}
    more = [f"{options_of(task)[name].flag} {_word(typed[name])}" for name in _CARRIED if name in typed]
    if "variants" not in options_of(task):
        engine, _, others = typed.get("engine", "").partition(",")
        more += [f"--engine {engine},{others}"] * bool(others)
        return fields, [Draft(engine="" if others else engine, threads=typed.get("threads", ""), more=" ".join(more))]
    (_, first), *rest = result.meta["variants"].items()
    fields = _recorded_fields(result, task) | fields | {"model": typed.get("model", first["model"])}
    return fields, [
        _draft("", first, _plain(first["model"]), more),
        *(
            _draft("" if _SPELT.fullmatch(name) or named_paths(variant) else name, variant, first, [])
            for name, variant in rest
        ),
    ]


def _recorded_fields(result: Result, task: Command) -> dict[str, str]:
    """What a race knows of itself, even where no magic could spell its call."""
    options, fields = result.meta["options"], {}
    if "shapes" in options_of(task):
        inputs = result.tables["inputs"].drop_duplicates("input")
        made = [each for each in inputs.itertuples() if each.generated and re.fullmatch(r"[\dx]+", each.shape)]
        fields["shapes"] = " ".join(_word(f"{each.input}={each.shape}") for each in made)
    if options["margin"] != _USUAL_MARGIN:
        fields["margin"] = f"{options['margin']:g}"
    if not options["check"]:
        return fields | {"metric": NO_CHECK}
    if not magic_line(result.meta):
        if options.get("metric") in METRICS:
            fields |= {"metric": options["metric"], "aggregate": options["aggregate"]}
        if options.get("metric") or not limit_of(options).follows_noise:
            fields["tolerance"] = f"{options['tolerance']:g}"
    return fields


def repeats(result: Result, arguments: Mapping[str, Any]) -> bool:
    """Whether these arguments give the result again. A Python call can say things that the form can't."""
    task = task_of(result)
    if not _words(result, task).keys() <= {*arguments, "variants", "on", "off", "engine", "level", "threads"}:
        return False
    if "variants" not in options_of(task):
        return bool(magic_line(result.meta))
    common = {key: arguments.get(key) for key in _SETTINGS}
    ours = [each.describe() for each in resolve_variants(common, arguments.get("variants"))]

    def effect(variant: Mapping[str, Any]) -> list[object]:
        return [variant.get(key) for key in ("engine", "threads", "level", "options", "python")]

    has_data = arguments.keys() & set(_DATA) or isinstance(arguments["model"], RecordedModel)
    is_generated = "prompts" not in options_of(task) and result.tables["inputs"]["generated"].all()
    same_variants = list(map(effect, ours)) == list(map(effect, result.meta["variants"].values()))
    return bool(has_data or is_generated) and same_variants


def _words(result: Result, task: Command) -> dict[str, str]:
    """The model and the options by name, as they were written. Only that knows the names of variables."""
    line = itertools.takewhile(lambda word: not word.rest.startswith("#"), split_words(magic_line(result.meta)))
    words, names = [word.text for word in line], {option.flag: option.name for option in task.options}
    typed: dict[str, str] = {"model": words[2]} if words[2:] and not words[2].startswith("--") else {}
    for flag, value in itertools.pairwise(words):
        if (name := names.get(flag)) == "shapes":
            typed[name] = f"{typed.get(name, '')} {_word(value)}".strip()
        elif name and flag:
            typed[name] = value
    return typed


def _typed(result: Result, task: Command) -> dict[str, str]:
    """Those that the form can take. A word in capitals may only stand for data that the result doesn't hold."""
    variables = notebook_variables()
    return {
        name: word
        for name, word in _words(result, task).items()
        if re.fullmatch(_HARMLESS.get(name, ".*"), word, re.S)
        and (name not in _DATA or word != name.upper() or word in variables)
    }


def _plain(model: str) -> dict[str, str]:
    """What a baseline need not say."""
    return {"model": model, "engine": (own_engine(model) or find_engine()).name}


def _draft(name: str, variant: Mapping[str, Any], base: Mapping[str, Any], more: list[str]) -> Draft:
    same_engine = variant["engine"] == base.get("engine")

    def own(key: str) -> str:
        inherited = base.get(key) if same_engine or key in ("threads", "model") else None
        return "" if variant.get(key) in (None, inherited) else str(variant[key])

    more = [*more, *([f"--model {_word(own('model'))}"] if own("model") else [])]
    if own("options"):
        # A stored result is data: the user types again what would start an interpreter or load a library.
        kept = {key: value for key, value in variant["options"].items() if key not in named_paths(variant)}
        more += [f"--option {_word(f'{key}={value}')}" for key, value in kept.items()]
    on, off = tuple(variant["on"]), tuple(variant["off"])
    return Draft(name, own("engine"), own("level"), own("threads"), on, off, " ".join(more))


def _word(text: str) -> str:
    return f'"{text}"' if re.search(r"\s|'", text) else text
