"""The result of tuning an application: the race of the whole, and each model's part."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import Comparison, listed
from perflab.commands.tune.application.models import NOTHING_FASTER, TOO_SMALL, Part
from perflab.commands.tune.application.racing import AS_IT_IS, TUNED, Swaps
from perflab.commands.tune.goals import allows_loss
from perflab.core import units
from perflab.core.findings import Finding, advice, as_findings, caveats, faults, notes
from perflab.core.frames import TEXT
from perflab.core.result import Result, extended
from perflab.runner.checking.summary import UNCHECKED
from perflab.timing.outcome import Outcome, against_the_clock

_MODELS = {"model": TEXT, "engine": TEXT, "calls": "int64", "total_s": float, "share": float, "budget_s": float}
_MODELS |= {"best": TEXT, "swapped": bool, "before_s": float, "after_s": float, "saved_s": float}
_MODELS |= dict.fromkeys(("ratio", "ratio_low", "ratio_high", "max_error"), float) | {"accuracy": TEXT, "outcome": TEXT}
# Of a model's own tuning, these findings hold for its winner in the code too.
_PASSED_ON = ("too few samples", "crossover", "not checked")


def decide(outcome: Outcome, swaps: Swaps) -> None:
    """Unless the whole code is shown to be faster, and its values hold, every model stays as it is."""
    verdicts = _raced(outcome, swaps, "").frame.set_index("variant")["verdict"]
    if (verdict := verdicts.get(TUNED)) != "faster":
        for part in swaps.parts:
            if part.winner and part.choice:
                part.outcome = f"{part.choice.variant.name!r} was faster alone, but the whole code's race was {verdict}"
                part.choice = part.winner = None


def _raced(outcome: Outcome, swaps: Swaps, name: str) -> Result:
    return outcome.result("tune", name, [TUNED] * swaps.values.differs)


def application_result(
    name: str, outcome: Outcome, swaps: Swaps, in_models: float, wall_s: float, problems: Sequence[Finding]
) -> Result:
    """`in_models` is the share of the code's time in which any model ran."""
    raced, parts, values, terms = _raced(outcome, swaps, name), swaps.parts, swaps.values, swaps.judge.terms
    wins = bool(swaps.winners) and outcome.measurements.ended != "interrupt"
    statuses = [values.status if len(raced.frame) > 1 else Comparison().status] * len(raced.frame)
    frame = raced.frame.assign(outputs=["match" if each == "differ" else each for each in statuses[:1]] + statuses[1:])
    tables = {"summary": frame[::-1].reset_index(drop=True) if wins else frame}
    tables["models"] = pd.DataFrame([_row(each, wins) for each in parts], columns=list(_MODELS)).astype(_MODELS)
    tuned = [(part.calls.name, part.tuned) for part in parts if part.tuned]
    for title in ("search", "accuracy"):
        found = [each.result.tables[title].assign(model=name) for name, each in tuned if title in each.result.tables]
        tables |= {title: pd.concat(found, ignore_index=True)} if found else {}
    error, limit = (each if math.isfinite(each) else None for each in (values.error, values.limit))
    meta: dict[str, Any] = {
        "application": {"runs": swaps.code.runs, "in_models": in_models, "error": error, "error_limit": limit},
        "most_gain": 1 / (1 - in_models) if in_models < 1 else None,
        "default": AS_IT_IS,
        "best": {
            part.calls.name: (part.choice or part.tuned.default).variant.describe() for part in parts if part.tuned
        },
        **{key: {part.calls.name: part.handed[key] for part in parts if part.handed} for key in ("output", "code")},
        "wall_s": wall_s,
        "versions": {key: version for _, each in tuned for key, version in each.result.meta["versions"].items()},
        "options": {"check": bool(terms), "tolerance": terms and terms.tolerance},
    }
    meta["options"]["metric"] = terms and terms.metric and terms.metric.name
    findings = [*problems, *_findings(swaps, values), *swaps.code.output.findings, *raced.findings]
    findings = against_the_clock(findings, outcome.measurements, wall_s, outcome.budget)
    return extended(replace(raced, findings=list(findings)), tables, meta)


def _row(part: Part, wins: bool) -> tuple[object, ...]:
    calls, choice, alone = part.calls, part.choice, dict[Any, Any]()
    if choice and part.tuned and choice is part.tuned.winner:
        alone = part.tuned.result.frame.iloc[0].to_dict()
    swapped, found = bool(part.winner and wins), (choice and choice.comparison) or Comparison()
    return (
        *(calls.name, calls.engine, calls.calls, calls.total_s, part.share, part.budget_s),
        *(choice and choice.variant.name, swapped, part.before_s, part.after_s if swapped else None),
        part.before_s - part.after_s if swapped else None,
        *(alone.get(key) for key in ("ratio", "ratio_low", "ratio_high")),
        *(found.error, found.account or None, "swapped in" if swapped else part.outcome),
    )


def _findings(swaps: Swaps, values: Comparison) -> Iterator[Finding]:
    judge = swaps.judge
    if values.differs:
        yield from faults("wrong", f"With the winners swapped in, {values.mismatch}.")
    elif judge.terms is None:
        yield UNCHECKED
    elif values.gaps:
        text = f"Only each model's own outputs were checked, since {listed(values.gaps)}."
        yield from caveats("not checked", f"{text} Have the code end with its answer.")
    elif swaps.found and not judge.own_metric and (left := [*sorted(judge.changing), *values.notes]):
        yield from caveats("left out", f"These change from run to run, or weren't compared: {listed(left)}.")
    for part in swaps.parts:
        name = f"`{part.calls.name}`"
        if part.outcome and part.outcome not in (NOTHING_FASTER, TOO_SMALL):
            then = f" {part.choice.variant.name!r} is swapped in instead." if part.winner and part.choice else ""
            yield from advice("model", f"{name}: {part.outcome.rstrip('.')}.{then}")
        if part.tuned:
            own = as_findings(part.tuned.result.findings) if part.choice is part.tuned.winner else []
            yield from (Finding(f"{name}: {each}", each.kind, each.weight) for each in own if each.kind in _PASSED_ON)
            yield from advice("search", *(f"{name}: {each}" for each in part.tuned.search.notes))
        if part.winner and part.winner.sizes:
            spans = [(key, *("x".join(map(str, end)) for end in ends)) for key, ends in part.winner.sizes.items()]
            shown = ", ".join(f"{key} {' to '.join(dict.fromkeys(ends))}" for key, *ends in spans[:2])
            yield from notes("sizes", f"The winner for {name} takes {shown}. Other sizes go to the original.")
    if judge.terms and not allows_loss(judge.terms):
        yield from advice("search", "Nothing lossy was tried. A --tolerance or a --metric allows quantisation.")
    yield from notes("runs", f"The code was run {units.counted(swaps.code.runs, 'time')}, with all its side effects.")
