"""The outputs that variants are held to: those of the model as given, with optimisation off."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from perflab.accuracy.comparator import Comparator, Outputs
from perflab.accuracy.comparison import Comparison, over_cases, worst_of
from perflab.accuracy.fingerprints import Fingerprint, take_fingerprints
from perflab.accuracy.metrics.max_error import Limit
from perflab.accuracy.padding import Padding
from perflab.accuracy.rounding import PRECISIONS
from perflab.accuracy.tensors import as_tensor
from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.core.spool import Spool
from perflab.engines.protocol import InputSpec
from perflab.runner.checking.cases import (
    Case,
    masks_from_lengths,
    more_cases,
    other_padding,
    other_values,
    outputs_or_refusal,
    second_size,
)
from perflab.runner.checking.gaps import all_finite, branch_gaps, gaps_in, unchanging
from perflab.runner.checking.sampled import SampledReference, judge_samples
from perflab.runner.checking.sources import Run, Source
from perflab.runner.checking.terms import NO_CHECK, Terms
from perflab.runner.checking.trials import Trials
from perflab.workers.worker import WorkerError
from perflab.workloads.inputs.feed import Feed, make_feed
from perflab.workloads.samples.mix import Samples

_MOST_SEEDS = 3
_FINGERPRINTED = 8
_ENOUGH_LABELS, _MOST_FOR_LABELS = 200, 32


class Answers(NamedTuple):
    """A variant's outputs, or what it raised: on each case, with None for one that it was spared, and on samples."""

    own: Sequence[Outputs | PerflabError | None]
    sampled: Iterable[tuple[int, Outputs | PerflabError]] = ()


@dataclass
class Reference:
    """`cases` start with the feed, and `comparators` go with them. Where there is a `sampled` reference,
    the feed is not judged, and no cases are made of it. `measured` are the outputs that a metric takes.

    `gaps` are clauses on why a match proves little, and `findings` sentences on cases that had to be left out.
    """

    feed: Feed
    precision: str
    terms: Terms
    cases: list[Case] = field(default_factory=list)
    comparators: list[Comparator] = field(default_factory=list)
    sampled: SampledReference | None = None
    measured: list[str] = field(default_factory=list)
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
        return range(1 if self.sampled else 0, len(self.cases))

    def probes(self) -> Iterator[tuple[Case, Comparator]]:
        """For a check that is too slow to make on every sample."""
        yield from ((self.cases[number], self.comparators[number]) for number in self.judged)
        yield from self.sampled.few() if self.sampled else ()

    def feeds(self) -> list[Mapping[str, Any]]:
        """For finding the branches that no input takes."""
        return [
            *(self.cases[each].values for each in self.judged),
            *(self.sampled.samples.held if self.sampled else ()),
        ]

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
            comparator = self.comparators[number].without_trials() if self.terms.metric else self.comparators[number]
            found = comparator.compare(outputs, coarser).on(case.label)
            return found.needing_all() if self.terms.needs_all else found
        if case.is_for_other_graphs and not self.terms.needs_all:
            return Comparison(notes=(f"it can't be run {case.label}, as the original can",))
        if case.resized and fixed_shapes and not case.optional:
            return Comparison(gaps=(f"it can't be run {case.label}",))
        failure = Comparison.of_failure(outputs, self.limit.tolerance)
        return Comparison() if case.optional and not case.resized else failure.on(case.label)

    def ask(self, run: Run, first: Mapping[str, Any], spared: bool = False, only: Sequence[int] = ()) -> Answers:
        """`first` stands for the feed, and has only the inputs that the variant takes. `only` picks samples.

        A variant that is `spared` is the model with other settings, and is not run at other sizes.
        """
        rest = (
            None if case.is_for_other_graphs and spared else outputs_or_refusal(run, case, first)
            for case in self.cases[1:]
        )
        own, sampled = [run(first), *rest], self.sampled
        if sampled is None:
            return Answers(own)
        numbers = only or sampled.numbers
        return Answers(own, Spool((each, outputs_or_refusal(run, sampled.case(each), first)) for each in numbers))

    def judge(self, answers: Answers, fixed_shapes: bool = False, coarser: bool = False) -> Comparison:
        """A metric is meant for the user's own data. In cases of perflab's making, only a broken output counts."""
        gaps, sampled = Comparison(gaps=tuple(self.gaps)), self.sampled
        if not sampled and not self.terms.metric:
            return over_cases([*self.by_case(answers, fixed_shapes, coarser), gaps])
        title: Callable[[int], str] = sampled.samples.title if sampled else lambda number: ""
        answered: Iterable[Any] = [(0, self.comparators[0], answers.own[0])]
        if sampled:
            answered = ((number, sampled.comparator(number), outputs) for number, outputs in answers.sampled)
        found = judge_samples(answered, self.terms, self.measured, title, coarser)
        others = self.by_case(answers, fixed_shapes, coarser)[0 if sampled else 1 :]
        if faulty := [each for each in others if each.differs and (math.isinf(each.error) or not self.terms.metric)]:
            return found if found.differs else replace(faulty[0], scores=found.scores, metric=math.inf)
        return replace(found, gaps=worst_of([found, *others, gaps]).gaps)

    def by_case(self, answers: Answers, fixed_shapes: bool = False, coarser: bool = False) -> list[Comparison]:
        return [self.compare(number, answers.own[number], fixed_shapes, coarser) for number in self.judged]

    def fingerprints(self, with_samples: bool = False) -> list[Fingerprint]:
        own = list(zip(self.cases, self.comparators, strict=True))
        own += itertools.islice(self.sampled.few(), _FINGERPRINTED) if self.sampled and with_samples else ()
        found = [each for case, comparator in own for each in take_fingerprints(case.values, comparator)]
        return list({(each.inputs, each.output): each for each in found}.values())


