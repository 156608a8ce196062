"""Running perflab's passes on a model, in a worker: a user's pass or another optimiser may crash."""

import contextlib
import importlib
import os
import tempfile
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.engines.pretrained import is_pretrained
from perflab.engines.protocol import Engine, InputSpec, Rewriting, Shapes
from perflab.graph.accounts import PipelineReport
from perflab.graph.passes.catalogue import PassSpec, catalogue
from perflab.graph.passes.digest import pass_digest, value_digest
from perflab.models.memo import Memo
from perflab.models.variants import Variant
from perflab.models.watching import Reads, files_read
from perflab.workers.pool import WorkerPool
from perflab.workers.ready import Preload
from perflab.workers.worker import Worker, WorkerError

PASSES = Preload((f"{__name__}:import_passes",), just_one=True)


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
        advice = " Add --engine onnxruntime." * is_pretrained(source)
        raise PerflabError(f"perflab's passes can't rewrite this kind of {engine.name} model.{advice}")
    if foreign := [name for name in names if name not in usable]:
        raise PerflabError(f"{foreign[0]!r} can't rewrite a {engine.name} model. These can: {', '.join(usable)}.")
    return way


@dataclass
class Rewriter:
    """`folder` must outlive the worker, which goes on writing there after an interrupt.

    `reads` has what else the last passes read.
    """

    worker: Worker
    engine: Engine
    source: Path
    folder: Path
    reads: Reads = field(default_factory=Reads)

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
                report, self.reads = self.worker.receive()
            except WorkerError as error:
                name = note.read_text("utf-8")
                raise PerflabError(f"{f'The pass {name!r}' if name else 'Rewriting'} failed: {error}") from None
            return cast(PipelineReport, report)

        return finish


class _Pending(NamedTuple):
    key: Hashable
    target: Path
    memo: Memo
    rewriter: Rewriter
    finish: Callable[[], PipelineReport]


class Rewrites:
    """Rewritten files, each made once for its source, its passes and their configuration.

    A failure is kept for the length of the command. `memo` gives a source's place in the cache.
    """

    def __init__(self, folder: Path, pool: WorkerPool, progress: Progress, memo: Callable[[Path], Memo]) -> None:
        self._folder, self._pool, self._progress, self._memo = folder, pool, progress, memo
        self._done: dict[Hashable, tuple[Path, PipelineReport] | PerflabError] = {}
        self._pending: _Pending | None = None

    def result(self, variant: Variant, source: Path) -> tuple[Path, PipelineReport]:
        if (key := _key(variant, source)) not in self._done:
            self._progress.show(0, f"running the passes of {variant.name}")
            self.begin(variant, source)
        if key not in self._done:
            self._collect()
        if isinstance(outcome := self._done[key], PerflabError):
            raise outcome
        return outcome

    def trial(self, variant: Variant, source: Path, specs: Sequence[PassSpec]) -> PipelineReport:
        if kept := (memo := self._memo_of("trial", variant, source, specs)).get():
            return cast(PipelineReport, kept.value)
        self._collect()
        report = (rewriter := self._rewriter(variant, source)).rewrite(specs, None, variant.settings.shapes)
        memo.put(report, None, rewriter.reads)
        return report

    def begin(self, variant: Variant, source: Path) -> None:
        if self._pending and self._pending.rewriter.worker.closed:
            self._pending = None
        if (key := _key(variant, source)) in self._done or (self._pending and self._pending.key == key):
            return
        name = f"model{rewriting_of(variant.engine, source, variant.passes).suffix}"
        if kept := (memo := self._memo_of("rewrite", variant, source, variant.specs)).get():
            self._done[key] = kept.folder / name, kept.value
            return
        self._collect()
        target, rewriter = Path(tempfile.mkdtemp(dir=self._folder), name), self._rewriter(variant, source)
        finish = rewriter.begin(variant.specs, target, variant.settings.shapes)
        self._pending = _Pending(key, target, memo, rewriter, finish)

    def _rewriter(self, variant: Variant, source: Path) -> Rewriter:
        """Importing the passes takes longer than most rewrites, so one worker does them all."""
        return Rewriter(self._pool.spare("perflab's passes", preload=PASSES), variant.engine, source, self._folder)

    def _collect(self) -> None:
        if self._pending:
            pending, self._pending = self._pending, None
            try:
                self._done[pending.key] = pending.target, (report := pending.finish())
            except PerflabError as error:
                self._done[pending.key] = error
            else:
                pending.memo.put(report, pending.target.parent, pending.rewriter.reads)

    def _memo_of(self, kind: str, variant: Variant, source: Path, specs: Sequence[PassSpec]) -> Memo:
        """Only an analysis is told the shapes. A model that was calibrated holds something of the user's inputs."""
        shapes = variant.settings.shapes if any(spec.stage == "analysis" for spec in specs) else None
        passes = [(spec.name, spec.config, _is_foreign(spec) and pass_digest(spec)) for spec in specs]
        way = rewriting_of(variant.engine, source, ())
        return self._memo(source).of(kind, way, passes, shapes, private=any(spec.config.calibration for spec in specs))


def _key(variant: Variant, source: Path) -> Hashable:
    return source, *((spec.name, value_digest(spec.config)) for spec in variant.specs)


def _is_foreign(spec: PassSpec) -> bool:
    """The code of perflab's own passes, and of the packages that they use, is in every key."""
    module = spec.code.partition(":")[0] if isinstance(spec.code, str) else spec.code.__module__
    return spec.owner == "user" or not module.startswith(("perflab.", "onnx_ir."))


def _rewrite(
    way: Rewriting, source: Path, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes, note: Path
) -> tuple[PipelineReport, Reads]:
    # Libraries put copies of the model there, which a killed worker would leave behind.
    tempfile.tempdir = str(note.parent)
    watch = files_read(source, note.parents[1]) if any(map(_is_foreign, specs)) else contextlib.nullcontext(Reads())
    with watch as reads:
        return way.run(source, specs, target, shapes, lambda name: note.write_text(name, "utf-8")), reads


def import_passes() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for name in ("transform", "planning", "passes.generic", "passes.fold_constants"):
        importlib.import_module(f"perflab.graph.{name}")
