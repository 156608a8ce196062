"""Python objects as the code that a person would type for them."""

import ast
import linecache
from collections.abc import Mapping
from types import CodeType
from typing import Any

_MOST_ITEMS = 200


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
