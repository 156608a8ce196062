"""What is derived from a variant's model: its files, its inputs, its graph and its digest.

Each is made once in a command and, where that is safe, found again by later ones.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from perflab.core import limits
from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.core.stamps import stamp
from perflab.engines.decoding import DecoderSpec
from perflab.engines.pool import EnginePool
from perflab.engines.protocol import Engine, ExecutedGraph, InputSpec, Settings
from perflab.engines.registry import own_engine
from perflab.engines.server import WorkerServer
from perflab.graph.accounts import PipelineReport
from perflab.graph.passes.catalogue import PassSpec
from perflab.models.files import files_of, is_binary_onnx, joint_digest
from perflab.models.memo import Keeper, Memo
from perflab.models.rewriting import Rewrites, changing_passes, rewriting_of
from perflab.models.sources import label
from perflab.models.staging import Staging
from perflab.models.variants import Variant, library_digests
from perflab.workers.interpreter import Interpreter


class ModelCache:
    def __init__(self, folder: Path, pool: EnginePool, progress: Progress) -> None:
        self._folder, self._pool, self._progress = folder, pool, progress
        self._keeper = Keeper()
        self.staging = Staging(folder, progress, pool.spawn, self.memo)
        self._rewrites = Rewrites(folder, pool, progress, self.memo)
        self._digests: dict[Path, str] = {}
        self._files: dict[Path, list[Path]] = {}
        self._inputs: dict[Path, list[InputSpec]] = {}
        self._decoders: dict[tuple[str, Path], DecoderSpec] = {}
        self._graphs: dict[str, ExecutedGraph] = {}

    def close(self) -> None:
        self._keeper.disk.close()

    def memo(self, file: Path | None = None, engine: Engine | None = None, python: Interpreter | None = None) -> Memo:
        """For what follows from a model's contents and, with an `engine`, from that engine's build."""
        memo, owner = Memo(self._keeper), file and own_engine(file)
        if not self._keeper.disk.cap or file in self.staging.pickled:
            return Memo()
        if any(each and not each.cacheable for each in (engine, owner)):
            return Memo()
        build = engine and self._pool.build_of(engine, python)
        try:
            memo = memo.of("model", file and (self._digest(file), file.suffix.lower()))
        except PerflabError:
            # Whoever reads it next says what is wrong.
            return Memo()
        if engine is None:
            return memo
        return memo.of("model", engine.name, build, library_digests(engine), python and dict(python.variables))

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

    def trial(self, variant: Variant, specs: Sequence[PassSpec]) -> PipelineReport:
        """What these passes would do to the variant's model."""
        return self._rewrites.trial(variant, self.source(variant), specs)

    def rewrite_ahead(self, variant: Variant) -> None:
        """Start on the variant's passes, and go on with other work meanwhile."""
        self._rewrites.begin(variant, self.source(variant))

    def file_bytes(self, file: Path) -> int:
        """With its weights."""
        return sum(each.stat().st_size for each in ([file] if file in self.staging.pickled else self._files_of(file)))

    def inputs(self, variant: Variant) -> list[InputSpec]:
        if (source := self.source(variant)) not in self._inputs:
            memo = self.memo(source, variant.engine, variant.python).of("inputs")
            self._inputs[source] = memo.value(lambda: self._pool.runner_of(variant).ask(WorkerServer.inputs, source))
        return self._inputs[source]

    def decoder_spec(self, variant: Variant, file: Path) -> DecoderSpec:
        if (key := (variant.engine.name, file)) not in self._decoders:
            memo = self.memo(file, variant.engine, variant.python).of("decoder")
            self._decoders[key] = memo.value(lambda: self._pool.runner_of(variant).ask(WorkerServer.decoder_spec, file))
        return self._decoders[key]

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
            file, given = self.file(variant), variant.settings
            memo = self.memo(file, variant.engine, variant.python).of("graph", given, thorough)
            self._graphs[key] = memo.value(
                lambda: self._pool.runner_of(variant).ask(WorkerServer.inspect, file, given, self._folder, thorough)
            )
        return self._graphs[key]

    def graph_key(self, variant: Variant) -> tuple[str, Path, Settings]:
        """All that can shape the executed graph: everything but the thread count."""
        given = variant.settings
        return variant.version_key, self.file(variant), Settings(given.on, given.off, None, given.level, given.options)

    def digests(self, variants: Iterable[Variant]) -> dict[str, str]:
        """By label, for the models that are files."""
        digests = {}
        for variant in variants:
            if isinstance(variant.model, str | os.PathLike) and label(variant.model) not in digests:
                with contextlib.suppress(PerflabError):
                    digests[label(variant.model)] = self._digest(Path(str(self.staging.located(variant.model))))
            digests |= library_digests(variant.engine)
        return digests

    def setup_digest(self, variant: Variant, file: Path) -> str | None:
        """The same for two rows only if they ran one file, with the same settings, on one version of one engine."""
        if file in self.staging.pickled:
            return None
        with contextlib.suppress(PerflabError):
            contents, version = self._digest(file), self._pool.versions
            setup = [
                contents,
                variant.describe(),
                version[variant.version_key],
                *library_digests(variant.engine).values(),
            ]
            return hashlib.sha256(json.dumps(setup, sort_keys=True).encode()).hexdigest()[:16]
        return None

    def _digest(self, model: Path) -> str:
        if model not in self._digests:
            self._keeper.watched.stamps[str(model)] = stamp(model)
            files = self._files_of(model)
            self._keeper.watched.stamps |= {str(file): stamp(file) for file in files[1:]}
            self._digests[model] = joint_digest(files)
        return self._digests[model]

    def _files_of(self, model: Path) -> list[Path]:
        if model not in self._files:
            self._files[model] = self._find_files(model)
        return self._files[model]

    def _find_files(self, model: Path) -> list[Path]:
        """A worker reads ONNX, which keeps that out of the user's process."""
        if not is_binary_onnx(model):
            return files_of(model)
        limits.ordinary_size(model)
        whole = Memo(self._keeper).of("whole", joint_digest([model]))
        if whole.get():
            return [model]
        files = self._pool.reader().call(files_of, model)
        if len(files) == 1:
            whole.put(True)
        return files
