"""An experiment as it stands in the form: to the arguments of `run`, and back from a stored result."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from perflab.accuracy.metrics.max_error import limit_of
from perflab.commands import find_command
from perflab.commands.syntax.definition import Option, Variables
from perflab.commands.syntax.parsing import inner_options, parse, split_words
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.engines.registry import find_engine, own_engine
from perflab.models.consent import named_paths
from perflab.models.variants import resolve_variants

_RUN = find_command("run")
_OPTIONS = {option.name: option for option in _RUN.options}
_FROM_THE_FORM = ("variants", "engine", "level", "on", "off", "threads", "name")
_SETTINGS = ("model", "engine", "on", "off", "threads", "level", "options", "python")
_CARRIED = ("--sync", "--timeout", "--samples", "--metric", "--aggregate", "--concurrency", "--rate", "--goal")
# A name that only spells the settings would go on saying so after they are changed.
_SPELT = re.compile(r"(model|engine|on|off|threads|level|option|python) \S+(, \w+ \S+)*")
_USUAL_MARGIN = 0.02


@dataclass(frozen=True)
class Draft:
    """One column. What is empty is the baseline's; `on` and `off` are against the engine's defaults."""

    name: str = ""
    engine: str = ""
    level: str = ""
    threads: str = ""
    on: tuple[str, ...] = ()
    off: tuple[str, ...] = ()
    more: str = ""
    # The engine that it comes to, named or not.
    runs_on: str = ""


def read_fields(fields: Mapping[str, str], variables: Variables) -> dict[str, Any]:
    """What was typed for each parameter, read as the magic would read it."""
    values: dict[str, Any] = {}
    for name, typed in fields.items():
        if not (text := typed.strip()):
            continue
        if name == "shapes":
            shapes = (_read(_OPTIONS[name], word.value.rstrip(",;"), variables) for word in split_words(text))
            values[name] = {key: sizes for shape in shapes for key, sizes in shape.items()}
        else:
            values[name] = _read(_OPTIONS[name], text, variables)
    return values


def run_arguments(fields: Mapping[str, str], drafts: Sequence[Draft], variables: Variables) -> dict[str, Any]:
    """The first draft is the baseline."""
    if not fields["model"].strip():
        raise PerflabError("Pick a model first, or type its path.")
    base, *others = drafts
    top = read_fields(fields, variables) | _settings(base, base.on, base.off) | _more(base, _RUN.options, variables)
    rows: dict[str, dict[str, Any]] = {"": {}}
    for draft in others:
        # A variant inherits the baseline's toggles, so it has to undo those that it doesn't share.
        inherited = base if draft.runs_on == base.runs_on else Draft()
        on = (*draft.on, *(each for each in inherited.off if each not in draft.off))
        off = (*draft.off, *(each for each in inherited.on if each not in draft.on))
        row = _settings(draft, () if on == inherited.on else on, () if off == inherited.off else off)
        name = draft.name.strip() or _free_name(_described(row, draft.more), rows)
        if name in rows:
            raise PerflabError(f"Two variants are called {name!r}. Give each its own name.")
        rows[name] = row | _more(draft, inner_options(_RUN.options, _OPTIONS["variants"]), variables)
    return top | ({"variants": rows} if others else {})


def _read(option: Option, text: str, variables: Variables) -> Any:
    try:
        return option.read(text, variables)
    except ValueError as error:
        raise PerflabError(f"{option.name.capitalize()} takes {error}, not {text!r}.") from None


def _settings(draft: Draft, on: Sequence[str], off: Sequence[str]) -> dict[str, Any]:
    given = {"engine": draft.engine, "level": draft.level, "on": list(on), "off": list(off)}
    return {key: value for key, value in given.items() if value} | read_fields({"threads": draft.threads}, {})


def _more(draft: Draft, options: Iterable[Option], variables: Variables) -> dict[str, Any]:
    invocation = parse(_RUN, split_words(f"- {draft.more}"), {**variables, "-": None})
    values = {key: value for key, value in invocation.values.items() if value is not None}
    allowed = {option.name for option in options} - set(_FROM_THE_FORM)
    for name in values.keys() - allowed:
        place = "has a control of its own" if name in _FROM_THE_FORM else "belongs in the baseline's column"
        raise PerflabError(f"{_OPTIONS[name].flag} {place}. Take it out of {draft.more!r}.")
    return values


def _described(row: Mapping[str, Any], more: str) -> str:
    """The name that the magic would give."""
    words = [f"--{key} {','.join(value) if isinstance(value, list) else value}" for key, value in row.items()]
    return " ".join([*words, *more.split()]).removeprefix("--").replace(" --", ", ") or "again"


def _free_name(name: str, taken: Mapping[str, object]) -> str:
    names = (name, *(f"{name} ({number})" for number in range(2, len(taken) + 2)))
    return next(each for each in names if each not in taken)


def form_of(result: Result) -> tuple[dict[str, str], list[Draft]]:
    """The fields and the columns."""
    typed = _typed(result)
    model = typed.get("model", result.meta["model"])
    fields = {"model": model, "inputs": typed.get("--inputs", ""), "name": typed.get("--name", "")}
    if "variants" not in result.meta:
        base = _draft("", result.meta["options"], _plain(model), [])
        return fields | {"shapes": typed.get("--shape", "")}, [base, Draft(on=base.on, off=base.off)]
    inputs, options = result.tables["inputs"].drop_duplicates("input"), result.meta["options"]
    made = [each for each in inputs.itertuples() if each.generated and re.fullmatch(r"[\dx]+", each.shape)]
    fields["shapes"] = " ".join(_word(f"{each.input}={each.shape}") for each in made)
    fields["budget"] = f"{options['budget']:g}s"
    more = (
        [f"--tolerance {options['tolerance']:g}"]
        if options.get("metric") or not limit_of(options).follows_noise
        else []
    )
    more += [f"--margin {options['margin']:g}"] * (options["margin"] != _USUAL_MARGIN)
    (_, first), *others = result.meta["variants"].items()
    if first["model"] != result.meta["model"]:
        fields["model"] = typed.get("model", first["model"])
    more += ["--no-check"] * (not options["check"])
    more += [f"{flag} {_word(typed[flag])}" for flag in _CARRIED if flag in typed]
    base = _draft("", first, _plain(first["model"]), more)
    return fields, [
        base,
        *(
            _draft("" if _SPELT.fullmatch(name) or named_paths(variant) else name, variant, first, [])
            for name, variant in others
        ),
    ]


def repeats(result: Result, arguments: Mapping[str, Any]) -> bool:
    """Whether these arguments give the result's variants. A Python call can say things that the form can't."""
    common = {key: arguments.get(key) for key in _SETTINGS}
    ours = [each.describe() for each in resolve_variants(common, arguments.get("variants"))]

    def effect(variant: Mapping[str, Any]) -> list[object]:
        return [variant.get(key) for key in ("engine", "threads", "level", "options", "python")]

    same_inputs = {"inputs", "samples"} & arguments.keys() or result.tables["inputs"]["generated"].all()
    return bool(same_inputs) and list(map(effect, ours)) == list(map(effect, result.meta["variants"].values()))


def _typed(result: Result) -> dict[str, str]:
    """The model and the options as they were written. Only that knows the names of variables."""
    command = str(result.meta.get("command", ""))
    words = [word.text for word in split_words(command)] if command.startswith("%perflab ") else []
    typed: dict[str, str] = {"model": words[2]} if words[2:] and not words[2].startswith("--") else {}
    for flag, value in itertools.pairwise(words):
        if flag == "--shape":
            typed[flag] = f"{typed.get(flag, '')} {_word(value)}".strip()
        elif flag in ("--inputs", "--name", *_CARRIED):
            typed[flag] = value
    return typed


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
