"""The statement that made a variable, from the notebook's cells or the running script."""

import ast
import linecache
import os
import re
import sys
from collections.abc import Iterator
from numbers import Number
from types import ModuleType

from perflab.commands.syntax.definition import Variables
from perflab.commands.syntax.statements import parsed
from perflab.core.notebook import current_shell

_BUILT_IN = "range list tuple set dict sorted reversed zip enumerate str int float bytes bytearray len sum min max abs"
_LIBRARIES = ("numpy", "torch", "paddle", "random", "math")
_FUNCTIONS = (
    "arange linspace ones zeros eye identity ones_like zeros_like rand randn randint random normal uniform "
    "standard_normal integers permutation randperm randrange default_rng sqrt"
)
# All the numbers that these take are sizes, bounds or seeds.
_OF_SIZES = "range arange ones zeros eye identity rand randn randint random standard_normal integers permutation "
_OF_SIZES += "randperm randrange default_rng reshape bytes bytearray"
_PLAIN: tuple[object, ...] = (0, 1)
_METHODS = "astype reshape tolist copy float long"
_A_TYPE = re.compile(r"(u?int|b?float|bool)\d*")
_NAMING = re.compile(r"\b(span|graph_pass)$")
_LONGEST_SHAPE = 5
_A_COMMAND = re.compile(r"_magic\('perflab'|\bperflab\.\w+\(|PerflabMagics")
_A_CHANGE = (
    r"\b{0}(\.(sort|append|extend|insert|pop|remove|reverse|clear|update|add|fill|resize|\w+_)\(|(\[.*\])? *[-+*/|&@]="
    r"|\[.*\] *=(?!=))|(del |shuffle\(|out=){0}\b"
)


def statements_with(name: str) -> Iterator[tuple[ast.stmt, str]]:
    """The top-level statements in which the word occurs, oldest first, each with the source of its cell."""
    word = re.compile(rf"\b{re.escape(name)}\b")
    if (script := getattr(sys.modules["__main__"], "__file__", None)) or not (shell := current_shell()):
        sources = ["".join(linecache.getlines(script or ""))]
    else:
        sources = list(shell.history_manager.input_hist_parsed)
    for source in filter(word.search, sources):
        for statement in parsed(source).body:
            if word.search(ast.unparse(statement).replace("\\n", "\n")):
                yield statement, source


def import_of(name: str, value: object) -> str | None:
    """The user's own `from ... import` that gave the name this value."""
    for statement, _ in statements_with(name):
        if isinstance(statement, ast.ImportFrom) and not statement.level:
            module = sys.modules.get(statement.module or "")
            for each in statement.names:
                if name == (each.asname or each.name) and getattr(module, each.name, None) is value:
                    return ast.unparse(ast.ImportFrom(statement.module, [each], 0))
    return None


def is_typed_number(name: str) -> bool:
    """As against one that was computed, which may tell something of the user's data."""
    last = [each for each, _ in statements_with(name) if _binds(each, name)][-1:]
    parts = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Tuple, ast.Load)
    return any(
        isinstance(each, ast.Assign) and all(isinstance(part, parts) for part in ast.walk(each.value)) for each in last
    )


def formula_of(name: str, variables: Variables, is_number: bool = False) -> str | None:
    """The assignment that generates the variable from sizes alone, as in `x = np.ones((1, 8))`.

    It must be the only one that the name has had, and nothing since may look as if it changed the value.
    """
    statements = [each for each, _ in statements_with(name)]
    bindings = [each for each in statements if _binds(each, name)]
    if len(set(map(ast.unparse, bindings))) != 1 or not isinstance(made := bindings[-1], ast.Assign):
        return None
    if list(map(ast.unparse, made.targets)) != [name] or not _generates(made.value, variables):
        return None
    if not is_number and _has_values(made.value, variables):
        return None
    change = re.compile(_A_CHANGE.format(re.escape(name)))
    for each in [] if is_number else statements:
        text = ast.unparse(each).replace("\\n", "\n")
        is_deferred = isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) or _A_COMMAND.search(text)
        only_reads = isinstance(each, ast.Expr | ast.Assign) and _only_reads(each, variables)
        if change.search(text) or not (is_deferred or only_reads):
            return None
    return ast.unparse(made)


