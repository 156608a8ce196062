"""From code to its models, to their winners, to the race of the whole."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from pathlib import Path

from perflab.commands.tune.application.code import Code, Judge
from perflab.commands.tune.application.models import NO_TIME_LEFT, TOO_SMALL, Part, terms_for_models
from perflab.commands.tune.application.racing import AS_IT_IS, TUNED, Swaps
from perflab.commands.tune.application.result import application_result, decide
from perflab.commands.tune.tuning import TunePlan
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.files import as_path
from perflab.core.findings import caveats, faults
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.progress import Progress
from perflab.core.result import Result, drop_partial
from perflab.core.snippet import Snippet, title_of
from perflab.engines.noticing import ModelWatch
from perflab.engines.onnxruntime.builds import warn_of_clash
from perflab.engines.swapping import attach_winners
from perflab.models.recorded import attach
from perflab.timing.measurements import Measurements
from perflab.timing.outcome import Outcome

_LEAST_SHARE, _LEAST_BUDGET_S = 0.02, 3.0
# The whole code gets this share of the budget, or the time of so many runs if that is more, up to a limit.
_SHARE_FOR_THE_WHOLE, _RUNS_FOR_THE_WHOLE, _MOST_FOR_THE_WHOLE = 0.22, 24, 0.6
_FEWEST_RUNS = 12
_SHARE_FOR_PARTS, _MOST_PAIRS = 0.15, 3
_HANDOVER_S = 1.0


def tune_application(given: Callable[[], object] | Snippet, plan: TunePlan, timeout: float) -> Result:
    """`plan` has the options, and no model. An interrupt in the last race carries it, with nothing to apply."""
    began, race = time.monotonic(), plan.race
    folder = None if plan.output is None else _folder(plan.output)
    warn_of_clash()

    def left_s() -> float:
        return race.budget - (time.monotonic() - began)

    with contextlib.ExitStack() as stack:
        progress = stack.enter_context(Progress("tune"))
        code = stack.enter_context(contextlib.closing(Code(given, race.sync)))
        progress.show(0, "running the code, which will be run many times")
        judge = Judge.of(race.terms, code.run()[1])
        with ModelWatch() as watch:
            run_s, values = code.run()
        judge.learn(values)
        parts = _parts(watch, run_s, race.budget)
        terms = terms_for_models(race.terms, bool(judge.own_metric))
        for_models = dataclasses.replace(plan, race=dataclasses.replace(race, terms=terms, sync=None), output=None)
        reserved_s = min(_RUNS_FOR_THE_WHOLE * run_s, _MOST_FOR_THE_WHOLE * race.budget)
        reserved_s = max(reserved_s, _SHARE_FOR_THE_WHOLE * race.budget)
        for place, part in enumerate(parts):
            shares = sum(each.share for each in parts[place:] if each.share >= _LEAST_SHARE) or part.share
            seconds = (left_s() - reserved_s) * part.share / shares
            if place and (part.share < _LEAST_SHARE or seconds < _LEAST_BUDGET_S):
                is_small = part.share < _LEAST_SHARE
                part.outcome = TOO_SMALL if is_small else NO_TIME_LEFT
                continue
            part.budget_s = max(seconds, min(_LEAST_BUDGET_S, race.budget))

            def watcher(done: float, doing: str, name: str = part.calls.name) -> None:
                progress.show(1 - left_s() / race.budget, f"{name}, {doing}")

            try:
                with usual_pandas_options():
                    part.tune(for_models, timeout, stack, watcher)
            except BaseException as error:
                drop_partial(error)
                raise
        if not any(part.tuned for part in parts):
            raise PerflabError(f"{parts[0].calls.name!r} was {parts[0].outcome}")
        swaps = Swaps(code, judge, parts, run_s, progress)
        swaps.choose()
        swaps.time_parts(max(1, min(_MOST_PAIRS, int(_SHARE_FOR_PARTS * left_s() / run_s / 2))))
        measurements = Measurements([AS_IT_IS, *[TUNED] * bool(swaps.winners)], by_process=False)
        outcome, problems = Outcome(measurements, race.budget, race.margin), caveats("models", *watch.troubles)
        in_models = min(1.0, watch.busy_s / run_s)

        @usual_pandas_options()
        def result() -> Result:
            return application_result(title_of(given), outcome, swaps, in_models, time.monotonic() - began, problems)

        with outcome.watch(result, progress):
            swaps.race(measurements, left_s() - _HANDOVER_S, race.margin)
        with usual_pandas_options():
            decide(outcome, swaps)
        for part in parts:
            try:
                part.hand_over(folder)
            except PerflabError as error:
                problems += faults("not handed over", f"The winner for {part.calls.name} was not handed over. {error}")
        tuned = result()
    attach(tuned, [part.calls for part in parts])
    attach_winners(tuned, swaps.winners)
    return tuned


def _folder(given: object) -> Path:
    if (folder := as_path(given, "output")).is_file() or folder.suffix.lower() == ".onnx":
        raise PerflabError(f"Code may have several models, so --output names a folder for them, not {folder.name!r}.")
    return folder


def _parts(watch: ModelWatch, run_s: float, budget: float) -> list[Part]:
    """The heaviest first."""
    if not (models := sorted((each for each in watch.models if each.calls), key=lambda each: -each.total_s)):
        unseen = "Calls in other processes, or that a cache answers, are not seen. `profile` shows where its time goes."
        raise PerflabError(" ".join(["The code called no model in its second run.", *watch.troubles, unseen]))
    if _FEWEST_RUNS * run_s > max(budget, 2 * _LEAST_BUDGET_S):
        needed = math.ceil(_RUNS_FOR_THE_WHOLE * run_s / _MOST_FOR_THE_WHOLE)
        raise PerflabError(
            f"The code takes {units.seconds(run_s, 2)}, and is to be run at least {_FEWEST_RUNS} times. "
            f"Give it less to do, or pass --budget {needed}."
        )
    whole_s = max(run_s, sum(each.total_s for each in models))
    return [Part(each, each.total_s / whole_s, before_s=each.total_s) for each in models]
