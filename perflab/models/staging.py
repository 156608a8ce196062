"""From models as users give them to files that engines load, converted on the way where they must be."""

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from perflab.conversion.chain import Chain, failure
from perflab.conversion.protocol import ExportOptions
from perflab.conversion.quiet import quietly
from perflab.conversion.routes import Leg, shortest_way, ways_from
from perflab.conversion.stages import OTHER
from perflab.conversion.watching import watching
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.engines.example import Bound, Example, tensors_in
from perflab.engines.protocol import Engine, Found, InputSpec
from perflab.engines.registry import identify
from perflab.models.sources import label, locate, short_label
from perflab.workers.worker import Worker
from perflab.workloads.inputs.feed import Feed, make_feed, take_example


def model_key(model: object) -> object:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else id(model)


@dataclass
class Staging:
    """Models in memory are called with what `offer` was given. `notes` and `logs` tell of conversions."""

    folder: Path
    progress: Progress
    spawn: Callable[[], Worker]
    notes: list[str] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)
    _offered: tuple[object, object] = (None, None)
    _examples: dict[object, Example] = field(default_factory=dict)
    _files: dict[tuple[str, object], Path] = field(default_factory=dict)
    _converted: dict[tuple[str, object], Path] = field(default_factory=dict)

    def offer(self, model: object, inputs: object, shapes: object) -> object:
        """Take the user's inputs, and return them as they should be fed to `model`'s files."""
        inputs = locate(inputs, "inputs", self.progress)
        self._offered = inputs, shapes
        return self.example(model).arrays if inputs is not None and self.lives(model) else inputs

    def lives(self, model: object) -> bool:
        """Whether it is a module, layer or function."""
        return callable(model) and bool(identify(model))

    def loads_as_given(self, engine: Engine, model: object) -> bool:
        return all(found.format in engine.formats for _, found in identify(model, tensors_in(self._offered[0]))[:1])

    def example(self, model: object) -> Example:
        if model_key(model) not in self._examples:
            self._examples[model_key(model)] = take_example(model, *self._offered)
        return self._examples[model_key(model)]

    def sample_feeds(self, samples: Sequence[object], model: object, specs: list[InputSpec]) -> list[Feed]:
        feeds = []
        for number, sample in enumerate(samples, 1):
            try:
                given = locate(sample, "sample", self.progress)
                if self.lives(model):
                    feeds.append(Feed(take_example(model, given, None).arrays, (), {}))
                else:
                    feeds.append(make_feed(specs, given, None))
            except PerflabError as error:
                place = repr(label(sample)) if isinstance(sample, str | os.PathLike) else number
                raise PerflabError(f"Sample {place}: {error}") from None
        return feeds

    def file(self, engine: Engine, model: object) -> Path:
        key = engine.name, model_key(model)
        if key not in self._files:
            located = locate(model, "model", self.progress)
            claims = [found for _, found in identify(located, tensors_in(self._offered[0]))]
            if claims and claims[0].format not in engine.formats:
                located = self._convert(model, claims, engine)
            elif self.lives(model):
                located = Bound(model, self.example(model))
            self._files[key] = engine.stage(located, self.folder)
        return self._files[key]

    def chain_as_given(self, model: object) -> Chain:
        """For running a model in memory as it is, in this process."""
        found = identify(model, tensors_in(self._offered[0]))[0][1]
        return self.chain(found, next(iter(ways_from(found.format).values())), ExportOptions())

    def chain(self, found: Found, steps: list[Leg], options: ExportOptions) -> Chain:
        if self.lives(found.model):
            return Chain(found.model, steps, self.example(found.model), options, self.folder, self.spawn)
        file = self.file(identify(found.model)[0][0], found.model)
        return Chain(file, steps, None, options, self.folder, self.spawn)

    def _convert(self, model: object, claims: list[Found], engine: Engine) -> Path:
        ways = [(found, steps) for found in claims if (steps := shortest_way(found.format, engine.formats))]
        if not ways:
            raise PerflabError(
                f"{engine.name} can't load {short_label(model)!r}, and perflab knows no conversion from "
                f"{claims[0].format} to {' or '.join(engine.formats)}."
            )
        found, steps = ways[0]
        # Engines that load one format get one file, so that they differ in nothing else.
        route = steps[-1].route
        key = route.target, model_key(model)
        if key not in self._converted:
            self.progress.show(0, f"converting to {route.target}")
            target = Path(tempfile.mkdtemp(dir=self.folder), f"model{route.suffix}")
            chain = self.chain(found, steps, ExportOptions())
            with quietly() as printed, chain.borrow():
                outputs = chain.name_outputs(list(chain.evaluate(chain.example.arrays)) if chain.example else [])
                with watching() as probe:
                    try:
                        chain.run(target, outputs, probe)
                    except Exception as error:
                        raise failure(error, probe.log.failed or OTHER) from error
            took = units.seconds(sum(stretch.duration_s for stretch in probe.log.stretches), 2)
            self.notes.append(f"The model was converted to {route.target} in {took}. `convert` shows the stages.")
            self.logs[f"conversion to {route.target}"] = "".join([printed.text, *chain.logs])
            self._converted[key] = target
        return self._converted[key]
