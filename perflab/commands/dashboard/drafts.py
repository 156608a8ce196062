"""An experiment as it stands in the form, and from that the arguments of `run`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from perflab.commands import find_command
from perflab.commands.syntax.definition import Option, Variables
from perflab.commands.syntax.parsing import inner_options, parse
from perflab.commands.syntax.words import split_words
from perflab.core.errors import PerflabError

_RUN = find_command("run")
_OPTIONS = {option.name: option for option in _RUN.options}
_FROM_THE_FORM = ("variants", "engine", "level", "on", "off", "threads", "name")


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
