"""The untimed work around a race: staging models, and asking an engine about them in a spare worker."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.engines.host import Host
from perflab.engines.protocol import Engine, ExecutedGraph, Settings
from perflab.engines.worker import Worker
from perflab.experiments.rewriting import Rewriter, rewriting_of
from perflab.experiments.staging import Staging
from perflab.experiments.variants import Variant
from perflab.graph.passes.catalogue import PLAN, catalogue
from perflab.graph.report import PipelineReport

P = ParamSpec("P")
T = TypeVar("T")


class Workshop:
    def __init__(self, folder: Path, timeout: float, progress: Progress) -> None:
        self.folder = folder
        self.timeout = timeout
        self.progress = progress
        self.versions: dict[str, str] = {}
        self.staging = Staging(folder, progress, self.hire)
        self._workers: dict[str, Worker] = {}
        self._rewritten: dict[tuple[Path, tuple[str, ...]], tuple[Path, PipelineReport]] = {}
        self._graphs: dict[str, ExecutedGraph] = {}

    def file(self, variant: Variant) -> Path:
        """What the engine is to load: the variant's model, after those of perflab's passes that it has on."""
        source = self.source(variant)
        if not variant.passes:
            return source
        in_place = rewriting_of(variant.engine, source, variant.passes).in_place
        return self.rewritten(variant)[0] if in_place or variant.passes != (PLAN,) else source

    def rewritten(self, variant: Variant) -> tuple[Path, PipelineReport]:
        source, names = key = self.source(variant), variant.passes
        if key not in self._rewritten:
            self.progress.show(0, f"running the passes of {variant.name}")
            suffix = rewriting_of(variant.engine, source, names).suffix
            target, specs = Path(tempfile.mkdtemp(dir=self.folder), f"model{suffix}"), catalogue()
            with self.hire() as worker:
                rewriter = Rewriter(worker, variant.engine, source)
                report = rewriter.rewrite([specs[name] for name in names], target, variant.settings.shapes)
            self._rewritten[key] = target, report
        return self._rewritten[key]

    def source(self, variant: Variant) -> Path:
        """The variant's model as a file that its engine can load. Variants of one model get the same one."""
        return self.staging.file(variant.engine, variant.model)

    def check(self, variant: Variant) -> None:
        """Refuse what would be ignored of the variant's settings."""
        source = self.source(variant)
        if variant.passes:
            rewriting_of(variant.engine, source, variant.passes)
        self.ask(variant.engine, Host.check, variant.settings, source)

    def ask(self, engine: Engine, method: Callable[Concatenate[Host, P], T], *args: P.args, **unused: P.kwargs) -> T:
        """Ask the engine's spare worker, which is replaced if an earlier question killed it."""
        worker = self._workers.get(engine.name)
        if worker is None or not worker.alive:
            if worker:
                worker.close()
            worker = self._workers[engine.name] = self.hire()
            try:
                self.versions[engine.name] = worker.ask(Host.start, engine)
            except PerflabError:
                worker.close()
                raise
        return worker.ask(method, *args, **unused)

    def hire(self) -> Worker:
        """A fresh worker, for the caller to close."""
        return Worker(self.timeout, self.progress.tick)

    def graph(self, variant: Variant, thorough: bool = False) -> ExecutedGraph:
        """What the engine would execute for this variant."""
        key = repr((graph_key(variant, self.file(variant)), thorough))
        if key not in self._graphs:
            self.progress.show(0, f"reading the graph of {variant.name}")
            arguments = self.file(variant), variant.settings, self.folder, thorough
            self._graphs[key] = self.ask(variant.engine, Host.inspect, *arguments)
        return self._graphs[key]

    def dismiss(self) -> None:
        """End the spare workers, so that they hold no memory or CPU during a race."""
        while self._workers:
            self._workers.popitem()[1].close()


def graph_key(variant: Variant, file: Path) -> tuple[str, Path, Settings]:
    """All that can shape the executed graph: everything but the thread count."""
    given = variant.settings
    return variant.engine.name, file, Settings(given.on, given.off, None, given.level, given.options)


@contextlib.contextmanager
def open_workshop(title: str, timeout: float) -> Iterator[Workshop]:
    timeout = checks.positive("timeout", timeout)
    with (
        tempfile.TemporaryDirectory(prefix="perflab-", ignore_cleanup_errors=True) as folder,
        Progress(title) as progress,
    ):
        workshop = Workshop(Path(folder), timeout, progress)
        try:
            yield workshop
        finally:
            workshop.dismiss()
