"""The statements that give a fresh kernel a variable again, where there are any that hold none of the user's data."""

import ast
import contextlib
import functools
import importlib.machinery
import inspect
import linecache
import os
import re
import site
import sys
import sysconfig
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from perflab.commands.syntax import origins
from perflab.commands.syntax.definition import Variables
from perflab.commands.syntax.statements import (
    UNBOUND,
    defaults_of,
    is_number,
    lambda_of,
    names_read,
    own_variables,
    parsed,
)
from perflab.core import units
from perflab.core.files import can_be_path
from perflab.core.paths import without_home

_MOST_LINES = 60
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class _LiveError(Exception):
    """Nothing but the object itself will do. The argument is the name of the variable that is so."""


@dataclass
class Setup:
    """`statements` define the names in `held`, each after those that it needs. `code` is what will use them."""

    code: str = ""
    statements: list[str] = field(default_factory=list)
    held: dict[str, Any] = field(default_factory=dict)

    def carry(self, name: str, value: object, written_out: bool = False) -> str | None:
        """Add all that the name takes, or else nothing, and then say what it stands for.

        With `written_out`, the value is a setting, whose `repr` may be shown.
        """
        trial = Setup(self.code, list(self.statements), dict(self.held))
        try:
            if written_out:
                trial.held[name] = value
                trial.statements.append(f"{name} = {value!r}")
            trial._add(name, value)
        except _LiveError as error:
            return described(value) + (f" that uses {error.args[0]}" if error.args[0] != name else "")
        except Exception:
            # The user's objects may raise when they are looked at.
            return described(value)
        if sum(each.count("\n") + 1 for each in dict.fromkeys(trial.statements)) > _MOST_LINES:
            return described(value)
        self.statements, self.held = list(dict.fromkeys(trial.statements)), trial.held
        return None

    def _add(self, name: str, value: Any) -> None:
        if name in self.held:
            if self.held[name] is not value:
                raise _LiveError(name)
            return
        self.held[name] = value
        main = vars(sys.modules["__main__"])
        is_users = main.get(name, UNBOUND) is value
        if value is UNBOUND:
            raise _LiveError(name)
        if isinstance(value, ModuleType):
            self._module(name, value)
        elif is_users and (statement := origins.import_of(name, value)):
            self._reach(statement.split()[1], name)
            self.statements.append(statement)
        elif (home := _home_of(value)) and home[0] != "__main__":
            self._reach(home[0], name)
            self.statements.append(f"from {home[0]} import {home[1]}" + f" as {name}" * (name != home[1]))
        elif (
            callable(value) and getattr(value, "__module__", None) == "__main__" and hasattr(value, "__qualname__")
        ) or (isinstance(value, FunctionType) and lambda_of(value)):
            self._definition(name, value)
        elif _names_a_file(value):
            self._path(name, value)
        elif is_users and is_number(value) and origins.is_typed_number(name):
            self.statements.append(f"{name} = {value!r}")
        elif is_users and (formula := origins.formula_of(name, main, is_number(value))):
            numbers = [each for each in names_read(formula, main) if is_number(main.get(each, UNBOUND))]
            # A size that has had another value may have had it then.
            if not all(origins.formula_of(each, main, is_number=True) for each in numbers):
                raise _LiveError(name)
            try:
                self._with_its_names(formula, main)
            except _LiveError:
                raise _LiveError(name) from None
        else:
            raise _LiveError(name)

    def _with_its_names(self, source: str, scope: Variables) -> None:
        self.code += f"\n{source}"
        for name in names_read(source, scope):
            value = scope.get(name, UNBOUND)
            self._add(name, value)
            if isinstance(value, ModuleType):
                self._module(name, value)
        self.statements.append(source)

    def _module(self, name: str, module: ModuleType) -> None:
        """`import xml` does not bring `xml.dom`, which the code may reach through it."""
        title = module.__name__
        if sys.modules.get(title) is not module:
            raise _LiveError(name)
        self._reach(title, name)
        parts = []
        for chain in re.findall(rf"(?<![\w.]){re.escape(name)}((?:\.\w+)+)", self.code):
            while chain and getattr(sys.modules.get(title + chain), "__name__", "") != title + chain:
                chain = chain.rpartition(".")[0]
            parts += [f"import {title}{chain}"] * bool(chain and not _comes_with(module, chain))
        own = [f"import {title} as {name}"] if name != title else [f"import {title}"] * (not parts)
        self.statements += [*own, *parts]

    def _reach(self, module: str, name: str) -> None:
        """See to it that a fresh kernel finds the module."""
        top = module.partition(".")[0]
        spec = getattr(sys.modules.get(top), "__spec__", None)
        if top in sys.stdlib_module_names or top == "perflab":
            return
        if spec is None or top == "__main__":
            raise _LiveError(name)
        place = next(iter(spec.submodule_search_locations or [spec.origin or ""]))
        if (folder := os.path.dirname(os.path.abspath(place))) in (os.getcwd(), *_usual_folders()):
            return
        if importlib.machinery.PathFinder.find_spec(top, [folder]) and folder in map(os.path.abspath, sys.path):
            near = os.path.relpath(folder) if folder.startswith(os.getcwd() + os.sep) else folder
            self.statements += ["import sys", f"sys.path.insert(0, {near!r})"]
        elif not any(each.find_spec(top, None) for each in sys.meta_path if hasattr(each, "find_spec")):
            raise _LiveError(name)

    def _definition(self, name: str, value: Any) -> None:
        function = inspect.unwrap(value)
        if isinstance(function, FunctionType) and (node := lambda_of(function)) and function is value:
            own = own_variables(function) | defaults_of(function)
            node.args.defaults = [
                ast.Name(each.arg) for each in node.args.args[len(node.args.args) - len(node.args.defaults) :]
            ]
            if origins.holds_data(ast.unparse(node)):
                raise _LiveError(name)
            self._settings(own)
            return self._with_its_names(f"{name} = {ast.unparse(node)}", function.__globals__ | own)
        if not (found := _source_of(function)):
            raise _LiveError(name)
        title, source = found
        own = own_variables(function) if isinstance(function, FunctionType) else {}
        if "nonlocal " in source or origins.holds_data(source) or self.held.setdefault(title, value) is not value:
            raise _LiveError(name)
        self._settings(own)
        self._with_its_names(source, vars(sys.modules["__main__"]) | own)
        self.statements += [f"{name} = {title}"] * (name != title)

    def _settings(self, own: Variables) -> None:
        for name, value in own.items():
            if is_number(value) and self.held.setdefault(name, value) is value:
                self.statements.append(f"{name} = {value!r}")

    def _path(self, name: str, value: str | Path) -> None:
        if isinstance(value, str):
            self.statements.append(f"{name} = {value!r}")
        else:
            self.statements += ["import pathlib", f"{name} = pathlib.Path({str(value)!r})"]


