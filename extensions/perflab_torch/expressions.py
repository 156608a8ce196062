"""The Python that an exported program may hold: arithmetic on sizes, told from all else by its syntax tree."""

import ast
import re
from collections.abc import Callable

_SYMBOL = re.compile(r"[a-z]{1,3}\d+")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*(e[-+]?\d+)?|inf|nan)")
_SHAPE_CONSTANT = re.compile(r"true|false|oo|zoo|nan|int_oo")
_SHAPE_FUNCTION = re.compile(
    r"Integer|Rational|Add|Mul|Pow|Mod|Max|Min|Abs|floor|ceiling|sqrt|Piecewise|ExprCondPair|ITE|And|Or|Not|Xor"
    r"|Eq|Ne|[LG][te]|Equality|Unequality|(Strict)?(Less|Greater)Than"
    r"|(Floor|Ceil|Clean|FloatTrue|IntTrue)Div|PythonMod|ModularIndexing|Where|[LR]Shift|PowByNatural|FloatPow"
    r"|(Ceil|Floor|Trunc|Round)ToInt|(Trunc)?ToFloat|RoundDecimal|Identity|IsNonOverlappingAndDenseIndicator"
    r"|OpaqueUnaryFn_(sqrt|exp|log2?|a?(sin|cos|tan)h?)|BitwiseFn_bitwise_(and|or|xor)"
)
_GUARD_CONSTANT = re.compile(r"inf|math\.(inf|nan)")
_GUARD_FUNCTION = re.compile(
    r"abs|max|min|round|int|float|IsNonOverlappingAndDenseIndicator|cast_symbool_to_symint_guardless"
    r"|math\.(floor|ceil|trunc|sqrt|pow|exp|log2?|a?(sin|cos|tan)h?|isnan|isinf|isfinite)"
    r"|torch\.(sym_(int|float|max|min|not|ite)|_sym_(sqrt|log2))"
)
_MEASURES = ("size", "stride", "storage_offset", "dim")
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Tuple, ast.List)
_OPERATORS = (ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.Load)


def is_shape(text: str) -> bool:
    """Whether it is a size as SymPy prints one, such as `Mul(Integer(2), Symbol('s0', integer=True))`."""
    return _parses_to(text, _shape_term)


def is_guard(text: str) -> bool:
    """Whether it is a condition on the inputs' sizes, such as `L['x'].size()[0] % 2 == 0`."""
    return _parses_to(text, _guard_term)


def is_inert(text: str) -> bool:
    """Whether it stays text where torch pastes it between quotes."""
    return text.isprintable() and not re.search(r"""['"\\]""", text)


def is_key(text: str) -> bool:
    """As `is_inert`, for a key among the inputs, which torch also looks for in the guards' text."""
    return is_inert(text) and not re.search(r"[][]", text)


def _parses_to(text: str, is_term: Callable[[ast.AST], bool]) -> bool:
    # torch pastes the text into a line of code, so it must not end that line or a string around it.
    if not text.isprintable() or re.search(r"""["\\#]|'''""", text):
        return False
    try:
        return _is_arithmetic(ast.parse(text, mode="eval").body, is_term)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _is_arithmetic(node: ast.AST, is_term: Callable[[ast.AST], bool]) -> bool:
    if isinstance(node, _ARITHMETIC):
        return all(isinstance(each, _OPERATORS) or _is_arithmetic(each, is_term) for each in ast.iter_child_nodes(node))
    return _is_number(node) or is_term(node)


def _shape_term(node: ast.AST) -> bool:
    """SymPy evaluates a string that it is given as an argument, so only a symbol's name and a float may be one."""
    match node:
        case ast.Name(name):
            return bool(_SYMBOL.fullmatch(name) or _SHAPE_CONSTANT.fullmatch(name))
        case ast.Call(ast.Name("Symbol" | "Float" as kind), [ast.Constant(str(text))], keywords):
            known = (_SYMBOL if kind == "Symbol" else _NUMBER).fullmatch(text)
            return bool(known) and all(each.arg and _is_number(each.value) for each in keywords)
        case ast.Call(ast.Name(name), arguments, []) if _SHAPE_FUNCTION.fullmatch(name):
            return all(_is_arithmetic(each, _shape_term) for each in arguments)
    return False


def _guard_term(node: ast.AST) -> bool:
    match node:
        case ast.Call(function, arguments, []) if _GUARD_FUNCTION.fullmatch(ast.unparse(function)):
            return all(_is_arithmetic(each, _guard_term) for each in arguments)
    return _is_of_input(node) or bool(_GUARD_CONSTANT.fullmatch(ast.unparse(node)))


def _is_of_input(node: ast.AST) -> bool:
    """An input, a part of one, or a tensor's measure."""
    match node:
        case ast.Subscript(owner, ast.Constant(key)) if type(key) is int or (type(key) is str and is_key(key)):
            return (isinstance(owner, ast.Name) and owner.id == "L") or _is_of_input(owner)
        case ast.Call(ast.Attribute(owner, name), arguments, []) if name in _MEASURES:
            return _is_of_input(owner) and all(map(_is_number, arguments))
        case ast.Attribute(owner, name) if name == "_base" or not name.startswith("_"):
            return _is_of_input(owner)
    return False


def _is_number(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in (int, float, bool)
