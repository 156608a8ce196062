import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar, overload

from perflab.core.errors import PerflabError
from perflab.graph.passes.catalogue import register

F = TypeVar("F", bound=Callable[[Any], Any])


@overload
def graph_pass(function: F, *, name: str | None = None) -> F: ...
@overload
def graph_pass(function: None = None, *, name: str | None = None) -> Callable[[F], F]: ...
def graph_pass(function: F | None = None, *, name: str | None = None) -> F | Callable[[F], F]:
    """Make a function a pass, to be named in `--on`. It has the function's name, and its docstring's first line.

    The function takes an `onnx_ir.Model`, or an `onnx.ModelProto` if its parameter is annotated so. It may change
    that model or return another, and may return its number of rewrites. It runs in a worker, on a copy.
    """
    if function is None:
        return lambda later: graph_pass(later, name=name)
    if not inspect.isfunction(function) or not inspect.signature(function).parameters:
        raise PerflabError("graph_pass goes on a function that takes a model. To name the pass, write name=...")
    title = name or function.__name__
    if not re.fullmatch(r"\w[\w.-]*", title):
        raise PerflabError(f"{title!r} can't be a pass's name. Use letters, digits and underscores.")
    register(function, title)
    vars(function)["perflab_pass"] = title
    return function
