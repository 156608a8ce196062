"""The outputs that variants are held to: those of the model as given, with optimisation off."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from perflab.accuracy.comparator import Comparator, Outputs
from perflab.accuracy.comparison import Comparison, over_cases
from perflab.accuracy.fingerprints import Fingerprint, take_fingerprints
from perflab.accuracy.metrics import Metric
from perflab.accuracy.metrics.max_error import Limit
from perflab.accuracy.padding import Padding
from perflab.accuracy.rounding import PRECISIONS, Perturbation, coarsest
from perflab.accuracy.tensors import as_tensor
from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.engines.protocol import InputSpec
from perflab.runner.checking.cases import Case, masks_from_lengths, more_cases, other_padding, other_values, second_size
from perflab.runner.checking.gaps import all_finite, branch_gaps, gaps_in, unchanging
from perflab.runner.checking.sources import Run, Source
from perflab.workers.worker import WorkerError
from perflab.workloads.inputs.feed import Feed, make_feed

NO_CHECK = "pass --no-check (check=False)"
_MOST_SEEDS = 3
_ENOUGH_LABELS, _MOST_FOR_LABELS = 200, 32


@dataclass(frozen=True)
class Terms:
    """With no `tolerance`, the limit follows the model's precision and its own rounding noise.

    With `at_least`, a tolerance only ever raises that limit. With `needs_all`, a missing output is a mismatch.
    `precision` is what the user's own set-up computes in, whatever the model's is.
    """

    tolerance: float | None = None
    at_least: bool = False
    needs_all: bool = False
    metric: Metric | None = None
    precision: str = "float32"

    @staticmethod
    def checked(tolerance: object, check: bool) -> "Terms | None":
        """From the user's arguments. None leaves the outputs unchecked."""
        if tolerance is None:
            return Terms() if check else None
        if not check:
            raise PerflabError("With --no-check no outputs are compared, so --tolerance has no use. Leave one out.")
        return Terms(checks.positive("tolerance", tolerance, or_zero=True))

    def limit(self, precision: str) -> Limit:
        usual = PRECISIONS[coarsest(precision, self.precision)].tolerance
        if self.tolerance is None or self.at_least:
            return Limit(max(usual, self.tolerance or 0))
        return Limit(self.tolerance, follows_noise=False)


@dataclass
class Reference:
    """`cases` start with the feed, and `comparators` go with them. Where there are `samples`, only those are judged.

    `gaps` are clauses on why a match proves little, and `findings` sentences on cases that had to be left out.
    """

    feed: Feed
    precision: str
    terms: Terms
    cases: list[Case] = field(default_factory=list)
    comparators: list[Comparator] = field(default_factory=list)
    samples: int = 0
    gaps: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)

    @property
    def limit(self) -> Limit:
        return self.terms.limit(self.precision)

    @property
    def outputs(self) -> Outputs:
        return self.comparators[0].outputs

    @property
    def judged(self) -> range:
        return range(1 if self.samples else 0, len(self.cases))

    def refuse_if_random(self, job: str) -> None:
        if self.outputs and not self.comparators[0].expected:
            raise PerflabError(
                f"The model's outputs are random: two runs on one input differ. To {job} it, {NO_CHECK}."
            )

    def compare(
        self, number: int, outputs: Outputs | PerflabError | None, fixed_shapes: bool = False, coarser: bool = False
    ) -> Comparison:
        """On one case. `fixed_shapes` excuses a variant that was made for the feed's shapes from taking others."""
        case = self.cases[number]
        if outputs is None:
            return Comparison()
        if not isinstance(outputs, PerflabError):
            found = self.comparators[number].compare(outputs, coarser).on(case.label)
            return found.needing_all() if self.terms.needs_all else found
        if case.is_for_other_graphs and not self.terms.needs_all:
            return Comparison(notes=(f"it can't be run {case.label}, as the original can",))
        if case.resized and fixed_shapes and not case.optional:
            return Comparison(gaps=(f"it can't be run {case.label}",))
        failure = Comparison(math.inf, self.limit.tolerance, f"it fails: {str(outputs).rstrip('.')}")
        return Comparison() if case.optional and not case.resized else failure.on(case.label)

    def judge(
        self, outputs: Sequence[Outputs | PerflabError | None], fixed_shapes: bool = False, coarser: bool = False
    ) -> Comparison:
        """`outputs` are a variant's on each of the cases, or what it raised, or None for one that it was spared."""
        each = [self.compare(number, outputs[number], fixed_shapes, coarser) for number in self.judged]
        return over_cases([*each, Comparison(gaps=tuple(self.gaps))])

    def by_metric(self, found: Comparison, outputs: Sequence[Outputs | PerflabError | None]) -> Comparison:
        """A metric is written for the user's own data, not for the cases that perflab makes of it."""
        if self.terms.metric is None:
            return found
        own = [(self.comparators[each], outputs[each]) for each in self.judged[: self.samples or 1]]
        pairs = [(ours.outputs, ours.by_name(theirs)) for ours, theirs in own if isinstance(theirs, Mapping)]
        return self.terms.metric.judge(found, pairs)

    def fingerprints(self) -> list[Fingerprint]:
        """Of the cases that can be made again from the feed alone."""
        own = zip(self.cases[: len(self.cases) - self.samples], self.comparators, strict=False)
        return [each for case, comparator in own for each in take_fingerprints(case.values, comparator)]


