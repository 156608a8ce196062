"""From a command's arguments to the line that repeats it: the reverse of parsing."""

import contextlib
import itertools
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Command, Option, Variables, is_default, is_unset
from perflab.commands.syntax.parsing import inner_options
from perflab.commands.syntax.statements import Names, variable_of
from perflab.core.errors import PerflabError
from perflab.core.files import can_be_path
from perflab.core.notebook import current_shell
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.core.snippet import Snippet
from perflab.models.recorded import RecordedModel, live_profile, recorded

_BARE = re.compile(r"(?!--|-h$)[\w@%+=:,./~-]+(\[\d+\])?")
_DATA = ("inputs", "samples", "prompts")
_BOUND_TO_AN_ENGINE = ("on", "off", "level", "options")
_MOST_ITEMS = 200


class _NoWordsError(Exception):
    """No command line can say this value."""


@dataclass(frozen=True)
class Spelt:
    """`head` is a line magic, the program's line or a Python call, and `code` goes after it or, if `is_cell`, below.

    `python` is that code without IPython's syntax. `profiles` are those of the `names` whose models the line takes.
    """

    head: str
    names: Names
    code: str = ""
    python: str = ""
    is_cell: bool = False
    options_use_names: bool = False
    profiles: frozenset[str] = frozenset()


def spell(command: Command, arguments: Mapping[str, Any], variables: Variables | None = None) -> str:
    """The magic that calls the command with these Python arguments; where no magic can, the Python call.

    An object is written as the variable that holds it, among `variables` or else the notebook's own. With no such
    variable it becomes a word in capitals. The baseline of a magic has no name, so the first variant's is lost.
    """
    line = spelt(command, arguments, variables)
    if line.code:
        return without_home(f"%{line.head}\n{line.code}" if line.is_cell else f"{line.head} {line.code}")
    names = line.names
    remarks = [
        f"{name} = {value!r}" if name in names.settings else f"{name} stands for your {type(value).__name__}"
        for name, value in names.used.items()
        if name in names.settings | names.invented and line.head.startswith("%")
    ]
    return without_home("  # ".join(filter(None, [line.head, "; ".join(remarks)])))


def spelt(
    command: Command,
    arguments: Mapping[str, Any],
    variables: Variables | None = None,
    typed: str | None = None,
    afresh: bool = False,
) -> Spelt:
    """`typed` is the cell of a cell magic. A line that is to run `afresh` names stored results and files instead."""
    variables = vars(sys.modules["__main__"]) if variables is None else variables
    given = {
        option.name: arguments[option.name]
        for option in command.options
        if option.name in arguments and not is_default(option, arguments[option.name])
    }
    try:
        return _Speller(command, Names(variables), afresh).magic(given, typed)
    except _NoWordsError:
        return _Speller(command, Names(variables), afresh).call(given, typed)