def _home_of(value: Any) -> tuple[str, str] | None:
    """The module and the name by which a function or a class is imported."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (callable(value) and isinstance(module, str) and isinstance(name, str)):
        return None
    parts = module.split(".")
    # A library's shortest name for it is the public one.
    homes = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    return next(((home, name) for home in homes if getattr(sys.modules.get(home), name, None) is value), None)


def _comes_with(package: ModuleType, chain: str) -> bool:
    """Whether the package is known to load this part by itself."""
    part = chain.removeprefix(".")
    return "." not in part and part in getattr(package, "__all__", ()) and "__getattr__" in vars(package)


def _source_of(value: Any) -> tuple[str, str] | None:
    """The name and the text of a function or a class of the user's, with its decorators."""
    found: list[tuple[ast.AST, str]] = []
    if isinstance(value, FunctionType):
        code = value.__code__
        source = "".join(linecache.getlines(code.co_filename))
        nodes = (each for each in ast.walk(parsed(source)) if isinstance(each, _Definition))
        found = [(each, source) for each in nodes if (each.name, _start(each)) == (code.co_name, code.co_firstlineno)]
    elif isinstance(value, type) and vars(sys.modules["__main__"]).get(title := value.__name__) is value:
        named = origins.statements_with(title)
        found = [(each, cell) for each, cell in named if isinstance(each, ast.ClassDef) and each.name == title]
    if not found or not isinstance(node := found[-1][0], _Definition):
        return None
    text = textwrap.dedent("\n".join(found[-1][1].split("\n")[_start(node) - 1 : node.end_lineno]))
    # Taking the indentation off may have changed a string of several lines.
    return node.name, text if ast.unparse(parsed(text)) == ast.unparse(node) else ast.unparse(node)


def _start(node: _Definition) -> int:
    return min(each.lineno for each in (node, *node.decorator_list))


def _names_a_file(value: object) -> bool:
    if type(value) is not str and not isinstance(value, Path):
        return False
    return str(value).startswith("hf://") or (can_be_path(value) and os.path.exists(value))


@functools.cache
def _usual_folders() -> set[str]:
    """Where any process of this Python looks for modules."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")]
    for file in [file for folder in folders for file in Path(folder).glob("*.pth")]:
        with contextlib.suppress(OSError, ValueError):
            folders += [str(file.parent / line) for line in file.read_text().splitlines() if line.strip()]
    return set(map(os.path.abspath, [*folders, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]))


def described(value: Any) -> str:
    """Its type and size, and nothing of what is in it."""
    if value is UNBOUND:
        return "not defined when the result was made"
    if isinstance(value, ModuleType):
        return f"the module {without_home(value.__name__)}"
    if inspect.isroutine(value) or isinstance(value, functools.partial):
        return "a function"
    noun = "class" if isinstance(value, type) else "text" if isinstance(value, str) else type(value).__name__
    with contextlib.suppress(Exception):
        if isinstance(shape := value.shape, tuple | list) and shape:
            kind = str(getattr(value, "dtype", "")).rpartition(".")[2]
            noun = f"{'array' if noun == 'ndarray' else noun} of {'x'.join(map(str, shape))} {kind}".rstrip()
    if type(value) in (list, tuple, dict, set):
        noun += f" of {units.counted(len(value), 'item')}"
    return f"{'an' if noun[0] in 'aeiouAEIOU' else 'a'} {noun}"
