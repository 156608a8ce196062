"""The model as it was given, generating greedily; and a variant's logits with those tokens forced on it.

Left to itself, a variant parts from the reference at its first other token, and nothing after that can be compared.
"""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from perflab.accuracy.comparator import Comparator
from perflab.accuracy.comparison import Comparison
from perflab.accuracy.fingerprints import Fingerprint, take_fingerprints
from perflab.accuracy.metrics.classes import Divergence, TopK
from perflab.accuracy.rounding import PRECISIONS, Perturbation
from perflab.core.errors import PerflabError
from perflab.core.spool import Spool
from perflab.engines.decoding import DecoderSpec
from perflab.engines.protocol import Engine, Settings
from perflab.engines.server import WorkerServer
from perflab.runner.checking.sampled import Answered, judge_samples
from perflab.runner.checking.sources import Run, file_source
from perflab.runner.checking.terms import Terms
from perflab.runner.checking.trials import Trials
from perflab.runner.context import Context
from perflab.workloads.generation import at_once, stepwise
from perflab.workloads.prompts import Prompts, title_of

LOGITS = "logits"
_FINGERPRINTED = 4


class Quality(NamedTuple):
    """Over all prompts: the share of tokens that are the reference's, and the mean KL divergence in nats."""

    agreement: float
    kl: float


@dataclass(frozen=True)
class Decoding:
    """A source of logits, each time in a worker of its own. With no tokens to force, it generates."""

    context: Context
    engine: Engine
    file: Path
    spec: DecoderSpec

    @contextlib.contextmanager
    def running(self, perturb: Perturbation | None = None, as_usual: bool = False) -> Iterator[Run]:
        plain = self.engine.unoptimised
        settings = Settings() if as_usual else replace(plain, level=self.engine.folding_level or plain.level)
        with self.context.pool.fresh(self.engine) as worker:
            worker.ask(WorkerServer.start, self.engine)
            if perturb:
                worker.ask(WorkerServer.load_perturbed, self.file, perturb)
            else:
                worker.ask(WorkerServer.load, self.file, settings)

            def run(values: Mapping[str, Any]) -> dict[str, Any]:
                way, forced = at_once if len(values["forced"]) else stepwise, values["forced"].tolist()
                return {LOGITS: worker.call(way, self.spec, values["rows"], int(values["count"]), forced)}

            yield run


class TokenReference:
    """`tokens` are the reference's own, by prompt. Its logits are kept on disk."""

    def __init__(self, source: Decoding, terms: Terms, prompts: Prompts) -> None:
        if isinstance(metric := copy.copy(terms.metric), TopK):
            metric.words = metric.words.replace("classes", "tokens")
        self.source, self.terms, self.prompts = source, replace(terms, metric=metric), replace(prompts, batch=1)
        self.precision = file_source(source.engine, source.file, source.context, True).traits().precision
        self.limit = terms.limit(self.precision)
        self.tokens: dict[int, list[int]] = {}
        self._logits = Spool[Any]()
        self._trials = Trials(source, PRECISIONS[self.precision].step, self._values)

    def take(
        self,
        numbers: Iterable[int],
        more: Callable[[int], bool] = lambda done: True,
        draft: Callable[[int], list[int]] = lambda number: [],
    ) -> list[int]:
        """Run it on these prompts, for as long as `more` says, and give those that it came to.

        A quicker engine may `draft` the tokens. One call shows whether they are all the reference's own.
        """
        progress, taken, numbers = self.source.context.progress, list[int](), list(numbers)
        with self.source.running() as run:
            for number in numbers:
                if taken and not more(len(taken)):
                    break
                progress.show(0, f"running the reference on prompt {len(taken) + 1} of {len(numbers)}")
                logits = run(self._feed(number, drafted := draft(number)))[LOGITS]
                if drafted and logits.argmax(-1).tolist() != drafted:
                    logits = run(self._feed(number, []))[LOGITS]
                if np.isnan(logits).any():
                    raise PerflabError(f"The model gives NaN on {title_of(number)}, so there is no reference.")
                self.tokens[number] = logits.argmax(-1).tolist()
                self._logits.append(logits)
                taken.append(number)
        self._trials = replace(self._trials, count=len(self.tokens), _made=[])
        if metric := self.terms.metric:
            metric.outputs((first := self.comparator(taken[0])).pair(first.outputs))
        return taken

    def logits(self, number: int) -> Any:
        return self._logits[list(self.tokens).index(number)]

    def comparator(self, number: int) -> Comparator:
        trials = functools.partial(self._trials.on, list(self.tokens).index(number))
        return Comparator({LOGITS: self.logits(number)}, self.limit, trials=trials)

    def judge(self, answers: Iterable[tuple[int, Any]], coarser: bool) -> Comparison:
        """`answers` are forced logits, by prompt."""

        def answered() -> Iterator[Answered]:
            for number, logits in answers:
                comparator = self.comparator(number)
                yield number, comparator.without_trials() if coarser else comparator, {LOGITS: logits}

        return judge_samples(answered(), self.terms, [LOGITS], title_of, coarser, "prompt")

    def quality(self, answers: Iterable[tuple[int, Any]]) -> Quality:
        errors = []
        for number, logits in answers:
            comparator = self.comparator(number)
            if logits.shape != comparator.outputs[LOGITS].shape:
                return Quality(np.nan, np.nan)
            pair = comparator.pair({LOGITS: logits})
            errors.append([each.errors(pair, [LOGITS])[LOGITS].mean() for each in (TopK(1), Divergence())])
        changed, kl = np.mean(errors, 0).tolist()
        return Quality(1 - changed, kl)

    def fingerprints(self) -> list[Fingerprint]:
        """Of the prompt and one cached step. Later ones could follow another token, where two nearly tie."""
        return [
            each
            for number in list(self.tokens)[:_FINGERPRINTED]
            for each in take_fingerprints(
                {"prompt": self.prompts.rows(number)}, Comparator({LOGITS: self.logits(number)[:2]}, self.limit)
            )
        ]

    def options(self) -> dict[str, Any]:
        """As `check_options`."""
        metric = self.terms.metric
        return {
            "tolerance": self.terms.metric_limit if metric else self.limit.tolerance,
            "check": True,
            "follows_noise": self.limit.follows_noise and not metric,
            "precision": self.precision,
            "metric": metric and metric.name,
            "aggregate": self.terms.aggregate,
        }

    def _values(self, place: int) -> Mapping[str, Any]:
        return self._feed(number := list(self.tokens)[place], self.tokens[number])

    def _feed(self, number: int, forced: Sequence[int]) -> Mapping[str, Any]:
        count = np.array(self.prompts.new_tokens)
        return {"rows": self.prompts.rows(number), "count": count, "forced": np.array(forced, np.int64)}
