"""Copies of Python functions, each with its code and constants at a new place in memory.

That place can make a function several percent slower for as long as it lives. A race goes through many copies,
so that such luck shows as noise between rounds and not as a difference between rivals.
"""

import functools
import marshal
from types import FunctionType, MethodType
from typing import Any


def fresh_copy(function: Any) -> Any:
    """It shares the original's globals, closure and defaults. What can't be copied is returned as it is."""
    if type(function) is functools.partial:
        return functools.partial(fresh_copy(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(fresh_copy(function.__func__), function.__self__)
    if not isinstance(function, FunctionType):
        return function
    try:
        # `code.replace` would share the constants.
        code = marshal.loads(marshal.dumps(function.__code__))
    except ValueError:
        return function
    copy = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
