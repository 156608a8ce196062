"""The user's code, run again and again, and the verdict on what it gives."""

import copy
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from perflab.accuracy.answers import Allowance, Answer, answer_of, changing_places, compare_answers
from perflab.accuracy.comparison import Comparison
from perflab.accuracy.metrics.custom import CustomMetric
from perflab.accuracy.metrics.protocol import TensorMetric
from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.commands.tune.goals import allows_loss
from perflab.core.awaiting import drive
from perflab.core.errors import PerflabError, summarise
from perflab.core.settings import users_settings
from perflab.core.snippet import Snippet, assigned_names
from perflab.profiling.launch import prepare
from perflab.runner.checking.terms import Terms
from perflab.timing.output import RepeatedOutput
from perflab.timing.turns import Sync, synchroniser

_UNSET = object()


class Code:
    """A cell starts each run from the variables that it first found, and in the end leaves what its first run did."""

    def __init__(self, code: Callable[[], object] | Snippet, sync: Sync | None) -> None:
        self._run, self._sync, self.runs = prepare(code), sync, 0
        self._variables = code.variables if isinstance(code, Snippet) else {}
        self._names = sorted(assigned_names(code.source)[0]) if isinstance(code, Snippet) else []
        self._before = self._after = self._assigned()
        self.output = RepeatedOutput()

    def run(self) -> tuple[float, dict[str, Any]]:
        """Its seconds, and what it gave by title: its value or, for a cell that has none, what it assigned."""
        self._restore(self._before)
        wait, self.runs = synchroniser(self._sync), self.runs + 1
        with self.output.shown() if self.runs == 1 else self.output.left_out(), users_settings():
            began = time.perf_counter()
            try:
                value: object = drive(self._run(None))  # type: ignore[arg-type]
                wait()
                seconds = time.perf_counter() - began
            finally:
                self._after = self._assigned() if self.runs == 1 else self._after
        if value is not None or not self._names:
            return seconds, {"the value": value}
        return seconds, {f"`{name}`": each for name, each in self._assigned().items() if each is not _UNSET}

    def close(self) -> None:
        self._restore(self._after)
        self.output.close()

    def _assigned(self) -> dict[str, Any]:
        return {name: self._variables.get(name, _UNSET) for name in self._names}

    def _restore(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            self._variables.pop(name, None) if value is _UNSET else self._variables.update({name: value})


@dataclass
class Judge:
    """It holds the values of a run with winners swapped in to those of the `first` run.

    `changing` are the places that differ between runs of the code as it is. `own_metric` is the user's function, if
    it takes the code's values. `rounding` is the most that the models' own rounding explains.
    """

    terms: Terms | None
    first: Answer
    value: object
    own_metric: CustomMetric | None
    changing: set[str]
    rounding: float = EXACT_TOLERANCE

    @staticmethod
    def of(terms: Terms | None, values: dict[str, Any]) -> "Judge":
        metric, value = terms and terms.metric, None
        if not isinstance(metric, CustomMetric) or not terms:
            return Judge(terms, answer_of(values) if terms else {}, None, None, set())
        try:
            value = copy.deepcopy(_whole(values))
            fits = _error(metric, value, value) <= terms.metric_limit
        except Exception:
            fits = False
        return Judge(terms, answer_of(values), value, metric if fits else None, set())

    def learn(self, values: dict[str, Any]) -> None:
        """From another run of the code as it is."""
        if self.terms:
            self.changing |= changing_places(self.first, answer_of(values))

    def compare(self, values: dict[str, Any]) -> Comparison:
        if (terms := self.terms) is None:
            return Comparison()
        if self.own_metric:
            try:
                error = _error(self.own_metric, self.value, _whole(values))
            except Exception as cause:
                raise PerflabError(f"The metric failed on the code's values: {summarise(cause)}") from cause
            mismatch = f"{self.own_metric.words} is {error:.2g}, over the limit of {terms.metric_limit:.2g}"
            return Comparison(error, terms.metric_limit, mismatch * (error > terms.metric_limit))
        named = terms.metric if isinstance(terms.metric, TensorMetric) else None
        # The user's function is of the models' outputs, and its scale says nothing of the code's values.
        is_of_models = bool(terms.metric and not named)
        tolerance = terms.metric_limit if allows_loss(terms) and not is_of_models else 0.0
        allowed = Allowance(self.rounding, tolerance, named, terms.aggregate)
        found = compare_answers(self.first, answer_of(values), allowed, self.changing)
        if is_of_models and found.differs and math.isfinite(found.error):
            return Comparison(gaps=(f"{found.mismatch}, and your metric takes only the models' outputs",))
        if math.isnan(found.error):
            why = "change from run to run" if self.changing else "are none that can be compared"
            return replace(found, gaps=found.notes or (f"the code's values {why}",))
        return found


def _whole(values: dict[str, Any]) -> object:
    return values["the value"] if "the value" in values else {key.strip("`"): each for key, each in values.items()}


def _error(metric: CustomMetric, expected: object, found: object) -> float:
    with users_settings():
        error = float(metric.function(copy.deepcopy(expected), found))
    return sys.float_info.max if math.isnan(error) else error
