"""What perflab needs from a converter. Extensions are written against this module."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.conversion.probe import Probe

if TYPE_CHECKING:
    from perflab.engines.example import Example

Arrays = Mapping[str, Any]


@dataclass(frozen=True)
class ExportOptions:
    """What the user asked of the converted model. `dynamic` has the free axes of each input, with their names."""

    dynamic: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    opset: int | None = None
    input_names: Sequence[str] = ()
    output_names: Sequence[str] = ()
    sot: bool = False


@dataclass(frozen=True)
class Guard:
    """A condition on sizes under which a model was traced, in Python's syntax, such as "s0 % 2 == 0".

    `axes` gives the input and the axis that each name in it stands for.
    """

    condition: str
    axes: Mapping[str, tuple[str, int]]


@dataclass(frozen=True)
class Job:
    """One step of a conversion. The main file goes to `target`, and any others beside it.

    For a model in memory, `example` has the inputs under their final names, and `outputs` the outputs' names.
    `apart(function, *arguments)` calls `function(state, *arguments)` in a worker process, with a dict that lasts
    for the step. It is for code that may crash, and for what needs no object of the user's.
    A route that traces the model adds its `guards`, and the outputs are then checked on both sides of each.
    """

    model: Any
    target: Path
    wishes: ExportOptions
    example: Example | None
    outputs: Sequence[str]
    probe: Probe
    apart: Callable[..., Any]
    guards: list[Guard] = field(default_factory=list)

    def stage(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Count the block's time towards this stage. An error in it is put down to the stage."""
        return self.probe.log.stage(name)


@dataclass(frozen=True)
class Route:
    """From one format to another. `takes` names the fields of `ExportOptions` that it honours.

    A route with no `suffix` writes no file, and `run` returns a function from arrays by name to outputs by name.
    """

    source: str
    target: str
    run: Callable[[Job], Callable[[Arrays], Arrays] | None]
    suffix: str | None
    takes: tuple[str, ...] = ()


class Converter:
    """Registered in the `perflab.converters` entry point group, as a class whose module is cheap to import.

    `advice` says, by stage, what to try when that stage takes most of the time.
    """

    routes: Sequence[Route] = ()
    advice: Mapping[str, str] = {}

    def watch(self, probe: Probe) -> contextlib.AbstractContextManager[None]:
        """Set hooks, without importing the framework. It is entered for every conversion, the user's own too."""
        return contextlib.nullcontext()

    def borrow(self, model: Any) -> contextlib.AbstractContextManager[None]:
        """Put a model in memory into evaluation mode, and afterwards put back all that converting it changed."""
        return contextlib.nullcontext()

    def evaluate(self, model: Any, example: Example, arrays: Arrays) -> Arrays:
        """The outputs of a model in memory by name, in the order that its converted forms give them."""
        raise NotImplementedError

    def precision(self, model: Any) -> str:
        """The coarsest that a model in memory computes in: float32, float16, bfloat16 or int8."""
        return "float32"

    def perturbed(self, model: Any, perturb: Callable[[Any], Any]) -> Any:
        """For `evaluate`: the model with `perturb(array)` in the place of each weight. The original is unchanged."""
        return model

    def cache_folders(self) -> dict[str, Path]:
        """Where the framework writes generated code, by a short description, for `doctor` to time."""
        return {}
