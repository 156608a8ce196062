"""Taking a model through the steps of a conversion."""

import contextlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perflab.conversion.probe import Probe
from perflab.conversion.protocol import Arrays, ExportOptions, Guard, Job
from perflab.conversion.routes import Leg
from perflab.core.errors import PerflabError, in_brief, summarise
from perflab.engines.example import Example
from perflab.profiling.launch import launch
from perflab.workers.serving import resident
from perflab.workers.worker import Worker


@dataclass
class Chain:
    """`model` is a file, or an object with its `example`. Files between steps go in `folder`.

    Afterwards `logs` has what workers printed, `guards` the conditions under which the model was traced, and
    `function` the converted model if it is no file.
    """

    model: Any
    steps: Sequence[Leg]
    example: Example | None
    options: ExportOptions
    folder: Path
    spawn: Callable[[], Worker]
    logs: list[str] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    function: Callable[[Arrays], Arrays] | None = None

    def borrow(self) -> contextlib.AbstractContextManager[None]:
        """`evaluate` and `run` are called inside this."""
        return self.steps[0].converter.borrow(self.model) if self.example else contextlib.nullcontext()

    def evaluate(self, arrays: Arrays) -> Arrays:
        """The outputs of a model in memory, as it is."""
        assert self.example is not None
        try:
            return self.steps[0].converter.evaluate(self.model, self.example, arrays)
        except Exception as error:
            raise PerflabError(f"The model doesn't run on these inputs: {in_brief(summarise(error))}") from error

    def name_outputs(self, own: Sequence[str]) -> Sequence[str]:
        """In a graph, no output may have an input's name."""
        inputs = self.example.arrays if self.example else {}
        if taken := [name for name in self.options.output_names if name in inputs]:
            raise PerflabError(f"{taken[0]!r} names an input already. Give the output another name.")
        return checked_names(
            self.options.output_names, [f"{each}_out" if each in inputs else each for each in own], "output"
        )

    def run(self, target: Path, outputs: Sequence[str], probe: Probe) -> None:
        model, example = self.model, self.example
        for step in self.steps:
            last = step is self.steps[-1]
            file = target if last else Path(tempfile.mkdtemp(dir=self.folder), f"model{step.route.suffix}")
            with contextlib.ExitStack() as stack:
                job = Job(model, file, self.options, example, outputs, probe, self._apart(stack, probe), self.guards)
                self.function = launch(step.route.run, job)
            model, example = file, None

    def _apart(self, stack: contextlib.ExitStack, probe: Probe) -> Callable[..., Any]:
        workers: list[Worker] = []

        def call(function: Callable[..., Any], *arguments: object) -> Any:
            probe.stages_apart.add(probe.log.current)
            if not workers:
                workers.append(stack.enter_context(self.spawn()))
                stack.callback(lambda: self.logs.append(workers[0].log()))
            return workers[0].call(_with_state, function, *arguments)

        return call


def checked_names(given: Sequence[str], own: Sequence[str], role: str) -> Sequence[str]:
    if given and (len(given) != len(own) or len(set(given)) < len(given)):
        raise PerflabError(f"--{role}-names needs {len(own)} different names, one for each of: {', '.join(own)}.")
    return given or own


def failure(error: BaseException, stage: str) -> PerflabError:
    """The first cause is what the user can act on. Frameworks wrap it in pages of general advice."""
    seen = [error]
    while not isinstance(error, PerflabError) and error.__cause__ and error.__cause__ not in seen:
        seen.append(error := error.__cause__)
    # The check's message is perflab's own, and ends with a line to run.
    cause = summarise(error) if stage == "check" and isinstance(error, PerflabError) else in_brief(summarise(error))
    return PerflabError(f"The conversion failed in the stage {stage!r}: {cause}")


def _with_state(function: Callable[..., Any], *arguments: object) -> Any:
    return function(resident(dict), *arguments)
