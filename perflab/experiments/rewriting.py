"""Running perflab's passes on a model, in a worker: a user's pass or another optimiser may crash."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.engines.host import Host
from perflab.engines.protocol import Engine, InputSpec
from perflab.engines.worker import Worker, WorkerError
from perflab.graph.passes.catalogue import PassSpec
from perflab.graph.report import PipelineReport

Shapes = Mapping[str, tuple[int, ...]]


class Rewriter:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def inputs(self, engine: Engine, source: Path) -> list[InputSpec]:
        return self._worker.ask(_inputs, engine, source)

    def rewrite(self, source: Path, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes) -> PipelineReport:
        with tempfile.TemporaryDirectory(prefix="perflab-") as folder:
            # A worker that crashes or hangs can't say where, so it leaves a note before each pass.
            (note := Path(folder, "pass")).touch()
            try:
                return self._worker.ask(_rewrite, source, specs, target, shapes, note)
            except WorkerError as error:
                name = note.read_text("utf-8")
                raise PerflabError(f"{f'The pass {name!r}' if name else 'Rewriting'} failed: {error}") from None


@contextlib.contextmanager
def open_rewriter(worker: Worker) -> Iterator[Rewriter]:
    with worker:
        yield Rewriter(worker)


def _inputs(host: Host, engine: Engine, source: Path) -> list[InputSpec]:
    return engine.inputs(source)


def _rewrite(
    host: Host, source: Path, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes, note: Path
) -> PipelineReport:
    # The lossy passes and other optimisers import onnxruntime themselves.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from perflab.graph.pipeline import Pipeline
    from perflab.graph.transform import transform

    return transform(source, Pipeline(specs, shapes, lambda name: note.write_text(name, "utf-8")), target)