def reference_of(
    source: Source,
    progress: Progress,
    specs: list[InputSpec],
    inputs: object,
    shapes: object,
    terms: Terms,
    samples: Samples | None = None,
) -> Reference:
    """On the inputs and shapes as the user gave them."""
    progress.show(0, "running the reference")

    def more(feed: Feed) -> list[Case]:
        return [replace(case, optional=True)] if (case := second_size(feed, specs)) else []

    try:
        return take_reference(
            source, specs, functools.partial(make_feed, specs, inputs, shapes), terms, samples, more, progress
        )
    except WorkerError as error:
        raise PerflabError(f"The model failed with optimisation off, so there is no reference. {error}") from None


def take_reference(
    source: Source,
    specs: list[InputSpec],
    feed: Callable[[bool], Feed],
    terms: Terms,
    samples: Samples | None = None,
    more: Callable[[Feed], Iterable[Case]] = lambda feed: (),
    progress: Progress | None = None,
) -> Reference:
    """`feed(positive)` makes the input. `more` gives cases of the caller's own, such as another size."""
    traits = source.traits()
    with source.running() as run:
        first, outputs = _first(run, feed)
        reference = Reference(first, traits.precision, terms)
        taking = _Taking(reference, source, specs, run)
        taking.add(Case("", first.values), outputs)
        if terms.metric and (comparator := reference.comparators[0]).expected:
            reference.measured = terms.metric.outputs(comparator.pair(outputs))
        if samples:
            taking.add_samples(samples, progress)
        else:
            for case in (*more_cases(first, specs, traits), *more(first)):
                taking.attempt(case)
            taking.add_more_labels(first)
        judged = [comparator for _, comparator in reference.probes()]
        constant = taking.constant_outputs(Feed(samples[samples.few[0]], (), {}) if samples else first, judged)
    reference.gaps = gaps_in(judged if samples else reference.comparators, constant)
    if traits.branches:
        reference.gaps += branch_gaps(lambda: source.untaken_branches(reference.feeds()))
    return reference


def with_case(reference: Reference, source: Source, specs: list[InputSpec], case: Case) -> Reference:
    """A copy with one more case at its end. It raises if the model rejects the case."""
    longer = replace(reference, cases=[*reference.cases], comparators=[*reference.comparators])
    with source.running() as run:
        _Taking(longer, source, specs, run).add_like_first(case, run(case.values))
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


class _Taking:
    """Fills a reference while its model is loaded."""

    def __init__(self, reference: Reference, source: Source, specs: list[InputSpec], run: Run) -> None:
        self._reference, self._specs, self._run = reference, specs, run
        self._source, self._step, added = source, PRECISIONS[reference.precision].step, len(reference.cases)
        self._trials = Trials(source, self._step, lambda place: reference.cases[added + place].values)
        self._whole: dict[str, bool] = {}

    def add(self, case: Case, outputs: Outputs) -> None:
        padding = self._padding(case, outputs)
        again, plain = self._run(case.values), Comparator(outputs, self._reference.limit, padding)
        random = [name for name in outputs if plain.compare_one(name, again.get(name)).differs]
        self._keep(case, outputs, padding, random)

    def add_samples(self, samples: Samples, progress: Progress | None) -> None:
        reference = self._reference
        reference.sampled = sampled = SampledReference(samples, self._source, reference.limit, self._step, self._random)
        for number in range(len(samples)):
            if progress:
                progress.show(0, f"running the reference on sample {number + 1:,} of {len(samples):,}")
            try:
                outputs = self._run((case := sampled.case(number)).values)
            except PerflabError as error:
                error.args = (f"The model itself fails on {samples.title(number)}. {error}",)
                raise
            sampled.keep(outputs, self._padding(case, outputs))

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
                        self.add_like_first(Case("on another input", values), self._run(values))

    def constant_outputs(self, feed: Feed, judged: list[Comparator]) -> list[str]:
        """Those that stay the same for other inputs. A second generated input is one more case, too."""
        reference, tried = self._reference, False
        first, *others = judged
        constant = unchanging(first, list(first.expected), [each.outputs for each in others])
        generated = not reference.sampled and feed.values.keys() == set(feed.generated)
        for seed in range(1, _MOST_SEEDS + 1):
            counts = seed == 1 and generated
            if not (constant or counts) or (values := other_values(feed, self._specs, seed)) is None:
                continue
            with contextlib.suppress(PerflabError):
                outputs, tried = self._run(values), True
                constant = unchanging(first, before := constant, [outputs])
                if (counts or (generated and constant != before)) and all_finite(outputs):
                    self.add_like_first(Case("on another input", values), outputs)
        return constant if tried or (reference.sampled and others) else []

    def add_like_first(self, case: Case, outputs: Outputs) -> None:
        self._keep(case, outputs, self._padding(case, outputs), self._random)

    @property
    def _random(self) -> set[str]:
        first = self._reference.comparators[0]
        return first.outputs.keys() - first.expected.keys()

    def _keep(self, case: Case, outputs: Outputs, padding: Padding, random: Iterable[str]) -> None:
        trials = self._trials
        perturbed, as_usual = (
            functools.partial(trials.on, trials.count),
            functools.partial(trials.as_usual, trials.count),
        )
        trials.count += 1
        self._reference.cases.append(case)
        self._reference.comparators.append(
            Comparator(outputs, self._reference.limit, padding, perturbed, set(random), functools.cache(as_usual))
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
