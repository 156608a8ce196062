"""From a word on a command line to a value. A ValueError says what was expected."""

import ast
import functools
import os
import re
from collections.abc import Callable
from typing import Any

from perflab.commands.syntax.definition import Variables
from perflab.core import units
from perflab.core.errors import PerflabError, summarise

# With an id after it, this is a name that a variable can have, and that finds a live profile without one.
PROFILE_PREFIX = "profile_"
_PROFILES_MODEL = re.compile(r"(.+)\.models\[(.+)\]")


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
    """Also a profile's model, as in `p.models[0]`, and a session that an object holds, as in `voice.session`."""
    if word in variables:
        return variables[word]
    if (parts := _PROFILES_MODEL.fullmatch(word)) and not os.path.exists(word):
        return _profiles_model(parts[1], parts[2], variables)
    first, *rest = word.split(".")
    if first in variables and all(map(str.isidentifier, rest)) and not os.path.exists(word):
        from perflab.engines.registry import identify
        from perflab.models.recorded import recorded

        held = functools.reduce(lambda owner, name: getattr(owner, name, None), rest, variables[first])
        if recorded(held) or (callable(held) and identify(held)):
            return held
    return word


def _profiles_model(owner: str, key: str, variables: Variables) -> Any:
    from perflab.core.result import Result
    from perflab.models.recorded import live_profile

    result = variables.get(owner)
    if not isinstance(result, Result) and not (
        result := live_profile(owner) or live_profile(owner.removeprefix(PROFILE_PREFIX))
    ):
        raise PerflabError(f"No variable or profile {owner!r} has models here. Those of earlier profiles are gone.")
    return result.models[int(key) if re.fullmatch(r"-?\d+", key) else key.strip("\"'")]


def variable_or_path(word: str, variables: Variables) -> Any:
    if variables and word not in variables and word.isidentifier() and not os.path.exists(word):
        raise PerflabError(f"There is no variable or file called {word!r}.")
    return variable_or_word(word, variables)


def result_or_name(word: str, variables: Variables) -> Any:
    """A variable counts only if it holds results, so that a result may share its name with other data."""
    from perflab.core.result import Result

    value = variables.get(word)
    items = value if isinstance(value, list | tuple) and value else [value]
    return value if all(isinstance(item, Result) for item in items) else word


def result_or_subject(word: str, variables: Variables) -> Any:
    """For a place that takes a result, or anything that can be measured."""
    return variable_or_word(word, variables)


def result_or_model(word: str, variables: Variables) -> Any:
    """As `result_or_name`, or else what the word stands for if that is a model."""
    from perflab.engines.registry import identify
    from perflab.models.recorded import recorded

    value = variable_or_word(word, variables)
    is_model = value is not word and (isinstance(value, str | os.PathLike) or recorded(value) or identify(value))
    return value if is_model else result_or_name(word, variables)


# Those for which a word may be the name of a stored result.
OF_RESULTS = (result_or_name, result_or_subject, result_or_model)


def _evaluated(word: str, variables: Variables) -> Any:
    try:
        return eval(word, dict(variables))
    except Exception as error:
        raise PerflabError(f"Can't evaluate {word!r}: {summarise(error)}") from None


def function(word: str, variables: Variables) -> Any:
    value = _evaluated(word, variables)
    if not callable(value):
        raise ValueError("a function, with no parentheses after it")
    return value


def metric(word: str, variables: Variables) -> Any:
    """A function of the notebook's own goes before a metric of its name, and one that it imported after."""
    from perflab.accuracy.metrics.catalogue import METRICS

    if word in METRICS and getattr(variables.get(word), "__module__", None) != "__main__":
        return word
    return word if word.isidentifier() and word not in variables else function(word, variables)


def samples(word: str, variables: Variables) -> Any:
    """Also a part of a variable, as in `feeds[:100]`."""
    first = re.match(r"\w*", word)
    if "[" in word and first and first[0] in variables and not _PROFILES_MODEL.fullmatch(word):
        return _evaluated(word, variables)
    return variable_or_path(word, variables)


def number(word: str, variables: Variables) -> float:
    return _number(float, word, "a number")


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
