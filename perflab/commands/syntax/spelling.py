"""From a command's arguments to the line that repeats it: the reverse of parsing."""

import ast
import contextlib
import itertools
import linecache
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType, ModuleType
from typing import Any

from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Command, Option, Variables, is_default, is_unset
from perflab.commands.syntax.parsing import inner_options
from perflab.core.errors import PerflabError
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.core.snippet import Snippet
from perflab.models.recorded import RecordedModel

_BARE = re.compile(r"(?!--|-h$)[\w@%+=:,./~-]+(\[\d+\])?")
_DATA = ("inputs", "samples", "prompts")
_BOUND_TO_AN_ENGINE = ("on", "off", "level", "options")
_MOST_ITEMS = 200


class _NoWordsError(Exception):
    """No command line can say this value."""


def spell(command: Command, arguments: Mapping[str, Any], variables: Variables | None = None) -> str:
    """The magic that calls the command with these Python arguments; where no magic can, the Python call.

    An object is written as the variable that holds it, among `variables` or else the notebook's own. With no such
    variable it becomes a word in capitals. The baseline of a magic has no name, so the first variant's is lost.
    """
    variables = vars(sys.modules["__main__"]) if variables is None else variables
    given = {
        option.name: arguments[option.name]
        for option in command.options
        if option.name in arguments and not is_default(option, arguments[option.name])
    }
    try:
        return without_home(_Speller(command, variables).magic(given))
    except _NoWordsError:
        words = (f"{key}={_python(value, key, variables)}" for key, value in given.items())
        return without_home(f"perflab.{command.name}({', '.join(words)})")


@dataclass(frozen=True)
class _Speller:
    command: Command
    variables: Variables
    remarks: dict[str, str] = field(default_factory=dict)

    def magic(self, given: dict[str, Any]) -> str:
        options = self.command.options
        if (cell := self.command.cell) and isinstance(code := given.get(cell.name), Snippet):
            rest = self.magic({name: value for name, value in given.items() if name != cell.name})
            return f"%{rest}\n{code.source.strip(chr(10)).rstrip()}"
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
        line = " ".join(["perflab", self.command.name, *words])
        if self.command.code and self.command.code.name in given:
            return self.with_code(line, given[self.command.code.name])
        remark = "; ".join(self.remarks.values())
        return f"%{line}  # {remark}" if remark else f"%{line}"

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
        if isinstance(value, str | os.PathLike) and not _is_data(value, option.name):
            return os.fsdecode(value)
        if isinstance(value, int | float):
            return str(value).removesuffix(".0")
        if isinstance(value, ModuleType):
            return value.__name__.partition(".")[0]
        if isinstance(value, Result) and (word := _word_for(option, value)):
            return word
        if isinstance(value, RecordedModel):
            return value.word(self.variables)
        if variable := variable_of(value, self.variables):
            if _is_shown(value, option.name):
                self.remarks[variable] = f"{variable} = {value!r}"
            return variable
        if _is_shown(value, option.name) or isinstance(value, Iterator):
            raise _NoWordsError
        word = re.sub(r"\W.*", "", option.metavar).upper() or "VALUE"
        self.remarks[word] = f"{word} stands for your {type(value).__name__}"
        return word

    def with_code(self, line: str, code: Any) -> str:
        if isinstance(code, Snippet):
            if code.variables.get("__file__") == code.filename:
                module = code.variables.get("__spec__")
                return f"{line} {shlex.join(['-m', code.title, *sys.argv[1:]] if module else sys.argv)}"
            source = code.source.strip("\n").rstrip()
        elif isinstance(code, Mapping):
            source = "\n".join(f"# --- {name}\n{as_call(each, self.variables)}" for name, each in code.items())
        else:
            source = as_call(code, self.variables)
        if "\n" in source or re.match(r"cell\b|-|#", source):
            return f"%%{line}\n{source}"
        return f"%{line} {source.strip()}"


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


def _word_for(option: Option, result: Result) -> str | None:
    """Where a model is wanted, a result stands for the file that it wrote."""
    return _file_of(result) if option.read is readers.variable_or_path else result.id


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


def _python(value: Any, role: str, variables: Variables) -> str:
    if isinstance(value, os.PathLike | Result):
        return repr(_file_of(value) or value.id if isinstance(value, Result) else os.fsdecode(value))
    if isinstance(value, RecordedModel):
        return value.word(variables)
    if _is_shown(value, role):
        return repr(value)
    if variable := variable_of(value, variables):
        return variable
    if isinstance(value, Mapping) and role not in _DATA:
        entries = (f"{key!r}: {_python(each, str(key), variables)}" for key, each in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list | tuple) and role not in _DATA:
        items = ", ".join(_python(each, role, variables) for each in value)
        return f"[{items}]" if isinstance(value, list) else f"({items},)"
    return re.sub(r"\W|^\d", "_", role).upper()


def variable_of(value: object, variables: Mapping[str, Any]) -> str | None:
    """IPython's own variables, such as `_` and `_7`, will not hold it for long."""
    return next((name for name, held in list(variables.items()) if held is value and not name.startswith("_")), None)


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


def as_call(function: Any, variables: Mapping[str, Any]) -> str:
    """A statement that does what calling `function` does."""
    name = variable_of(function, variables) or getattr(function, "__name__", "")
    if name == "<lambda>" and (body := _body(function.__code__)):
        return body
    return f"{name if name.isidentifier() else 'FUNCTION'}()"


def _body(code: CodeType) -> str | None:
    """Of the lambdas that start on its line, it is the one whose body holds most of its instructions."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except (SyntaxError, ValueError):
        return None
    places = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]

    def held(body: ast.expr) -> int:
        start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
        return sum(start <= place < end for place in places)

    bodies = [
        each.body for each in ast.walk(tree) if isinstance(each, ast.Lambda) and each.lineno == code.co_firstlineno
    ]
    best = max(reversed(bodies), key=held, default=None)
    return ast.unparse(best) if best and held(best) else None
