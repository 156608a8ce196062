"""The fastest choice of precision, layer by layer, that holds the limit on the search's prompts.

Decoding waits on memory, so a layer's time follows its bytes, and a border between precisions costs nothing.
"""

import math
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from perflab.accuracy.comparison import Comparison
from perflab.commands.quantize.planning import Choice
from perflab.commands.quantize.search import FLOAT
from perflab.commands.quantize.trials import Judged
from perflab.commands.quantize.workbench import Plain, Ways, make_plain, write_mixture, write_trial, write_whole_file
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.engines.server import WorkerServer
from perflab.graph.quantizers.protocol import Quantizer
from perflab.graph.quantizers.weights import QUANTIZE_INT4, QUANTIZE_INT8_WEIGHTS
from perflab.runner.group import PreparedVariant
from perflab.runner.language.fixture import LanguageFixture
from perflab.workers.worker import Worker
from perflab.workloads.generation import Divergences, at_once

# From the finest to the coarsest.
RECIPES = (QUANTIZE_INT8_WEIGHTS, QUANTIZE_INT4)
_GUIDING_PROMPTS, _SHARE_FOR_LAYERS = 4, 0.5
_TIMED_S = 0.3


@dataclass(frozen=True)
class Rung:
    """A precision, the file that has the whole model in it, and the layers that it takes."""

    precision: str
    file: Path | None = None
    taken: Choice = field(default_factory=Choice)


@dataclass(eq=False)
class Mixture(Judged):
    """The model on `base`, with the `chosen` layers on `lower`. `ratio` is its rough time over float's."""

    base: Rung
    lower: Rung
    chosen: Choice
    whole: Path | None
    file: Path
    found: Comparison | None = None
    ratio: float = math.inf

    @property
    def layers(self) -> Choice:
        return self.base.taken | self.chosen

    def precision_of(self, layer: int) -> str:
        return self.lower.precision if layer in self.chosen else self.base.precision if layer in self.layers else FLOAT

    @property
    def name(self) -> str:
        if not self.chosen:
            return self.base.precision
        coarse, fine = (each.precision.removesuffix(" weights") for each in (self.lower, self.base))
        return (
            f"{units.counted(len(self.chosen), 'layer')} in {coarse}, {len(self.lower.taken - self.chosen)} in {fine}"
        )


