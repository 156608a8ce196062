"""Running perflab's passes on a model, in a worker: a user's pass or another optimiser may crash."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.engines.protocol import Engine, InputSpec, Rewriting, Shapes
from perflab.engines.server import WorkerServer
from perflab.graph.accounts import PipelineReport
from perflab.graph.passes.catalogue import PassSpec, catalogue
from perflab.workers.worker import Worker, WorkerError


def own_passes(engine: Engine, source: Path) -> dict[str, PassSpec]:
    """Those of perflab's passes that can run on this model."""
    way = engine.rewriting(source)
    return {name: spec for name, spec in catalogue().items() if way and (way.passes is None or name in way.passes)}


def rewriting_of(engine: Engine, source: Path, names: Iterable[str]) -> Rewriting:
    way, usable = engine.rewriting(source), own_passes(engine, source)
    if way is None:
        raise PerflabError(f"perflab's passes can't rewrite this kind of {engine.name} model.")
    if foreign := [name for name in names if name not in usable]:
        raise PerflabError(f"{foreign[0]!r} can't rewrite a {engine.name} model. These can: {', '.join(usable)}.")
    return way


@dataclass(frozen=True)
class Rewriter:
    """`folder` must outlive the worker, which goes on writing there after an interrupt."""

    worker: Worker
    engine: Engine
    source: Path
    folder: Path

    def inputs(self) -> list[InputSpec]:
        return self.worker.ask(_inputs, self.engine, self.source)

    def rewrite(self, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes) -> PipelineReport:
        return self.begin(specs, target, shapes)()

    def begin(self, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes) -> Callable[[], PipelineReport]:
        """Set the worker going, and return the function that waits for it."""
        way = rewriting_of(self.engine, self.source, [spec.name for spec in specs])
        # A worker that crashes or hangs can't say where, so it leaves a note before each pass.
        (note := Path(tempfile.mkdtemp(dir=self.folder), "pass")).touch()
        self.worker.send(_rewrite, way, self.source, specs, target, shapes, note)

        def finish() -> PipelineReport:
            try:
                report: PipelineReport = self.worker.receive()
            except WorkerError as error:
                name = note.read_text("utf-8")
                raise PerflabError(f"{f'The pass {name!r}' if name else 'Rewriting'} failed: {error}") from None
            return report

        return finish


def _inputs(host: WorkerServer, engine: Engine, source: Path) -> list[InputSpec]:
    return engine.inputs(source)


def _rewrite(
    host: WorkerServer,
    way: Rewriting,
    source: Path,
    specs: Sequence[PassSpec],
    target: Path | None,
    shapes: Shapes,
    note: Path,
) -> PipelineReport:
    # Libraries put copies of the model there, which a killed worker would leave behind.
    tempfile.tempdir = str(note.parent)
    return way.run(source, specs, target, shapes, lambda name: note.write_text(name, "utf-8"))
