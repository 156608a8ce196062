"""The reference on the user's samples, and the verdict on a variant's outputs for them. Neither is held in memory."""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from perflab.accuracy.comparator import Comparator, Outputs
from perflab.accuracy.comparison import Comparison, worst_of
from perflab.accuracy.metrics.max_error import Limit
from perflab.accuracy.padding import Padding
from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.accuracy.scores import WORST, Score, Scores
from perflab.core.errors import PerflabError
from perflab.core.spool import Spool
from perflab.runner.checking.cases import Case
from perflab.runner.checking.sources import Source
from perflab.runner.checking.terms import Terms
from perflab.runner.checking.trials import Trials
from perflab.workloads.samples.mix import Samples

# A sample's number, the reference on it, and a variant's outputs or what it raised.
Answered = tuple[int, Comparator, Outputs | PerflabError]


class SampledReference:
    """`keep` is given the outputs on each sample in turn. Those that are `random` aren't compared."""

    def __init__(self, samples: Samples, source: Source, limit: Limit, step: float, random: Collection[str]) -> None:
        self.samples, self._limit, self._random = samples, limit, random
        self._kept = Spool[tuple[Outputs, Padding]]()
        # Most faults show on the first few, and then the others need no trials.
        few = set(samples.few)
        parts = [samples.few, [number for number in range(len(samples)) if number not in few]]
        self.numbers = [*parts[0], *parts[1]]
        self._trials: dict[int, tuple[Trials, int]] = {}
        for part in parts:
            trials = Trials(source, step, functools.partial(self._values, part), len(part))
            self._trials |= {number: (trials, place) for place, number in enumerate(part)}

    def keep(self, outputs: Outputs, padding: Padding) -> None:
        self._kept.append((outputs, padding))

    def case(self, number: int) -> Case:
        return Case(f"on {self.samples.title(number)}", self.samples[number])

    def comparator(self, number: int) -> Comparator:
        (outputs, padding), (trials, place) = self._kept[number], self._trials[number]
        perturbed, as_usual = functools.partial(trials.on, place), functools.partial(trials.as_usual, place)
        return Comparator(outputs, self._limit, padding, perturbed, self._random, functools.cache(as_usual))

    def few(self) -> Iterator[tuple[Case, Comparator]]:
        return ((self.case(number), self.comparator(number)) for number in self.samples.few)

    def _values(self, numbers: Sequence[int], place: int) -> Outputs:
        return self.samples[numbers[place]]


def judge_samples(
    answered: Iterable[Answered],
    terms: Terms,
    judged: list[str],
    title: Callable[[int], str],
    coarser: bool,
    noun: str = "sample",
) -> Comparison:
    """`judged` are the outputs that the metric takes, if there is one."""
    metric, each, rows, answers, is_wrong = terms.metric, list[Comparison](), list[Score](), 0, False
    is_plain = not metric and terms.aggregate == WORST
    for number, comparator, outputs in answered:
        found = _compare(comparator if is_plain and not is_wrong else comparator.without_trials(), outputs, coarser)
        found = found.needing_all() if terms.needs_all else found
        errors = {name: error for name, error in found.by_output.items() if not math.isnan(error)}
        if metric and not math.isinf(found.error) and not isinstance(outputs, PerflabError):
            by_row = metric.errors(comparator.pair(outputs), judged)
            errors = {
                name: float(own.max() if terms.aggregate == WORST else own.mean()) for name, own in by_row.items()
            }
            answers += metric.is_rate * max(map(len, by_row.values()), default=0)
            found = found if errors else found.needing_all()
        if math.isinf(found.error):
            spoilt = [name for name, error in errors.items() if math.isinf(error)]
            errors = dict.fromkeys(spoilt or found.missing or list(comparator.outputs)[:1], math.inf)
        rows += [Score(number, name, error) for name, error in errors.items()]
        each.append(replace(found, by_output={}).on(title(number) and f"on {title(number)}"))
        is_wrong |= found.differs
    whole = worst_of(each)
    # One sample that proves little takes nothing from the others.
    whole = whole if all(one.gaps for one in each) else replace(whole, gaps=())
    if not rows:
        return whole
    limit = terms.metric_limit if metric else whole.limit
    words = metric.words if metric else "the max error"
    scores = Scores(sorted(rows), words, terms.aggregate, limit, answers, whole.error <= EXACT_TOLERANCE, noun)
    whole = replace(whole, limit=limit, scores=scores, metric=scores.figure if not is_plain else math.nan)
    if math.isinf(whole.error):
        return whole
    is_over = whole.differs if is_plain else scores.figure > limit
    account = scores.clause(title(scores.worst), is_over)
    if is_plain and is_over:
        return replace(whole, mismatch=f"{whole.mismatch} (the worst of {len(each):,} {noun}s)")
    return replace(whole, account=account, mismatch=account * is_over)


def _compare(comparator: Comparator, outputs: Outputs | PerflabError, coarser: bool) -> Comparison:
    if isinstance(outputs, PerflabError):
        return Comparison.of_failure(outputs, comparator.limit.tolerance)
    return comparator.compare(outputs, coarser)
