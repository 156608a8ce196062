"""Running perflab's passes on a model, in a worker: a user's pass or another optimiser may crash."""

import tempfile
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.engines.protocol import Engine, InputSpec, Rewriting, Shapes
from perflab.graph.accounts import PipelineReport
from perflab.graph.passes.catalogue import PassSpec, catalogue
from perflab.graph.passes.digest import value_digest
from perflab.models.variants import Variant
from perflab.workers.pool import WorkerPool
from perflab.workers.worker import Worker, WorkerError


def own_passes(engine: Engine, source: Path) -> dict[str, PassSpec]:
    """Those of perflab's passes that can run on this model."""
    way = engine.rewriting(source)
    return {name: spec for name, spec in catalogue().items() if way and (way.passes is None or name in way.passes)}


def changing_passes(engine: Engine, source: Path) -> dict[str, PassSpec]:
    """Those that would change it. An analysis does only where the engine carries its plan out."""
    way, usable = engine.rewriting(source), own_passes(engine, source)
    return {name: spec for name, spec in usable.items() if way and (way.in_place or spec.stage != "analysis")}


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
        return self.worker.call(self.engine.inputs, self.source)

    def rewrite(self, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes) -> PipelineReport:
        return self.begin(specs, target, shapes)()

    def begin(self, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes) -> Callable[[], PipelineReport]:
        """Set the worker going, and return the function that waits for it."""
        way = rewriting_of(self.engine, self.source, [spec.name for spec in specs])
        # A worker that crashes or hangs can't say where, so it leaves a note before each pass.
        (note := Path(tempfile.mkdtemp(dir=self.folder), "pass")).touch()
        self.worker.begin(_rewrite, way, self.source, specs, target, shapes, note)

        def finish() -> PipelineReport:
            try:
                report: PipelineReport = self.worker.receive()
            except WorkerError as error:
                name = note.read_text("utf-8")
                raise PerflabError(f"{f'The pass {name!r}' if name else 'Rewriting'} failed: {error}") from None
            return report

        return finish


class Rewrites:
    """Rewritten files, each made once for its source, its passes and their configuration. A failure is kept too."""

    def __init__(self, folder: Path, pool: WorkerPool, progress: Progress) -> None:
        self._folder, self._pool, self._progress = folder, pool, progress
        self._done: dict[Hashable, tuple[Path, PipelineReport] | PerflabError] = {}
        self._pending: tuple[Hashable, Path, Worker, Callable[[], PipelineReport]] | None = None

    def result(self, variant: Variant, source: Path) -> tuple[Path, PipelineReport]:
        if (key := _key(variant, source)) not in self._done:
            self._progress.show(0, f"running the passes of {variant.name}")
            self.begin(variant, source)
            self._collect()
        if isinstance(outcome := self._done[key], PerflabError):
            raise outcome
        return outcome

    def begin(self, variant: Variant, source: Path) -> None:
        if self._pending and self._pending[2].closed:
            self._pending = None
        if (key := _key(variant, source)) in self._done or (self._pending and self._pending[0] == key):
            return
        self._collect()
        suffix = rewriting_of(variant.engine, source, variant.passes).suffix
        target = Path(tempfile.mkdtemp(dir=self._folder), f"model{suffix}")
        # Importing the passes takes longer than most rewrites, so one worker does them all.
        rewriter = Rewriter(self._pool.spare("perflab's passes"), variant.engine, source, self._folder)
        self._pending = key, target, rewriter.worker, rewriter.begin(variant.specs, target, variant.settings.shapes)

    def _collect(self) -> None:
        if self._pending:
            (key, target, _, finish), self._pending = self._pending, None
            try:
                self._done[key] = target, finish()
            except PerflabError as error:
                self._done[key] = error


def _key(variant: Variant, source: Path) -> Hashable:
    return source, *((spec.name, value_digest(spec.config)) for spec in variant.specs)


def _rewrite(
    way: Rewriting, source: Path, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes, note: Path
) -> PipelineReport:
    # Libraries put copies of the model there, which a killed worker would leave behind.
    tempfile.tempdir = str(note.parent)
    return way.run(source, specs, target, shapes, lambda name: note.write_text(name, "utf-8"))