def reference_of(
    source: Source,
    progress: Progress,
    specs: list[InputSpec],
    inputs: object,
    shapes: object,
    terms: Terms,
    samples: Sequence[Feed] = (),
) -> Reference:
    """On the inputs and shapes as the user gave them."""
    progress.show(0, "running the reference")

    def more(feed: Feed) -> list[Case]:
        return [replace(case, optional=True)] if (case := second_size(feed, specs)) else []

    try:
        return take_reference(source, specs, functools.partial(make_feed, specs, inputs, shapes), terms, samples, more)
    except WorkerError as error:
        raise PerflabError(f"The model failed with optimisation off, so there is no reference. {error}") from None


def take_reference(
    source: Source,
    specs: list[InputSpec],
    feed: Callable[[bool], Feed],
    terms: Terms,
    samples: Sequence[Feed] = (),
    more: Callable[[Feed], Iterable[Case]] = lambda feed: (),
) -> Reference:
    """`feed(positive)` makes the input. `more` gives cases of the caller's own, such as another size."""
    traits = source.traits()
    with source.running() as run:
        first, outputs = _first(run, feed)
        reference = Reference(first, traits.precision, terms, samples=len(samples))
        taking = _Taking(reference, source, specs, run)
        taking.add(Case("", first.values), outputs)
        for number, sample in enumerate(samples, 1):
            taking.add_sample(Case(f"on sample {number}", sample.values))
        for case in () if samples else (*more_cases(first, specs, traits), *more(first)):
            taking.attempt(case)
        if not samples:
            taking.add_more_labels(first)
        constant = taking.constant_outputs(samples[0] if samples else first)
    judged = [reference.comparators[number] for number in reference.judged]
    reference.gaps = gaps_in(judged, constant)
    if traits.branches:
        feeds = [reference.cases[number].values for number in reference.judged]
        reference.gaps += branch_gaps(lambda: source.untaken_branches(feeds))
    return reference


def with_case(reference: Reference, source: Source, specs: list[InputSpec], case: Case) -> Reference:
    """A copy with one more case at its end. It raises if the model rejects the case."""
    longer = replace(reference, cases=[*reference.cases], comparators=[*reference.comparators])
    with source.running() as run:
        _Taking(longer, source, specs, run).add_sample(case)
    return longer


def _first(run: Run, make: Callable[[bool], Feed]) -> tuple[Feed, Outputs]:
    def outputs(feed: Feed) -> tuple[Feed, Outputs]:
        try:
            return feed, run(feed.values)
        except PerflabError as error:
            error.args = (feed.explain(error),)
            raise

    feed, found = outputs(make(False))
    if feed.generated and not all_finite(found):
        # A logarithm or a root may have met a negative number.
        positive = outputs(make(True))
        return positive if all_finite(positive[1]) else (feed, found)
    return feed, found


@dataclass
class _Trials:
    """The outputs on some cases with the numbers perturbed. A trial loads the model again, so it is put off."""

    source: Source
    step: float
    cases: list[Case] = field(default_factory=list)
    _made: list[dict[int, Outputs]] = field(default_factory=list)

    def add(self, case: Case) -> Callable[[int], list[Outputs]]:
        self.cases.append(case)
        return functools.partial(self._of, len(self.cases) - 1)

    def as_usual(self, case: Case) -> Outputs:
        with contextlib.suppress(PerflabError), self.source.running(as_usual=True) as run:
            return run(case.values)
        return {}

    def _of(self, number: int, count: int) -> list[Outputs]:
        while len(self._made) < count:
            perturb, made = Perturbation(self.step, len(self._made)), {}
            # A trial that fails excuses nothing.
            with contextlib.suppress(PerflabError), self.source.running(perturb) as run:
                for place, case in enumerate(self.cases):
                    with contextlib.suppress(PerflabError):
                        made[place] = run({name: perturb(value) for name, value in case.values.items()})
            self._made.append(made)
        return [made[number] for made in self._made[:count] if number in made]


