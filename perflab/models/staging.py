"""From models as users give them to files that engines load, converted on the way where they must be."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from perflab.conversion.chain import Chain, failure
from perflab.conversion.protocol import Arrays, ExportOptions
from perflab.conversion.quiet import quietly
from perflab.conversion.routes import Leg, shortest_way, ways_from
from perflab.conversion.stages import OTHER
from perflab.conversion.watching import watching
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.findings import notes
from perflab.core.progress import Progress
from perflab.core.stamps import installed_packages, stamp
from perflab.engines.companions import FOR_GENAI, TOKENIZER, find_companion
from perflab.engines.example import Bound, Example, Slot, tensors_in
from perflab.engines.protocol import Engine, Found, InputSpec
from perflab.engines.registry import identify
from perflab.graph.passes.digest import code_digest
from perflab.models import stock
from perflab.models.memo import Memo
from perflab.models.sources import locate, short_label
from perflab.models.watching import calls_made
from perflab.workers.worker import Worker
from perflab.workloads.inputs.feed import take_example
from perflab.workloads.samples.fitting import FileFitter, ModuleFitter
from perflab.workloads.samples.mix import Samples
from perflab.workloads.samples.sources import each_given


def model_key(model: object) -> object:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else id(model)


@dataclass
class Staging:
    """Models in memory are called with what `offer` was given. `notes` and `logs` tell of conversions.

    `pickled` files hold such a model as it is, with the user's inputs. They name its code, and may not hold it.
    Such a model is converted with the `free_axes` along which its samples differ.
    """

    folder: Path
    progress: Progress
    spawn: Callable[[], Worker]
    memo: Callable[[Path | None], Memo]
    pickled: set[Path] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)
    free_axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    _offered: tuple[object, object] = (None, None)
    _located: dict[object, object] = field(default_factory=dict)
    _examples: dict[object, Example] = field(default_factory=dict)
    _files: dict[tuple[str, object], Path] = field(default_factory=dict)
    _converted: dict[tuple[str, object], Path] = field(default_factory=dict)

    def offer(self, model: object, inputs: object, shapes: object) -> object:
        """Take the user's inputs, and return them as they should be fed to `model`'s files."""
        inputs = locate(inputs, "inputs", self.progress)
        self._offered = inputs, shapes
        return self.example(model).arrays if inputs is not None and self.lives(model) else inputs

    def offer_samples(
        self, model: object, inputs: object, shapes: object, given: object, specs: Callable[[], list[InputSpec]]
    ) -> tuple[object, Samples | None]:
        """As `offer`, with the samples too. Without `inputs` or `shapes`, a typical one is the input."""
        if given is None:
            return self.offer(model, inputs, shapes), None
        samples, typical = self.read_samples(model, given, specs)
        return self.offer(model, typical if inputs is None and not shapes else inputs, shapes), samples

    def read_samples(
        self, model: object, given: object, specs: Callable[[], list[InputSpec]]
    ) -> tuple[Samples, object]:
        """With a typical one, as `offer` takes it."""
        self.progress.show(0, "reading the samples")
        fitter = ModuleFitter(model) if self.lives(model) else FileFitter(specs())
        samples = fitter.read(each_given(given, self.locate_sample))
        self.notes += [each for each in notes("converted input", *samples.notes) if each not in self.notes]
        self.free_axes = samples.free_axes if self.lives(model) else {}
        return samples, fitter.inputs(samples.typical(self.lives(model)))

    def locate_sample(self, source: object) -> object:
        return locate(source, "sample", self.progress)

    def located(self, model: object) -> object:
        if model_key(model) not in self._located:
            self._located[model_key(model)] = locate(model, "model", self.progress)
        return self._located[model_key(model)]

    def lives(self, model: object) -> bool:
        """Whether it is a module, layer or function."""
        return callable(model) and bool(identify(model)) and not isinstance(self._located.get(id(model)), Path)

    def set_down(self, model: object, home: Path | None = None) -> None:
        """From now on a transformers model in memory is run as its saved copy, with the tokenizer from its `home`."""
        if stock.is_transformers_model(model) and self.lives(model):
            self._located[model_key(model)] = config = stock.save(model, self.folder)
            for name in (TOKENIZER, *FOR_GENAI):
                if home and (file := find_companion(home, name)):
                    shutil.copyfile(file, config.with_name(name))

    def loads_as_given(self, engine: Engine, model: object) -> bool:
        return all(found.format in engine.formats for _, found in identify(model, tensors_in(self._offered[0]))[:1])

    def example(self, model: object) -> Example:
        if model_key(model) not in self._examples:
            self._examples[model_key(model)] = take_example(model, *self._offered)
        return self._examples[model_key(model)]

    def file(self, engine: Engine, model: object) -> Path:
        key = engine.name, model_key(model)
        if key not in self._files:
            located = self.located(model)
            claims = [found for _, found in identify(located, tensors_in(self._offered[0]))]
            if claims and claims[0].format not in engine.formats:
                located = self._convert(model, claims, engine)
            elif self.lives(model):
                located = Bound(model, self.example(model))
            self._files[key] = engine.stage(located, self.folder)
            self.pickled.update([self._files[key]] * isinstance(located, Bound))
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

    def in_format(self, onnx: Path, engine: Engine) -> Path:
        """An ONNX file as one of the engine's own."""
        if (steps := shortest_way("onnx", engine.formats[:1])) is None:
            raise PerflabError(f"perflab knows no conversion from ONNX to {engine.formats[0]}.")
        return self._run(Chain(onnx, steps, None, ExportOptions(), self.folder, self.spawn))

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
            self._converted[key] = self._run(self.chain(found, steps, ExportOptions(self.free_axes)))
        return self._converted[key]

    def _run(self, chain: Chain) -> Path:
        route = chain.steps[-1].route
        target = Path(tempfile.mkdtemp(dir=self.folder), f"model{route.suffix}")
        with quietly() as printed, chain.borrow():
            outputs = chain.evaluate(chain.example.arrays) if chain.example else {}
            if kept := (memo := self._memo_of(chain, outputs)).get():
                self.notes.append(f"The model's conversion to {route.target} came from the cache.")
                return kept.folder / target.name
            names = chain.name_outputs(list(outputs))
            with watching() as probe:
                try:
                    chain.run(target, names, probe)
                except Exception as error:
                    raise failure(error, probe.log.failed or OTHER) from error
        took = units.seconds(sum(stretch.duration_s for stretch in probe.log.stretches), 2)
        self.notes.append(f"The model was converted to {route.target} in {took}. `convert` shows the stages.")
        self.logs[f"conversion to {route.target}"] = "".join([printed.text, *chain.logs])
        memo.put(None, target.parent)
        return target

    def _memo_of(self, chain: Chain, outputs: Arrays) -> Memo:
        """A model in memory is known by its state and its code, by what it calls, and by what it answers."""
        way = [(step.route.source, step.route.target, type(step.converter)) for step in chain.steps], _library_state()
        if (example := chain.example) is None:
            return self.memo(chain.model).of("conversion", way)
        memo = self.memo(None) if all(engine.cacheable for engine, _ in identify(chain.model)[:1]) else Memo()
        # An argument that is no tensor becomes a constant of the file, and is the user's input too.
        leaves = tensors_in((example.args, example.kwargs))
        if not memo.keeper or not all(isinstance(leaf, Slot | bool | None) for leaf in leaves):
            return Memo()
        if (calls := calls_made(lambda: chain.evaluate(example.arrays))) is None:
            return Memo()
        return memo.of("conversion", way, self.free_axes, code_digest([chain.model, calls]), example, dict(outputs))


def _library_state() -> object:
    """After an install, this process may still run the older code. What it converts then serves only itself."""
    started = psutil.Process().create_time()
    changes = (found[-1] / 1e9 for each in installed_packages() if (found := stamp(each)))
    return (os.getpid(), started) if max(changes, default=0) > started else None
