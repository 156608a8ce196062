"""What is derived from a variant's model, each thing made once: its files, its inputs, its graph and its digest."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.engines.pool import EnginePool
from perflab.engines.protocol import ExecutedGraph, InputSpec, Settings
from perflab.engines.server import WorkerServer
from perflab.graph.accounts import PipelineReport
from perflab.models.files import digest_of
from perflab.models.rewriting import Rewrites, changing_passes, rewriting_of
from perflab.models.sources import label, locate
from perflab.models.staging import Staging
from perflab.models.variants import Variant, library_digests


class ModelCache:
    def __init__(self, folder: Path, pool: EnginePool, progress: Progress) -> None:
        self._folder, self._pool, self._progress = folder, pool, progress
        self.staging, self._rewrites = Staging(folder, progress, pool.spawn), Rewrites(folder, pool, progress)
        self._inputs: dict[Path, list[InputSpec]] = {}
        self._graphs: dict[str, ExecutedGraph] = {}

    def source(self, variant: Variant) -> Path:
        """The variant's model as a file that its engine can load. Variants of one model get the same one."""
        return self.staging.file(variant.engine, variant.model)

    def file(self, variant: Variant) -> Path:
        """What the engine is to load: the source, after those of perflab's passes that the variant has on."""
        source = self.source(variant)
        if variant.passes:
            rewriting_of(variant.engine, source, variant.passes)
            if changing_passes(variant.engine, source).keys() & set(variant.passes):
                return self.rewritten(variant)[0]
        return source

    def rewritten(self, variant: Variant) -> tuple[Path, PipelineReport]:
        return self._rewrites.result(variant, self.source(variant))

    def rewrite_ahead(self, variant: Variant) -> None:
        """Start on the variant's passes, and go on with other work meanwhile."""
        self._rewrites.begin(variant, self.source(variant))

    def inputs(self, variant: Variant) -> list[InputSpec]:
        if (source := self.source(variant)) not in self._inputs:
            self._inputs[source] = self._pool.runner_of(variant).ask(WorkerServer.inputs, source)
        return self._inputs[source]

    def check(self, variant: Variant) -> None:
        """Refuse what would be ignored of the variant's settings."""
        source, staging, model = self.source(variant), self.staging, variant.model
        if variant.passes:
            rewriting_of(variant.engine, source, variant.passes)
        if variant.python and staging.lives(model) and staging.loads_as_given(variant.engine, model):
            variant.python.require_same_bytecode("A model in memory")
        self._pool.runner_of(variant).ask(WorkerServer.check, variant.settings, source)

    def graph(self, variant: Variant, thorough: bool = False) -> ExecutedGraph:
        """What the engine would execute for this variant."""
        if (key := repr((self.graph_key(variant), thorough))) not in self._graphs:
            self._progress.show(0, f"reading the graph of {variant.name}")
            arguments = self.file(variant), variant.settings, self._folder, thorough
            self._graphs[key] = self._pool.runner_of(variant).ask(WorkerServer.inspect, *arguments)
        return self._graphs[key]

    def graph_key(self, variant: Variant) -> tuple[str, Path, Settings]:
        """All that can shape the executed graph: everything but the thread count."""
        given = variant.settings
        return variant.version_key, self.file(variant), Settings(given.on, given.off, None, given.level, given.options)

    def digests(self, variants: Iterable[Variant]) -> dict[str, str]:
        """By label, for the models that are files. A worker reads them, which keeps ONNX out of the user's process."""
        digests = {}
        for variant in variants:
            if isinstance(variant.model, str | os.PathLike) and label(variant.model) not in digests:
                with contextlib.suppress(PerflabError):
                    file = Path(str(locate(variant.model, "model", self._progress)))
                    digests[label(variant.model)] = self._pool.reader_of(variant).call(digest_of, file)
            digests |= library_digests(variant)
        return digests

    def setup_digest(self, variant: Variant, file: Path) -> str | None:
        """The same for two rows only if they ran one file, with the same settings, on one version of one engine."""
        with contextlib.suppress(PerflabError):
            contents, version = self._pool.reader_of(variant).call(digest_of, file), self._pool.versions
            setup = [contents, variant.describe(), version[variant.version_key], *library_digests(variant).values()]
            return hashlib.sha256(json.dumps(setup, sort_keys=True).encode()).hexdigest()[:16]
        return None
