"""An experiment as it stands in the form, and the arguments and the line of the command that it comes to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from perflab.commands import find_command
from perflab.commands.syntax.definition import Command, Option, Variables
from perflab.commands.syntax.parsing import inner_options, parse, split_words
from perflab.commands.syntax.spelling import spell
from perflab.core.errors import PerflabError

TASKS = {
    "Race variants": find_command("run"),
    "Quantise": find_command("quantize"),
    "Generate text": find_command("generate"),
}
# The label of each parameter's field. A task has those that its command takes.
FIELDS = {
    "model": "Model",
    "samples": "Samples",
    "prompts": "Prompts",
    "shapes": "Shapes",
    "inputs": "Inputs",
    "new_tokens": "New tokens",
    "tokenizer": "Tokenizer",
    "metric": "Metric",
    "tolerance": "Tolerance",
    "aggregate": "Aggregate",
    "margin": "Margin",
    "recipe": "Recipe",
    "output": "Write to",
    "budget": "Budget",
    "name": "Save as",
}
# Those of a column's settings.
SETTINGS = {"engine": "Engine", "level": "Level", "threads": "Threads"}
OTHER_OPTIONS = "Other options"
NO_CHECK = "don't check"
_MAY_BE_VARIABLES = ("model", "samples", "prompts", "inputs", "tokenizer", "metric")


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


def options_of(task: Command) -> dict[str, Option]:
    return {option.name: option for option in task.options}


def read_fields(task: Command, fields: Mapping[str, str], variables: Variables) -> dict[str, Any]:
    """What was typed for each parameter, read as the magic would read it."""
    values: dict[str, Any] = {}
    for name, typed in fields.items():
        if not (text := typed.strip()):
            continue
        option = options_of(task)[name]
        if name == "shapes":
            shapes = (_read(option, word.value.rstrip(",;"), variables) for word in split_words(text))
            values[name] = {key: sizes for shape in shapes for key, sizes in shape.items()}
        elif (name, text) == ("metric", NO_CHECK):
            values["check"] = False
        else:
            values[name] = _read(option, text, variables)
    return values


def arguments_of(
    task: Command, fields: Mapping[str, str], drafts: Sequence[Draft], variables: Variables
) -> dict[str, Any]:
    """The first draft is the baseline."""
    if not fields["model"].strip():
        raise PerflabError("Pick a model first, or type its path.")
    base, *others = drafts
    top = read_fields(task, fields, variables) | _settings(task, base, base.on, base.off)
    top |= _more(task, base, task.options, top, variables)
    rows: dict[str, dict[str, Any]] = {"": {}}
    for draft in others:
        # A variant inherits the baseline's toggles, so it has to undo those that it doesn't share.
        inherited = base if draft.runs_on == base.runs_on else Draft()
        on = (*draft.on, *(each for each in inherited.off if each not in draft.off))
        off = (*draft.off, *(each for each in inherited.on if each not in draft.on))
        row = _settings(task, draft, () if on == inherited.on else on, () if off == inherited.off else off)
        name = draft.name.strip() or _free_name(_described(row, draft.more), rows)
        if name in rows:
            raise PerflabError(f"Two variants are called {name!r}. Give each its own name.")
        rows[name] = row | _more(task, draft, inner_options(task.options, options_of(task)["variants"]), row, variables)
    return top | ({"variants": rows} if others else {})


def line_of(
    task: Command, fields: Mapping[str, str], arguments: Mapping[str, Any], variables: Variables
) -> tuple[str, list[str]]:
    """The magic, and those of its words that stand for the notebook's variables."""
    # A value is spelt as it was typed, even if no variable holds it, as with `feeds[:100]`.
    typed = {
        fields[name].strip(): arguments[name] for name in _MAY_BE_VARIABLES if name in arguments and name in fields
    }
    line = spell(task, arguments, {**typed, **variables, **typed})
    words = {word.text for word in split_words(line)}
    return line, [word for word, value in typed.items() if word in words and not (type(value) is str and value == word)]


def _read(option: Option, text: str, variables: Variables) -> Any:
    try:
        return option.read(text, variables)
    except ValueError as error:
        raise PerflabError(f"{(FIELDS | SETTINGS)[option.name]} takes {error}, not {text!r}.") from None


def _settings(task: Command, draft: Draft, on: Sequence[str], off: Sequence[str]) -> dict[str, Any]:
    given = {"engine": draft.engine, "level": draft.level, "on": list(on), "off": list(off)}
    taken = {key: value for key, value in given.items() if value and key in options_of(task)}
    return taken | read_fields(task, {"threads": draft.threads}, {})


def _more(
    task: Command, draft: Draft, options: Iterable[Option], given: Mapping[str, Any], variables: Variables
) -> dict[str, Any]:
    """`given` is what the controls say."""
    invocation = parse(task, split_words(f"- {draft.more}"), {**variables, "-": None})
    values = {key: value for key, value in invocation.values.items() if value is not None}
    # The ticks and the names are worked out from the columns' own controls.
    controlled = {*given, "name", "threads", *("variants", "engine", "level", "on", "off") * ("on" in options_of(task))}
    for name in values.keys() - ({option.name for option in options} - controlled):
        place = "has a control of its own" if name in controlled else "belongs in the baseline's column"
        raise PerflabError(f"{options_of(task)[name].flag!r} {place}. Take it out of {draft.more!r}.")
    return values


def _described(row: Mapping[str, Any], more: str) -> str:
    """The name that the magic would give."""
    words = [f"--{key} {','.join(value) if isinstance(value, list) else value}" for key, value in row.items()]
    return " ".join([*words, *more.split()]).removeprefix("--").replace(" --", ", ") or "again"


def _free_name(name: str, taken: Mapping[str, object]) -> str:
    names = (name, *(f"{name} ({number})" for number in range(2, len(taken) + 2)))
    return next(each for each in names if each not in taken)
