"""The passes by name, in the order in which they run, and which of them a command asks for. None is imported."""

import functools
import importlib.util
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any, Literal, TypeVar, get_args, overload

from perflab.core import checks
from perflab.core.errors import PerflabError, suggest

# Where a pass runs. The exact ones repeat until none has work left. An analysis reads the final graph.
Stage = Literal["first", "exact", "middle", "lossy", "last", "analysis"]
_STAGES: tuple[Stage, ...] = get_args(Stage)
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class PassConfig:
    """What a pass is told beside the model. All of it is part of the key under which the rewritten model is cached.

    `calibration` has the user's own inputs, and never generated ones. `engine` names the one that is to run the model.
    """

    parameters: Mapping[str, Any] = field(default_factory=dict)
    calibration: Sequence[Mapping[str, Any]] = ()
    engine: str = ""


@dataclass(frozen=True)
class PassSpec:
    """`code` is a function of a model, or the `module:name` of such a function or of a pass class.

    A `standard` pass is exact, runs in `optimize` by default, and may run several times. A lossy one has the
    `tolerance` that it is held to by default. `needs` is a package without which the pass isn't offered. `runs` is its
    stage, if that isn't the usual one. Its code is given the `config` if that has parameters, or if it `uses` the
    engine or the calibration. What it doesn't use stays empty, so that one rewrite serves every engine and input.
    """

    name: str
    description: str
    code: str | Callable[..., Any]
    owner: str = "perflab"
    standard: bool = False
    tolerance: float | None = None
    needs: str | None = None
    runs: Stage | None = None
    config: PassConfig = field(default=PassConfig(), hash=False)
    uses: tuple[Literal["engine", "calibration"], ...] = ()

    @property
    def stage(self) -> Stage:
        return self.runs or ("exact" if self.standard else "middle" if self.tolerance is None else "lossy")

    def configured(self, engine: str, calibration: Sequence[Mapping[str, Any]]) -> "PassSpec":
        known: dict[str, Any] = {"engine": engine, "calibration": calibration}
        return replace(self, config=replace(self.config, **{name: known[name] for name in self.uses}))

    def load(self) -> tuple[Any, dict[str, PassConfig]]:
        """Its code, and the keywords to call that with."""
        code = pkgutil.resolve_name(self.code) if isinstance(self.code, str) else self.code
        return code, {"config": self.config} if self.uses or self.config.parameters else {}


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
    _standard("fuse_reshapes", "views:FuseReshapes", "A chain of views becomes its last one"),
    _standard("drop_noop_views", "views:DropNoopViews", "Removes views and transposes that do nothing"),
    _standard(
        "fuse_conv_bn", "generic:FuseConvBatchNorm", "Folds BatchNormalization into Conv's weights", "onnxscript"
    ),
    _standard("fuse_matmul_add", "generic:FuseMatMulAdd", "MatMul and Add on matrices become Gemm", "onnxscript"),
)
_OPTIMISERS = tuple(
    PassSpec(name, f"All of {name}, with its defaults", f"{__package__}.base:run_{name}", name, needs=name)
    for name in ("onnxslim", "onnxsim")
)
_MEMORY_PLAN = PassSpec(
    "inplace_views",
    "Plans which views may take over their input's buffer",
    "perflab.graph.planning:plan_views",
    standard=True,
    runs="analysis",
)
_own: dict[str, PassSpec] = {}


def catalogue() -> dict[str, PassSpec]:
    every = (*_STANDARD, *_own.values(), *_OPTIMISERS, *_registered(), _MEMORY_PLAN)
    specs = sorted(every, key=lambda spec: _STAGES.index(spec.stage))
    return {spec.name: spec for spec in specs if not spec.needs or importlib.util.find_spec(spec.needs)}


def explain_absence(name: str) -> None:
    """Raise if `name` would be a pass, were its package installed."""
    if any(spec.name == name for spec in _OPTIMISERS) and name not in catalogue():
        raise PerflabError(f"The pass {name!r} needs its package. Run: pip install {name}")


@functools.cache
def _registered() -> list[PassSpec]:
    """Each entry point in `perflab.passes` names a PassSpec."""
    return [point.load() for point in metadata.entry_points(group="perflab.passes")]