@dataclass
class TokenSearch:
    """`default` is the float model as an ONNX file. `numbers` are the prompts that judge.

    `order` has the layers from the least harm for each byte saved, and `alone` the KL divergence that each adds.
    """

    fixture: LanguageFixture
    default: PreparedVariant
    specs: Sequence[Quantizer]
    numbers: Sequence[int]
    report: Callable[[str], None]
    trials: list[Mixture] = field(default_factory=list)
    wholes: list[Mixture] = field(default_factory=list)
    order: list[int] = field(default_factory=list)
    alone: dict[int, float] = field(default_factory=dict)
    grouped: bool = False
    float_s: float = math.nan
    plain: Plain = field(init=False)

    def run(self, seconds: float) -> None:
        """Each recipe is tried on the whole model, even past the time."""
        self._end, self._made = time.monotonic() + seconds, 0
        self._members = {"": replace(self.default, variant=replace(self.default.variant, name=""))}
        self._screening = self.fixture.screening(self._members, self.numbers[0], drops=False)
        rungs = [Rung(FLOAT), *self._rungs()]
        self.wholes = [self._judge(self._mixture(rung, rung, Choice())) for rung in rungs[1:]]
        self._time(self.wholes)
        ratios = [1.0, *(each.ratio for each in self.wholes)]
        place = max((at for at, each in enumerate(self.wholes, 1) if each.is_safe), default=0)
        if place + 1 < len(rungs) and ratios[place + 1] < ratios[place]:
            self._rank(rungs[place], rungs[place + 1])
            self._bisect(rungs[place], rungs[place + 1])
            self._time(self.trials[len(self.wholes) :])

    def ranking(self) -> list[Mixture]:
        """Those that hold, the best first. After a mixture come one of half its layers, and the whole recipes."""
        holding = [each for each in self.wholes if each.holds and each.ratio < 1]
        wholes = sorted(holding, key=lambda each: (not each.is_safe, each.ratio))
        mixed = (each for each in self.trials if each.chosen and each.is_safe)
        if (best := max(mixed, key=lambda each: len(each.chosen), default=None)) is None:
            return wholes
        half = Choice(self.order[: len(best.chosen) // 2])
        return [best, *([self._mixture(best.base, best.lower, half)] if half else []), *wholes]

    def nearest(self) -> Mixture | None:
        return min(
            (each for each in self.trials if math.isfinite(each.error)), key=lambda each: each.error, default=None
        )

    def written(self, mixture: Mixture) -> PreparedVariant:
        """As a file that stands alone."""
        file = Path(tempfile.mkdtemp(dir=self.fixture.context.folder), "model.onnx")
        self._worker.call(write_whole_file, self.plain, mixture.whole, mixture.layers, file)
        return self.fixture.enter(
            replace(self.default.variant, name=mixture.name, model=file, passes=(), quantized=mixture.name)
        )

    @property
    def _worker(self) -> Worker:
        return self.fixture.context.pool.spare("quantising")

    def _rungs(self) -> list[Rung]:
        fixture, rungs = self.fixture, []
        self.report("reading the layers")
        self.plain = self._worker.call(
            make_plain, self.default.file, Path(tempfile.mkdtemp(dir=fixture.context.folder))
        )
        if not any(each.op in RECIPES[0].operators and not each.nested for each in self.plain.layers):
            raise PerflabError(
                "The model has no matrix product with float32 weights outside a branch. If it is quantised, in float16 "
                "or a merged decoder, pass its source: hf://OWNER/REPO or its folder."
            )
        feed = fixture.spec(self.default).first_feed(fixture.prompts.rows(self.numbers[0]))
        for spec in self.specs:
            self.report(f"quantising to {spec.precision}")
            self._worker.ask(Ways.begin, self.plain, spec, (), feed)
            if (whole := self._worker.ask(Ways.next)) and whole.taken:
                rungs.append(Rung(spec.precision, whole.file, Choice(whole.taken)))
        return rungs

    def _mixture(self, base: Rung, lower: Rung, chosen: Choice) -> Mixture:
        self._made += 1
        plain, whole = self.plain.file, lower.file if chosen else base.file
        if chosen and base.file and lower.file:
            whole = plain.with_name(f"mixture {self._made}.onnx")
            self._worker.call(write_mixture, plain, base.file, lower.file, chosen, whole)
        mixture = Mixture(base, lower, chosen, whole, plain.with_name(f"trial {self._made}.onnx"))
        self._worker.call(write_trial, plain, whole, mixture.layers, mixture.file)
        return mixture

    def _loaded(self, mixture: Mixture) -> Worker:
        variant = self.default.variant
        (worker := self.fixture.context.pool.runner_of(variant)).ask(WorkerServer.load, mixture.file, variant.settings)
        return worker

    def _judge(self, mixture: Mixture) -> Mixture:
        fixture, reference = self.fixture, self.fixture.reference
        assert reference is not None
        self.report(f"checking {mixture.name}")
        spec, prompts = fixture.spec(self.default), fixture.prompts
        try:
            worker = self._loaded(mixture)
            answers = (
                (number, worker.call(at_once, spec, prompts.rows(number), prompts.new_tokens, reference.tokens[number]))
                for number in self.numbers
            )
            mixture.found = reference.judge(answers, True)
        except PerflabError as error:
            mixture.found = Comparison.of_failure(error)
        self.trials.append(mixture)
        return mixture

    def _time(self, mixtures: Sequence[Mixture]) -> None:
        self.report("timing the candidates")
        named = {each.file.name: each for each in mixtures}
        for name, each in named.items():
            self._members[name] = replace(
                self.default,
                variant=replace(self.default.variant, name=name),
                file=each.file,
                load_s=[],
                first_s=[],
                peak_bytes=[],
            )
        with self.fixture.context.pool.suspended():
            self._screening.process_run(["", *named], _TIMED_S * (1 + len(named)))
        self.float_s = math.exp(base := self._screening.score(""))
        for name, each in named.items():
            each.ratio = math.exp(self._screening.score(name) - base)

    def _rank(self, base: Rung, lower: Rung) -> None:
        """By KL divergence, since a count of changed tokens moves in steps."""
        fixture, reference = self.fixture, self.fixture.reference
        assert reference is not None
        cases = [
            (fixture.prompts.rows(n), reference.tokens[n], reference.logits(n)) for n in self.numbers[:_GUIDING_PROMPTS]
        ]
        fixture.context.pool.runner_of(self.default.variant).ask(Divergences.keep, fixture.spec(self.default), cases)

        def error(chosen: Sequence[int]) -> float:
            return self._loaded(self._mixture(base, lower, Choice(chosen))).ask(Divergences.mean)

        floor, began, layers = error([]), time.monotonic(), self.plain.layers
        error(sorted(lower.taken)[:1])
        groups = self._groups(lower.taken, _SHARE_FOR_LAYERS * (self._end - began) / (time.monotonic() - began))
        self.grouped = len(groups) < len(lower.taken)
        for number, group in enumerate(groups, 1):
            self.report(f"{lower.precision}, the error of layer {number} of {len(groups)}")
            self.alone |= dict.fromkeys(group, max(0.0, error(group) - floor) / len(group))
        self.order = sorted(self.alone, key=lambda layer: (self.alone[layer] / layers[layer].weights, layer))

    def _groups(self, taken: Choice, most: float) -> list[list[int]]:
        """Where there is no time for each alone, layers go with those of the same role in neighbouring blocks."""
        roles = defaultdict[object, list[int]](list)
        for place in sorted(taken):
            layer = self.plain.layers[place]
            roles[re.sub(r"\d+", "", self.plain.modules.get(layer.name) or layer.name), layer.weights].append(place)
        share = min(1.0, max(0.0, most) / len(taken))
        return [part.tolist() for own in roles.values() for part in np.array_split(own, max(1, int(share * len(own))))]

    def _bisect(self, base: Rung, lower: Rung) -> None:
        """Error grows with each layer, so halving finds the most that are safe. All of them were not."""
        low, high = 0, len(self.order)
        while high - low > max(1, len(self.order) // 50) and (time.monotonic() < self._end or not low):
            middle = (low + high) // 2
            is_safe = self._judge(self._mixture(base, lower, Choice(self.order[:middle]))).is_safe
            low, high = (middle, high) if is_safe else (low, middle)
