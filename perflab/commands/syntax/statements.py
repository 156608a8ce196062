"""Functions as the code that calls them, and the variables that a piece of code reads."""

import ast
import builtins
import contextlib
import dis
import functools
import inspect
import itertools
import linecache
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from perflab.commands.syntax.definition import Variables

# What a name stands for when nothing is bound to it any more.
UNBOUND = object()
_OF_IPYTHON = ("get_ipython", "display", "exit", "quit")


@dataclass
class Names:
    """The names that a line uses, with what each stands for.

    `invented` are those that the line made up, and `settings` those whose values are no data of the user's.
    """

    variables: Variables
    used: dict[str, Any] = field(default_factory=dict)
    invented: set[str] = field(default_factory=set)
    settings: set[str] = field(default_factory=set)

    def bind(self, name: str, value: object) -> str:
        """`name`, with a number after it if it stands for something else already."""
        spellings = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        return next(each for each in spellings if self.used.setdefault(each, value) is value)

    def of(self, value: object, otherwise: str) -> str:
        """The variable that holds it, or else a made-up one."""
        if variable := variable_of(value, self.variables):
            return self.bind(variable, value)
        self.invented.add(name := self.bind(otherwise, value))
        return name

    def read_by(self, source: str, variables: Variables) -> None:
        for name in names_read(source, variables):
            self.bind(name, variables.get(name, UNBOUND))

    def function(self, function: Any, otherwise: str = "FUNCTION") -> str:
        """An expression for it."""
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        if variable_of(function, self.variables) or not isinstance(name, str) or not name.isidentifier():
            return self.of(function, otherwise)
        if getattr(builtins, name, None) is function:
            return name
        if isinstance(function, MethodType) or (inspect.isbuiltin(function) and not _is_plain(owner)):
            return f"{self.of(owner, 'OBJECT')}.{name}"
        return self.bind(name, function)

    def call(self, function: Any) -> str:
        """A statement that does what calling `function` does."""
        wait = "await " * inspect.iscoroutinefunction(function)
        if isinstance(function, FunctionType) and (node := lambda_of(function)):
            return self._body(node, function)
        if type(function) is not functools.partial:
            return f"{wait}{self.function(function)}()"
        words = [self._argument(each) for each in function.args]
        words += [f"{key}={self._argument(each)}" for key, each in function.keywords.items()]
        return f"{wait}{self.function(function.func)}({', '.join(words)})"

    def _argument(self, value: object) -> str:
        return repr(value) if is_number(value) else self.of(value, "ARGUMENT")

    def _body(self, node: ast.Lambda, function: FunctionType) -> str:
        """Lambdas from one loop have the same text, and each its own value for a name."""
        own = own_variables(function) | defaults_of(function)
        scope = function.__globals__ | own
        renamed = {
            name: self.bind(name, scope.get(name, UNBOUND)) for name in names_read(ast.unparse(node.body), scope)
        }
        self.settings |= {new for name, new in renamed.items() if name in own and is_number(own[name])}
        for each in ast.walk(node.body):
            if isinstance(each, ast.Name):
                each.id = renamed.get(each.id, each.id)
        return ast.unparse(node.body)


def _is_plain(owner: object) -> bool:
    return owner is None or isinstance(owner, ModuleType)


def is_number(value: object) -> bool:
    return value is None or type(value) in (bool, int) or (type(value) is float and abs(value) < float("inf"))


def variable_of(value: object, variables: Variables) -> str | None:
    """IPython's own variables, such as `_` and `_7`, will not hold it for long."""
    return next((name for name, held in list(variables.items()) if held is value and not name.startswith("_")), None)


def own_variables(function: FunctionType) -> dict[str, Any]:
    """Those that it has from the functions around it."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def defaults_of(function: FunctionType) -> dict[str, Any]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def parsed(source: str) -> ast.Module:
    """Empty if it is no Python. The user has had its warnings already."""
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return ast.parse(source)
    return ast.Module([], [])


def names_read(source: str, variables: Variables) -> list[str]:
    """The global names that the code needs before it has bound them. Python's and IPython's own are left out."""
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(source, "<code>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return []
    bound: set[str] = set()
    read: list[str] = []
    later: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("STORE_NAME", "STORE_GLOBAL"):
            bound.add(step.argval)
        elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and step.argval not in bound:
            read.append(step.argval)
        elif isinstance(inner := step.argval, CodeType) and inner.co_name.endswith(("comp>", "<genexpr>")):
            read += [name for name in _globals_of(inner) if name not in bound]
        elif isinstance(inner, CodeType):
            later += _globals_of(inner)
    if "get_ipython" in read:
        # Another magic's code is a string here.
        later += [word for word in re.findall(r"(?<![\w.])[^\W\d]\w*", source) if word in variables]
    has_a_star = bool(re.search(r"\bimport \*", source))
    return [
        name
        for name in dict.fromkeys([*read, *(name for name in later if name not in bound)])
        if name not in _OF_IPYTHON and not name.startswith("__")
        if name in variables or not (has_a_star or hasattr(builtins, name))
    ]


def _globals_of(code: CodeType) -> Iterator[str]:
    steps = list(dis.get_instructions(code))
    own = {step.argval for step in steps if step.opname == "STORE_NAME"}
    for step in steps:
        if step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_NAME" and step.argval not in own):
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _globals_of(step.argval)


def lambda_of(function: FunctionType) -> ast.Lambda | None:
    """Of the lambdas that start on its line, it is the one whose body holds most of its instructions."""
    code = function.__code__
    if code.co_name != "<lambda>":
        return None
    places = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]

    def held(node: ast.Lambda) -> int:
        body = node.body
        start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
        return sum(start <= place < end for place in places)

    tree = parsed("".join(linecache.getlines(code.co_filename)))
    lambdas = [each for each in ast.walk(tree) if isinstance(each, ast.Lambda) and each.lineno == code.co_firstlineno]
    best = max(reversed(lambdas), key=held, default=None)
    return best if best and held(best) else None
