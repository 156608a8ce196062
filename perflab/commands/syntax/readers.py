"""From a word on a command line to a value. A ValueError says what was expected."""

import ast
import os
from collections.abc import Callable
from typing import Any

from perflab.commands.syntax.definition import Variables
from perflab.core import units
from perflab.core.errors import PerflabError, summarise


def whole(word: str, variables: Variables) -> int:
    try:
        return int(word)
    except ValueError:
        raise ValueError("a whole number") from None


def seconds(word: str, variables: Variables) -> float:
    return _number(units.read_seconds, word, "seconds, such as 5 or 200ms")


def share(word: str, variables: Variables) -> float:
    return _number(units.read_share, word, "a share, such as 0.02 or 2%")


def variable_or_word(word: str, variables: Variables) -> Any:
    return variables.get(word, word)


def variable_or_path(word: str, variables: Variables) -> Any:
    if word in variables:
        return variables[word]
    if variables and word.isidentifier() and not os.path.exists(word):
        raise PerflabError(f"There is no variable or file called {word!r}.")
    return word


def result_or_name(word: str, variables: Variables) -> Any:
    """A variable counts only if it holds results, so that a result may share its name with other data."""
    from perflab.core.result import Result

    value = variables.get(word)
    items = value if isinstance(value, list | tuple) and value else [value]
    return value if all(isinstance(item, Result) for item in items) else word


def function(word: str, variables: Variables) -> Any:
    try:
        value = eval(word, dict(variables))
    except Exception as error:
        raise PerflabError(f"Can't evaluate {word!r}: {summarise(error)}") from None
    if not callable(value):
        raise ValueError("a function, with no parentheses after it")
    return value


def shape(word: str, variables: Variables) -> dict[str, str]:
    name, _, sizes = word.rpartition("=")
    return {name: sizes}


def setting(word: str, variables: Variables) -> dict[str, Any]:
    key, equals, text = word.partition("=")
    if not key or not equals:
        raise ValueError("KEY=VALUE")
    try:
        return {key: ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)}
    except (ValueError, SyntaxError):
        return {key: text}


def _number(read: Callable[[str], float], word: str, expected: str) -> float:
    try:
        return read(word)
    except ValueError:
        raise ValueError(expected) from None
