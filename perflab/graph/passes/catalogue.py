"""The passes by name, in the order in which they run. Listing them imports none."""

import functools
import importlib.util
import inspect
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from typing import Any, TypeVar, overload

from perflab.core.errors import PerflabError

PLAN = "inplace_views"
F = TypeVar("F", bound=Callable[[Any], Any])


@dataclass(frozen=True)
class PassSpec:
    """`code` is a function of a model, or the `module:name` of such a function or of a pass class.

    A `standard` pass is exact, runs in `optimize` by default, and may run several times. A lossy one has the
    `tolerance` that it is held to by default. `needs` is a package without which the pass isn't offered.
    """

    name: str
    description: str
    code: str | Callable[[Any], Any]
    owner: str = "perflab"
    standard: bool = False
    tolerance: float | None = None
    needs: str | None = None

    def load(self) -> Any:
        return pkgutil.resolve_name(self.code) if isinstance(self.code, str) else self.code


def _standard(name: str, code: str, description: str, owner: str = "perflab") -> PassSpec:
    return PassSpec(name, description, code if code.startswith("onnx") else f"{__package__}.{code}", owner, True)


_STANDARD = (
    _standard(
        "fold_constants",
        "fold_constants:FoldConstants",
        "Computes constant parts ahead, up to a size cap",
        "onnxscript",
    ),
    _standard("fold_shapes", "fold_shapes:FoldShapes", "Shape arithmetic becomes constants that hold at every size"),
    _standard("dead_code", "onnx_ir.passes.common:RemoveUnusedNodesPass", "Removes what no output needs", "onnx-ir"),
    _standard("duplicate_weights", "generic:ShareWeights", "Keeps one copy of equal weights", "onnx-ir"),
    _standard("common_subexpressions", "generic:MergeCommonSubexpressions", "Computes repeats once", "onnx-ir"),
    _standard("map_ops", "map_ops:MapOps", "Flatten, Squeeze and Unsqueeze become Reshape, and the like, where exact"),
    _standard("fuse_reshapes", "fuse_reshapes:FuseReshapes", "A chain of views becomes its last one"),
    _standard("drop_noop_views", "drop_noop_views:DropNoopViews", "Removes views and transposes that do nothing"),
    _standard(
        "fuse_conv_bn", "generic:FuseConvBatchNorm", "Folds BatchNormalization into Conv's weights", "onnxscript"
    ),
    _standard("fuse_matmul_add", "generic:FuseMatMulAdd", "MatMul and Add on matrices become Gemm", "onnxscript"),
)
_OPTIMISERS = tuple(
    PassSpec(name, f"All of {name}, with its defaults", f"{__package__}.functions:run_{name}", name, needs=name)
    for name in ("onnxslim", "onnxsim")
)
_PLAN = _standard(PLAN, "inplace_views:InplaceViews", "Plans which views may take over their input's buffer")
_own: dict[str, PassSpec] = {}


def catalogue() -> dict[str, PassSpec]:
    """Lossy passes come after all others but the plan, which must see the final graph."""
    added = sorted([*_own.values(), *_OPTIMISERS, *_registered()], key=lambda spec: spec.tolerance is not None)
    specs = (*_STANDARD, *added, _PLAN)
    return {spec.name: spec for spec in specs if not spec.needs or importlib.util.find_spec(spec.needs)}


def explain_absence(name: str) -> None:
    """Raise if `name` would be a pass, were its package installed."""
    if any(spec.name == name for spec in _OPTIMISERS) and name not in catalogue():
        raise PerflabError(f"The pass {name!r} needs its package. Run: pip install {name}")


def register(function: Callable[[Any], Any], name: str) -> None:
    """A later function replaces an earlier one of its name, as when a cell is run again."""
    if name in catalogue() and name not in _own:
        raise PerflabError(f"There is a pass {name!r} already. Give yours another name.")
    description = (function.__doc__ or "").strip().partition("\n")[0]
    _own[name] = PassSpec(name, description, function, owner="user")


@functools.cache
def _registered() -> list[PassSpec]:
    """Each entry point in `perflab.passes` names a PassSpec."""
    return [point.load() for point in metadata.entry_points(group="perflab.passes")]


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
