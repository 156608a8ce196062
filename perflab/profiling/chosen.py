"""Which functions to time by line: those that the user names, or else the user's own that the code mentions."""

import contextlib
import functools
import inspect
import pkgutil
from collections import ChainMap, deque
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from perflab.core.errors import PerflabError
from perflab.profiling.foreign import module_of
from perflab.profiling.places import OWN_CODE, package_of


def named_functions(given: object) -> list[FunctionType]:
    """From functions, methods, classes, callable objects, modules and importable names, or a list of them."""
    found = []
    for each in given if isinstance(given, list | tuple | set | frozenset) else [given]:
        functions = list(functions_in(_imported(each) if isinstance(each, str) else each))
        if not functions:
            name = getattr(each, "__name__", each)
            raise PerflabError(f"{name!r:.60} has no Python code, so it has no lines to time. Try --mode native.")
        found += functions
    return found


def functions_in(value: object, methods: Iterable[str] = ()) -> Iterator[FunctionType]:
    """This runs none of the user's code: an attribute is looked up as it is stored."""
    kind = type(value)
    if kind in (MethodType, staticmethod, classmethod):
        yield from functions_in(value.__func__)  # type: ignore[attr-defined]
    elif kind in (functools.partial, functools.cached_property):
        yield from functions_in(value.func)  # type: ignore[attr-defined]
    elif kind is property:
        yield from functions_in(value.fget)  # type: ignore[attr-defined]
    elif issubclass(kind, type | ModuleType):
        home = _stored(value, "__name__") if issubclass(kind, ModuleType) else None
        for member in list(vars(value).values()):
            if not issubclass(type(member), type | ModuleType):
                yield from (each for each in functions_in(member) if home in (None, each.__module__))
    elif (inner := _stored(value, "__wrapped__")) is not None and inner is not value and callable(inner):
        yield from functions_in(inner)
    elif kind is FunctionType:
        yield value  # type: ignore[misc]
    else:
        # A framework's layer is called through its base class, and its own work is in `forward`.
        entry = "forward" if _stored(kind, "forward") else "__call__"
        for name in (entry, *methods):
            if type(member := _stored(kind, name)) in (FunctionType, staticmethod, classmethod, property):
                yield from functions_in(member)


def mentioned_functions(code: CodeType, variables: Mapping[str, Any]) -> list[FunctionType]:
    """The user's own functions that `code` names, and those that they name, nearest first."""
    found: dict[FunctionType, None] = {}
    work = deque([(code, variables)])
    while work:
        code, variables = work.popleft()
        names = set(_names(code))
        for value in [variables[name] for name in names if name in variables]:
            members = [_stored(value, name) for name in names] if type(value) is ModuleType else [value]
            for member in members:
                for function in () if issubclass(type(member), ModuleType) else functions_in(member, names):
                    if function not in found and is_own(function.__code__):
                        found[function] = None
                        work.append((function.__code__, seen_by(function, member)))
    return list(found)


def seen_by(function: FunctionType, owner: object) -> Mapping[str, Any]:
    variables: dict[str, Any] = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            variables[name] = cell.cell_contents
    return ChainMap({"self": owner}, variables, function.__globals__)


def is_own(code: CodeType) -> bool:
    return package_of(code.co_filename) == OWN_CODE and module_of(code.co_filename) == "__main__"


def _names(code: CodeType) -> Iterator[str]:
    yield from (*code.co_names, *code.co_freevars, *code.co_varnames, *code.co_cellvars)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _stored(value: object, name: str) -> Any:
    return inspect.getattr_static(value, name, None)


def _imported(name: str) -> object:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        raise PerflabError(
            f"There is no function {name!r}. Give a variable, or a full name such as json.loads. "
            "What the profiled code itself defines is timed without being named."
        ) from None