@overload
def graph_pass(function: F, *, name: str | None = None, runs: Stage = "middle") -> F: ...
@overload
def graph_pass(function: None = None, *, name: str | None = None, runs: Stage = "middle") -> Callable[[F], F]: ...
def graph_pass(function: F | None = None, *, name: str | None = None, runs: Stage = "middle") -> F | Callable[[F], F]:
    """Make a function a pass, to be named in `--on`. It has the function's name, and its docstring's first line.

    The function takes an `onnx_ir.Model`, or an `onnx.ModelProto` if its parameter is annotated so. It may change
    that model or return another, and may return its number of rewrites. It runs in a worker, on a copy. `runs` puts it
    "first", in the "middle" (after the exact passes, before the lossy ones) or "last". A parameter called `config`,
    with no default, is given the engine's name and the user's inputs.
    """
    if function is None:
        return lambda later: graph_pass(later, name=name, runs=runs)
    if not inspect.isfunction(function) or not (parameters := inspect.signature(function).parameters):
        raise PerflabError("graph_pass goes on a function that takes a model. To name the pass, write name=...")
    title = name or function.__name__
    if not re.fullmatch(r"\w[\w.-]*", title):
        raise PerflabError(f"{title!r} can't be a pass's name. Use letters, digits and underscores.")
    if runs not in ("first", "middle", "last"):
        raise PerflabError(f"A pass runs 'first', in the 'middle' or 'last', not {runs!r:.60}.")
    # A later function replaces an earlier one of its name, as when a cell is run again.
    if title in catalogue() and title not in _own:
        raise PerflabError(f"There is a pass {title!r} already. Give yours another name.")
    spec = PassSpec(title, (function.__doc__ or "").strip().partition("\n")[0], function, "user", runs=runs)
    others = [*parameters.values()][1:]
    needed = [each.name for each in others if each.default is each.empty and not str(each).startswith("*")]
    if needed not in ([], ["config"]):
        raise PerflabError(f"A pass is given a model, and `config` if it has such a parameter, but no {needed[-1]!r}.")
    _own[title] = replace(spec, uses=("engine", "calibration")) if needed else spec
    vars(function)["perflab_pass"] = title
    return function


def pass_names(given: object) -> tuple[str, ...]:
    """Names from a list, from text with commas in it, or from functions that were made passes."""
    items = [given] if isinstance(given, str) or callable(given) else [] if given is None else given
    if not isinstance(items, Iterable):
        raise PerflabError(f"Passes are named in a list, such as ['ConstantFolding'], not by {given!r}.")
    return tuple(dict.fromkeys(checks.names(getattr(item, "perflab_pass", item) for item in items)))


def split_by_owner(names: tuple[str, ...], engines: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """perflab's passes, in running order, and the rest, which are for the engine to accept or refuse."""
    ours = catalogue() if names else {}
    for name in set(names) - {*ours, *engines}:
        explain_absence(name)
        if (hint := suggest(name, [*ours, *engines], "?")) == suggest(name, ours, "??"):
            raise PerflabError(f"No pass {name!r}. {hint}")
    return tuple(name for name in ours if name in names), tuple(name for name in names if name not in ours)


def choose_pipeline(on: object, off: object, only: object, engines: list[str]) -> list[PassSpec]:
    """The standard passes, or `only` some; with those in `on` and without those in `off`."""
    specs = catalogue()
    added, removed, start = pass_names(on), pass_names(off), pass_names(only)
    for name in (*added, *removed, *start):
        explain_absence(name)
        if name in engines:
            raise PerflabError(f"{name!r} is the engine's pass, which runs when a model loads. Toggle it in `run`.")
        if name not in specs:
            raise PerflabError(f"No pass {name!r}. {suggest(name, specs)}")
    if both := sorted({*added, *start} & set(removed)):
        raise PerflabError(f"The pass {both[0]!r} is switched both on and off.")
    chosen = {*added, *(start if only is not None else (name for name, spec in specs.items() if spec.standard))}
    return [spec for name, spec in specs.items() if name in chosen - set(removed)]