def holds_data(source: str) -> bool:
    """Whether the code has words or a row of numbers written out in it, which may be private.

    Docstrings, keys, the names of spans, passes, types and execution providers, and paths that exist are not counted.
    """
    nodes = list(ast.walk(parsed(source)))
    harmless: set[ast.AST | None] = {key for each in nodes if isinstance(each, ast.Dict) for key in each.keys}
    harmless |= {each.slice for each in nodes if isinstance(each, ast.Subscript)}
    harmless |= {each.value for each in nodes if isinstance(each, ast.Expr)}
    naming = (each for each in nodes if isinstance(each, ast.Call) and _NAMING.search(ast.unparse(each.func)))
    harmless |= {part for each in naming for part in ast.walk(each)}
    rows = (each.elts for each in nodes if isinstance(each, ast.List | ast.Tuple | ast.Set))
    texts = (each.value for each in nodes if isinstance(each, ast.Constant) and each not in harmless)
    return any(sum(isinstance(item, ast.Constant) for item in row) > _LONGEST_SHAPE for row in rows) or any(
        re.search(r"[^\W_]{4}", text) and not text.endswith("ExecutionProvider") and not os.path.exists(text)
        for text in map(str, filter(_is_text, texts))
    )


def _binds(statement: ast.stmt, name: str) -> bool:
    """A function's own variables, and those of a comprehension, are other variables."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return statement.name == name or any(name in _declared(each) for each in ast.walk(statement))
    nodes = list(ast.walk(statement))
    inner = {each for node in nodes if isinstance(node, ast.comprehension) for each in ast.walk(node.target)}
    stored = (each for each in nodes if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load))
    return any(each.id == name and each not in inner for each in stored)


def _declared(node: ast.AST) -> list[str]:
    return node.names if isinstance(node, ast.Global) else []


def _generates(value: ast.expr, variables: Variables) -> bool:
    """A list or a text that is written out is data. Only a shape, a key or a type's name is not."""
    nodes = list(ast.walk(value))
    keys = {key for each in nodes if isinstance(each, ast.Dict) for key in each.keys}
    calls = [each for each in nodes if isinstance(each, ast.Call) and isinstance(each.func, ast.Attribute)]
    shapes = {each for call in calls for each in (*call.args, *(keyword.value for keyword in call.keywords))}
    for each in nodes:
        if isinstance(each, ast.List | ast.Tuple | ast.Set) and each not in shapes:
            if sum(isinstance(item, ast.Constant | ast.UnaryOp) for item in each.elts) > 1:
                return False
        elif (isinstance(each, ast.Dict) and any(isinstance(item, ast.Constant) for item in each.values)) or (
            isinstance(each, ast.Constant) and each not in keys and _is_text(each.value)
        ):
            return False
    return not isinstance(value, ast.Name) and _calls_only_known(value, variables)


def _has_values(value: ast.expr, variables: Variables) -> bool:
    """Whether any number in it but 0 and 1 is more than a size, as in `[[0.37] * 64]` or `np.ones(8) * pin`."""
    sizes: set[ast.AST] = set()
    for each in ast.walk(value):
        if isinstance(each, ast.Call) and ast.unparse(each.func).rpartition(".")[2] in _OF_SIZES.split():
            sizes |= {part for given in (*each.args, *each.keywords) for part in ast.walk(given)}
        elif isinstance(each, ast.BinOp) and isinstance(each.op, ast.Mult) and isinstance(each.left, ast.List):
            sizes |= set(ast.walk(each.right))
    numbers = (
        (each, each.value if isinstance(each, ast.Constant) else variables.get(each.id))
        for each in ast.walk(value)
        if isinstance(each, ast.Constant | ast.Name)
    )
    return any(
        isinstance(number, Number) and number not in _PLAIN and not (each in sizes and isinstance(number, int))
        for each, number in numbers
    )


def _is_text(value: object) -> bool:
    return isinstance(value, str | bytes) and not _A_TYPE.fullmatch(str(value))


def _only_reads(statement: ast.Expr | ast.Assign, variables: Variables) -> bool:
    is_alias = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name)
    return not is_alias and _calls_only_known(statement, variables, "print")


def _calls_only_known(tree: ast.AST, variables: Variables, *more: str) -> bool:
    def is_known(function: ast.expr) -> bool:
        if isinstance(function, ast.Name):
            return function.id in (*_BUILT_IN.split(), *more) and function.id not in variables
        if not isinstance(function, ast.Attribute):
            return False
        root = variables.get(ast.unparse(function).partition(".")[0])
        is_of_a_library = isinstance(root, ModuleType) and root.__name__.partition(".")[0] in _LIBRARIES
        return function.attr in _METHODS.split() or (is_of_a_library and function.attr in _FUNCTIONS.split())

    return all(is_known(each.func) for each in ast.walk(tree) if isinstance(each, ast.Call))
