"""From the words of a command line to a command's arguments."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from perflab.commands.syntax.definition import Command, Option, Variables
from perflab.core.errors import PerflabError, suggest

# A backslash is an ordinary character, so that Windows paths need no doubling. A quote opens only at the
# start of a word or after =, so that an apostrophe in a name needs no escape.
_PIECE = re.compile(r"""(?<![^\s=])(?:"([^"]*)"|'([^']*)'|(["']))|(\S)""")


class Word(NamedTuple):
    """`rest` is the line from this word on, exactly as it was typed. `closed` is false if a quote is left open."""

    text: str
    rest: str
    closed: bool = True

    @property
    def value(self) -> str:
        """The text, for a word that is not code."""
        if not self.closed:
            raise PerflabError(f"A quote is not closed in: {self.rest}")
        return self.text


@dataclass
class Invocation:
    """`code` is the first word of the code, if any came. `literal` says that `--` stood before it."""

    values: dict[str, Any] = field(default_factory=dict)
    code: Word | None = None
    literal: bool = False
    help: bool = False


def parse(
    command: Command,
    words: Iterable[Word],
    variables: Variables | None,
    extra: Iterable[Option] = (),
    has_cell: bool = False,
) -> Invocation:
    """`extra` holds the options that a door adds. With no `variables`, values are left as words."""
    invocation = _parse(command.name, (*command.options, *extra), iter(words), variables)
    for option in (each for each in command.options if not (has_cell and each.takes_cell)):
        if option.required and option.form == "word" and option.name not in invocation.values and not invocation.help:
            raise PerflabError(f"`{command.name}` needs {option.metavar}, as in: {command.examples[0].lstrip('%')}")
    return invocation


def inner_options(options: Iterable[Option], outer: Option) -> tuple[Option, ...]:
    """The options that may stand inside the value of `outer`, each with a flag."""
    chosen = (option for option in options if option.name in outer.inner)
    return tuple(replace(option, form="option", flag=option.flag or f"--{option.name}") for option in chosen)


def _parse(title: str, options: tuple[Option, ...], words: Iterator[Word], variables: Variables | None) -> Invocation:
    invocation = Invocation()
    flags = {flag: option for option in options for flag in (option.flag, option.alias) if flag}
    for word in words:
        if word.rest.startswith("#"):
            break
        if not invocation.literal and word.text in ("--help", "-h"):
            invocation.help = True
            break
        if not invocation.literal and word.text == "--":
            invocation.literal = True
        elif not invocation.literal and word.text.startswith("--") and word.rest.startswith("--"):
            flag, equals, text = word.value.partition("=")
            if flag not in flags:
                raise PerflabError(f"`{title}` has no option {flag!r}. {suggest(flag, flags)}")
            option = flags[flag]
            if option.form == "switch":
                if equals:
                    raise PerflabError(f"{flag} takes no value.")
                invocation.values[option.name] = not option.default
            elif option.inner:
                _add_row(invocation.values, option, options, text if equals else _value(option, words), variables)
            else:
                _store(invocation.values, option, text if equals else _value(option, words), variables)
        elif any(option.form == "code" for option in options):
            invocation.code = word
            break
        else:
            _store(invocation.values, _place_for(title, word, options, invocation.values), word.value, variables)
    return invocation


def _value(option: Option, words: Iterator[Word]) -> str:
    word = next(words, None)
    if word is None or (word.rest.startswith("--") and not option.inner):
        raise PerflabError(f"{option.flag} needs a value: {option.flag} {option.metavar}")
    return word.value


def _place_for(title: str, word: Word, options: tuple[Option, ...], values: dict[str, Any]) -> Option:
    for option in options:
        if option.form == "words" or (option.form == "word" and option.name not in values):
            return option
    raise PerflabError(f"`{title}` has no use for {word.text!r}. Put quotes around a value that holds spaces.")


def _store(values: dict[str, Any], option: Option, text: str, variables: Variables | None) -> None:
    if option.gather is None and option.name in values:
        what = f"{option.metavar} ({option.flag}) is" if option.form == "word" else f"{option.flag} is"
        raise PerflabError(f"{what} given twice, the second time as {text!r}. Leave one of them out.")
    if variables is None:
        values[option.name] = text
        return
    try:
        value = option.read(text, variables)
    except ValueError as error:
        raise PerflabError(f"{option.flag or option.metavar} takes {error}, not {text!r}.") from None
    if option.gather == "list":
        values.setdefault(option.name, []).append(value)
    elif option.gather == "dict":
        _merge(values.setdefault(option.name, {}), value, option)
    else:
        values[option.name] = value


def _merge(entries: dict[str, Any], more: dict[str, Any], option: Option) -> None:
    for key, value in more.items():
        if entries.setdefault(key, value) != value:
            what = f"{key!r} two values" if key else "two values with no name"
            raise PerflabError(f"{option.flag} gives {what}, {entries[key]!r} and {value!r}. Leave one of them out.")


def _add_row(
    values: dict[str, Any], option: Option, options: tuple[Option, ...], text: str, variables: Variables | None
) -> None:
    """A --vs: one more named row, after the unnamed one that the top-level options define."""
    inner = inner_options(options, option)
    if text.strip() in (each.flag for each in inner):
        raise PerflabError(f'Put quotes around what follows {option.flag}, as in: {option.flag} "{text} ..."')
    parsed = _parse(option.flag, inner, split_words(text), variables)
    if parsed.help:
        raise PerflabError(f"--help goes outside the quotes of {option.flag}.")
    row = parsed.values
    # Without its dashes a name reads better, and no spreadsheet takes it for a formula.
    name = row.pop("name", None) or " ".join(text.split()).removeprefix("--").replace(" --", ", ") or "again"
    rows = values.setdefault(option.name, {"": {}})
    if name in rows:
        raise PerflabError(f"Two variants are called {name!r}. Add --name NAME inside one of them.")
    rows[name] = row


def split_words(line: str) -> Iterator[Word]:
    """Words are made as they are asked for, so code at the end of a line need not split well."""
    position = 0
    while (position := len(line) - len(line[position:].lstrip())) < len(line):
        start, text, closed = position, "", True
        while piece := _PIECE.match(line, position):
            closed = closed and not piece[3]
            text += piece[piece.lastindex or 0]
            position = piece.end()
        yield Word(text, line[start:], closed)