@dataclass(frozen=True)
class _Speller:
    command: Command
    names: Names
    afresh: bool
    profiles: set[str] = field(default_factory=set)

    def magic(self, given: dict[str, Any], typed: str | None) -> Spelt:
        options, code = self.command.options, self.code_among(given)
        given = {name: value for name, value in given.items() if value is not code}
        outer = next((option for option in options if option.inner and option.name in given), None)
        if outer:
            given = _with_plain_baseline(given, outer.name)
        placed = [option for option in options if option.form in ("word", "words")]
        if any(a.name not in given and b.name in given for a, b in itertools.pairwise(placed)):
            raise _NoWordsError
        flagged = [option for option in options if option.form in ("option", "switch") and not option.inner]
        words = [word for each in placed + flagged if each.name in given for word in self.words(each, given[each.name])]
        if outer:
            words += [word for name, row in given[outer.name].items() for word in self.row(outer, name, row, given)]
        return self.with_code(" ".join(["perflab", self.command.name, *words]), code, typed)

    def code_among(self, given: Mapping[str, Any]) -> Any:
        if self.command.code:
            return given.get(self.command.code.name)
        value = given.get(self.command.cell.name) if self.command.cell else None
        return value if isinstance(value, Snippet) else None

    def with_code(self, line: str, code: Any, typed: str | None) -> Spelt:
        options_use_names = bool(self.names.used)
        if isinstance(code, Snippet) and code.variables.get("__file__") == code.filename:
            return Spelt(f"{line} {_script_words(code)}", self.names)
        if typed is not None:
            source, python = typed.strip("\n").rstrip(), current_shell().transform_cell(typed)
            self.names.read_by(python, self.names.variables)
        elif isinstance(code, Snippet):
            source = python = code.source.strip("\n").rstrip()
            for part in _parts(source) if self.command.code and not self.command.recorder else [source]:
                self.names.read_by(part, code.variables)
        elif isinstance(code, Mapping):
            source = python = "\n".join(f"# --- {name}\n{self.names.call(each)}" for name, each in code.items())
        else:
            source = python = "" if code is None else self.names.call(code)
        is_cell = typed is not None or "\n" in source or bool(re.match(r"cell\b|-|#", source))
        is_cell |= bool(source) and not self.command.code
        source = source if is_cell else source.strip()
        return Spelt(f"%{line}", self.names, source, python, is_cell, options_use_names, frozenset(self.profiles))

    def call(self, given: Mapping[str, Any], typed: str | None) -> Spelt:
        if typed is not None or isinstance(self.code_among(given), Snippet):
            raise ValueError("A cell's options came from a line, so a line can say them.")
        options = {option.name: option for option in self.command.options}
        words = (f"{key}={self.python(value, key, options[key])}" for key, value in given.items())
        head = f"perflab.{self.command.name}({', '.join(words)})"
        return Spelt(head, self.names, profiles=frozenset(self.profiles))

    def words(self, option: Option, value: Any, quotes: str = "\"'") -> Iterator[str]:
        if option.form == "switch":
            yield option.flag
            return
        for text in self.texts(option, value):
            if option.form != "option" and text in ("--", "-h", "--help"):
                raise _NoWordsError  # The parser obeys these even in quotes.
            yield from [option.flag] * (option.form == "option")
            yield _quoted(text, quotes)

    def row(self, outer: Option, name: object, row: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
        inner = {option.name: option for option in inner_options(self.command.options, outer)}
        words: list[str] = []
        for key, value in row.items():
            if key not in inner or key == "name" or (is_unset(value) and not is_unset(given.get(key))):
                raise _NoWordsError
            words += [] if is_unset(value) else self.words(inner[key], value, "'")
        if str(name) != (" ".join(words).removeprefix("--").replace(" --", ", ") or "again"):
            words += self.words(inner["name"], str(name), "'")
        return [outer.flag, _quoted(" ".join(words), '"', always=True)]

    def texts(self, option: Option, value: Any) -> list[str]:
        if option.gather == "dict":
            if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
                raise _NoWordsError
            return [_entry(option, key, each) for key, each in value.items()]
        if option.gather == "list" and isinstance(value, list | tuple | set | frozenset):
            texts = [self.text(option, each) for each in value]
            return [",".join(texts)] if "[," in option.metavar else texts
        return [self.text(option, value)]

    def text(self, option: Option, value: Any) -> str:
        value = getattr(value, "perflab_pass", value) if callable(value) else value
        if option.write and (text := option.write(value)):
            return text
        if (text := self.stored(option, value)) is not None:
            return text
        if isinstance(value, int | float):
            return str(value).removesuffix(".0")
        if isinstance(value, RecordedModel) and (word := self.profiles_model(value)):
            return word
        if option.metavar in ("FUNCTION", "METRIC") and callable(value):
            return self.names.function(value, option.metavar)
        is_setting = _is_shown(value, option.name)
        if not variable_of(value, self.names.variables) and (is_setting or isinstance(value, Iterator)):
            raise _NoWordsError
        word = self.names.of(value, re.sub(r"\W.*", "", option.metavar).upper() or "VALUE")
        self.names.settings.update([word] * is_setting)
        return word

    def stored(self, option: Option, value: Any, role: str = "") -> str | None:
        """The word for what outlives this process: a text, a file, a package, or a result in the store."""
        if isinstance(value, str | os.PathLike) and not _is_data(value, role or option.name):
            self.own_passes(option, os.fsdecode(value), role or option.name)
            return (self.afresh and option.read in readers.OF_RESULTS and _id_of(value)) or os.fsdecode(value)
        if isinstance(value, ModuleType) and option.metavar != "FUNCTION":
            return value.__name__.partition(".")[0]
        if isinstance(value, Result):
            # Where a model is wanted, a result stands for the file that it wrote.
            return _id_of(value) if option.read in readers.OF_RESULTS else _file_of(value)
        return _sessions_file(value) if self.afresh and (role or option.name) not in _DATA else None

    def own_passes(self, option: Option, text: str, role: str) -> None:
        """A pass of the user's is known by its name only once its function has been defined."""
        if self.afresh and (option.metavar.startswith("PASS") or role in ("on", "off")):
            from perflab.graph.passes.catalogue import catalogue

            for spec in filter(None, map(catalogue().get, text.split(","))):
                if spec.owner == "user":
                    self.names.function(spec.code)

    def profiles_model(self, model: RecordedModel) -> str | None:
        word = model.word(self.names.variables)
        owner, _, rest = word.partition(".")
        profile = self.names.variables.get(owner) or live_profile(owner)
        if not self.afresh or not isinstance(profile, Result):
            return None if self.afresh else word
        self.profiles.add(name := self.names.of(profile, readers.PROFILE_PREFIX + profile.id))
        return f"{name}.{rest}"

    def python(self, value: Any, role: str, option: Option) -> str:
        value = getattr(value, "perflab_pass", value) if callable(value) else value
        if (text := self.stored(option, value, role)) is not None:
            return repr(text)
        if isinstance(value, RecordedModel) and (word := self.profiles_model(value)):
            return word
        if role not in _DATA and (_is_shown(value, role) or not variable_of(value, self.names.variables)):
            if isinstance(value, Mapping):
                entries = (f"{key!r}: {self.python(each, str(key), option)}" for key, each in value.items())
                return f"{{{', '.join(entries)}}}"
            if isinstance(value, list | tuple):
                items = ", ".join(self.python(each, role, option) for each in value)
                return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            if is_literal(value):
                return repr(value)
        word = re.sub(r"\W|^\d", "_", role).upper()
        return self.names.function(value, word) if callable(value) else self.names.of(value, word)


def _script_words(script: Snippet) -> str:
    """A shell expands no ~ inside quotes."""
    words = ["-m", script.title, *sys.argv[1:]] if script.variables.get("__spec__") else list(sys.argv)
    words[0] = f"./{words[0]}" if words[0].isidentifier() else words[0]
    return " ".join(
        f"~/{shlex.quote(short[2:])}" if (short := without_home(word)).startswith("~/") else shlex.quote(word)
        for word in words
    )


def _parts(source: str) -> list[str]:
    """Each block of a race sees the set-up, and nothing of the other blocks."""
    from perflab.timing.benchmarks import split_blocks

    setup, blocks = split_blocks(source)
    return ["\n".join(each.source for each in (*setup, block)) for block in blocks]


def _with_plain_baseline(given: dict[str, Any], key: str) -> dict[str, Any]:
    """On a command line the top-level options are the baseline, so the first variant's move up there."""
    rows = given[key]
    if not isinstance(rows, Mapping) or not rows or not all(isinstance(row, Mapping) for row in rows.values()):
        raise _NoWordsError
    (_, first), *others = rows.items()
    first = {name: value for name, value in first.items() if name in given or value not in (None, [], (), {})}
    inherited = any(name in given for name in _BOUND_TO_AN_ENGINE)
    if inherited and first.keys() & {"engine", "on", "off"}:
        raise _NoWordsError
    undone = {name: given.get(name, [] if name in ("on", "off") else None) for name in first}
    lifted = {name: value for name, value in (given | first).items() if not is_unset(value)}
    return lifted | {key: {name: {**undone, **row} for name, row in others}}


def _is_shown(value: Any, role: str) -> bool:
    """The user's data stays out of results. A sweep's dict may hold some."""
    if _is_data(value, role):
        return False
    return is_literal(value) and (not isinstance(value, dict) or all(_is_shown(value[key], str(key)) for key in value))


def _is_data(value: Any, role: str) -> bool:
    """As against the name of a file that holds some."""
    if role == "prompts" and isinstance(value, str):
        from perflab.workloads.prompts import names_a_file

        return not names_a_file(value)
    return role in _DATA and not isinstance(value, str | os.PathLike)


def _id_of(given: Result | str | os.PathLike[str]) -> str | None:
    """Of the stored result that is meant, since its name passes to the next result of that name."""
    from perflab.store.history import history

    if not isinstance(given, Result) and (not isinstance(given, str) or (can_be_path(given) and os.path.exists(given))):
        return None
    with contextlib.suppress(PerflabError):
        return history.find(given.id if isinstance(given, Result) else given).id
    return None


def _sessions_file(value: object) -> str | None:
    """A live session that has nothing but its engine's defaults is as good as its file."""
    from perflab.engines.registry import own_engine

    if isinstance(value, RecordedModel) or not (session := recorded(value)) or session.settings or session.precision:
        return None
    with contextlib.suppress(PerflabError):
        if isinstance(file := session.source, os.PathLike) and (own := own_engine(file)) and own.name == session.engine:
            path = os.fsdecode(file)
            return os.path.relpath(path) if path.startswith(os.getcwd() + os.sep) else path
    return None


def _file_of(result: Result) -> str | None:
    """As it is reached from the working folder of now."""
    from perflab.models.files import model_of

    with contextlib.suppress(PerflabError):
        return str(model_of(result))
    return result.meta.get("output")


def _entry(option: Option, key: str, value: Any) -> str:
    if option.read is readers.setting:
        for text in (f"{key}={value}", f"{key}={value!r}"):
            if key and repr(option.read(text, {})) == repr({key: value}):
                return text
        raise _NoWordsError
    if isinstance(value, Mapping):
        value = ",".join(f"{axis}:{label}" for axis, label in value.items())
    elif isinstance(value, Iterable) and not isinstance(value, str):
        value = ("x" if "SIZES" in option.metavar else ",").join(map(str, value))
    if value == "":
        raise _NoWordsError
    return f"{key}={value}" if key else str(value)


def _quoted(text: str, quotes: str, always: bool = False) -> str:
    if _BARE.fullmatch(text) and not always:
        return text
    quote = next((each for each in quotes if each not in text), None)
    if quote is None or not text.isprintable():
        raise _NoWordsError
    return f"{quote}{text}{quote}"


def is_literal(value: object) -> bool:
    """Whether its `repr` is short, and is Python for it."""
    pending, count = [value], 0
    while pending and count <= _MOST_ITEMS:
        item, count = pending.pop(), count + 1
        if type(item) in (list, tuple, dict):
            pending += [*item, *item.values()] if isinstance(item, dict) else item  # type: ignore[arg-type]
        elif item is not None and type(item) not in (str, int, float, bool):
            return False
    return not pending