class _Taking:
    """Fills a reference while its model is loaded."""

    def __init__(self, reference: Reference, source: Source, specs: list[InputSpec], run: Run) -> None:
        self._reference, self._specs, self._run = reference, specs, run
        self._own, self._samples = (_Trials(source, PRECISIONS[reference.precision].step) for _ in range(2))
        self._whole: dict[str, bool] = {}

    def add(self, case: Case, outputs: Outputs) -> None:
        padding = self._padding(case, outputs)
        again, plain = self._run(case.values), Comparator(outputs, self._reference.limit, padding)
        random = [name for name in outputs if plain.compare_one(name, again.get(name)).differs]
        self._keep(case, outputs, padding, random, self._own)

    def add_sample(self, case: Case) -> None:
        self._add_like_first(case, self._run(case.values), self._samples)

    def attempt(self, case: Case) -> None:
        """A case of perflab's making counts only where the model makes sense of it."""
        try:
            outputs = self._run(case.values)
            if all_finite(outputs, self._padding(case, outputs)) or not all_finite(self._reference.outputs):
                return self.add(case, outputs)
            cause = "the original's outputs are not finite there."
        except PerflabError as error:
            cause = f"the original rejects it: {error}"
        self._reference.findings += [f"The check {case.label} was skipped, because {cause}"] * (not case.optional)

    def add_more_labels(self, feed: Feed) -> None:
        """A classifier's one label is often right by chance, so a model that gives nothing else gets more inputs."""
        tensors = [each.tensor for each in self._reference.comparators[0].expected.values()]
        count = sum(each.array.size for each in tensors)
        if count and all(each.holds_labels for each in tensors):
            for seed in range(_MOST_SEEDS + 1, _MOST_SEEDS + 1 + min(_MOST_FOR_LABELS, _ENOUGH_LABELS // count)):
                with contextlib.suppress(PerflabError):
                    if values := other_values(feed, self._specs, seed):
                        self._add_like_first(Case("on another input", values), self._run(values), self._own)

    def constant_outputs(self, feed: Feed) -> list[str]:
        """Those that stay the same for other inputs. A second generated input is one more case, too."""
        reference, tried = self._reference, False
        first, *others = (reference.comparators[number] for number in reference.judged)
        constant = unchanging(first, list(first.expected), [each.outputs for each in others])
        generated = not reference.samples and feed.values.keys() == set(feed.generated)
        for seed in range(1, _MOST_SEEDS + 1):
            counts = seed == 1 and generated
            if not (constant or counts) or (values := other_values(feed, self._specs, seed)) is None:
                continue
            with contextlib.suppress(PerflabError):
                outputs, tried = self._run(values), True
                constant = unchanging(first, before := constant, [outputs])
                if (counts or (generated and constant != before)) and all_finite(outputs):
                    self._add_like_first(Case("on another input", values), outputs, self._own)
        return constant if tried or reference.samples > 1 else []

    def _add_like_first(self, case: Case, outputs: Outputs, trials: _Trials) -> None:
        first = self._reference.comparators[0]
        self._keep(case, outputs, self._padding(case, outputs), first.outputs.keys() - first.expected.keys(), trials)

    def _keep(self, case: Case, outputs: Outputs, padding: Padding, random: Iterable[str], trials: _Trials) -> None:
        as_usual = functools.cache(lambda: trials.as_usual(case))
        self._reference.cases.append(case)
        self._reference.comparators.append(
            Comparator(outputs, self._reference.limit, padding, trials.add(case), set(random), as_usual)
        )

    def _padding(self, case: Case, outputs: Outputs) -> Padding:
        """A last axis may be features that are as many as the positions. If so, the padding's values won't move it."""
        padding = Padding.of(case.values, masks_from_lengths(case.values, self._specs))
        for mask in padding.masks:
            arrays = {name: as_tensor(value).array for name, value in outputs.items() if name not in self._whole}
            if doubtful := {
                name: each for name, each in arrays.items() if padding.axis(mask, each.shape) == each.ndim - 1
            }:
                self._whole |= dict.fromkeys(doubtful, False)
                with contextlib.suppress(PerflabError):
                    moved = self._run(other_padding(case.values, mask))
                    for name in unchanging(Comparator(doubtful), list(doubtful), [moved]):
                        ignored = padding.ignored(name, doubtful[name])
                        self._whole[name] = len(set(doubtful[name][ignored].tolist())) > 1
        return replace(padding, whole={name for name, whole in self._whole.items() if whole})
