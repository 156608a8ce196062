"""What `tune` adds to the result of its last race: the winner, all that was tried, and the front."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from statistics import median

import numpy as np
import pandas as pd

from perflab.accuracy.scores import WORST
from perflab.commands.tune.goals import Goal
from perflab.commands.tune.search import Search
from perflab.core import units
from perflab.core.findings import advice, caveats, faults
from perflab.core.frames import TEXT
from perflab.core.result import Result, extended
from perflab.models.variants import Variant
from perflab.runner.group import PreparedVariant
from perflab.timing.screening import Screening
from perflab.workloads.inputs.shapes import show_shapes

_TRIED = {"variant": TEXT, "engine": TEXT, **dict.fromkeys(("ratio", "max_error", "metric", "peak_rss_bytes"), float)}
_TRIED |= {"lossy": bool, "outcome": TEXT, "workers": "int64", "error": TEXT}
# Below this, errors are the rounding of float32, and no reason to prefer one set-up.
_ROUNDING = 1e-5


def with_search(race: Result, search: Search, finalists: dict[str, PreparedVariant]) -> tuple[Result, PreparedVariant]:
    """The result with the winner's row first, and the winner."""
    reference = search.fixture.reference
    default, best = next(iter(finalists.values())), next(reversed(finalists.values()))
    verdicts = dict(zip(race.frame["variant"], race.frame["verdict"], strict=True))
    usable = [each for each in (default, best) if verdicts[each.variant.name] != "failed" and search.holds(each)]
    wins = best in usable and (verdicts[best.variant.name] == "faster" or default not in usable)
    winner, frame, moves = best if wins else default, race.frame, search.moves
    options = {"memory_bytes": moves.goal.memory_bytes}
    metric = bool(reference and (reference.terms.metric or reference.terms.aggregate != WORST))
    tables = {"summary": frame[::-1].reset_index(drop=True) if wins else frame}
    tables |= tried_tables(search.screening, search.members, moves.goal, moves.is_lossy, metric)
    meta = {"best": winner.variant.describe(), "default": default.variant.name, "options": options}
    findings = [*advice("search", *_findings(search, tables["search"], winner, bool(usable))), *race.findings]
    return extended(replace(race, findings=findings), tables, meta), winner


def tried_tables(
    screening: Screening,
    members: Mapping[str, PreparedVariant],
    goal: Goal,
    is_lossy: Callable[[Variant], bool],
    has_metric: bool,
) -> dict[str, pd.DataFrame]:
    scores, rows = {name: score for name in members if math.isfinite(score := screening.score(name))}, []
    base = next(iter(scores.values()), math.nan)
    for name, prepared in members.items():
        failure = screening.measurements.failures.get(name)
        faults = {
            "failed": failure,
            "out of time": name not in scores,
            "wrong": prepared.is_wrong,
            "too large": not goal.fits(prepared),
            "dropped": name in screening.dropped,
        }
        rows.append(
            (
                name,
                prepared.variant.engine.name,
                math.exp(scores.get(name, math.nan) - base),
                prepared.comparison.error if prepared.comparison else None,
                prepared.comparison.metric if prepared.comparison else None,
                median(prepared.peak_bytes) if prepared.peak_bytes else None,
                is_lossy(prepared.variant),
                next((word for word, found in faults.items() if found), "measured"),
                screening.runs_of(name),
                failure.cause if failure else None,
            )
        )
    table = pd.DataFrame(rows, columns=list(_TRIED)).astype(_TRIED)
    tried = table.sort_values("ratio", kind="stable", ignore_index=True).drop(columns=["metric"] * (not has_metric))
    return {"search": tried, "front": _front(tried, "metric" if has_metric else "max_error")}


def _front(tried: pd.DataFrame, error: str) -> pd.DataFrame:
    """From the fastest on, each set-up whose error is below that of all faster ones."""
    timed = tried[np.isfinite(tried["ratio"]) & np.isfinite(tried[error])]
    errors = timed[error].clip(lower=_ROUNDING if error == "max_error" else None)
    return timed[errors < errors.cummin().shift(fill_value=math.inf)].reset_index(drop=True)


def _findings(search: Search, tried: pd.DataFrame, winner: PreparedVariant, usable: bool) -> Iterator[str]:
    moves, fixture = search.moves, search.fixture
    cap = moves.goal.memory_bytes
    if not usable:
        limit = f" within {units.size(cap)}" if cap else ""
        yield from faults(
            "no winner",
            f"Nothing that was tried runs right{limit}, so the answer is the default, which doesn't either.",
        )
    elif cap and not moves.goal.fits(search.members.get(moves.default.name, winner)):
        yield f"The default needs more than {units.size(cap)}, so the winner is the fastest that doesn't."
    sampled = bool(fixture.samples)
    if tried["lossy"].any() and fixture.feed.generated and not sampled:
        yield (
            f"{'The winner is lossy. ' * moves.is_lossy(winner.variant)}An error on generated inputs says little about "
            "a lossy pass. Before you ship one, pass real data with --samples, and your own measure with --metric."
        )
    elif moves.is_lossy(winner.variant) and not sampled:
        yield "The winner is lossy, and its error is that on one input. Pass more with --samples."
    if moves.is_static(winner.variant):
        shapes = show_shapes(fixture.feed.values)
        yield from caveats(
            "static shapes", f"The winner takes only these shapes: {shapes}. --no-static rules that out."
        )
    for row in tried[(tried["outcome"] == "wrong") & tried["lossy"]][:1].to_dict("records"):
        if row["ratio"] < 0.9 * tried.loc[tried["outcome"].isin(["measured", "dropped"]), "ratio"].min():
            error = row.get("metric", row["max_error"])
            yield f"{row['variant']!r} looked faster still, at an error of {error:.2g}, which is over the tolerance."
    if not moves.lossy and fixture.reference:
        yield "Nothing lossy was tried. A --tolerance of 0.001 or more allows quantisation."
    if not search.exhausted:
        yield "The budget ended the search before it had tried every likely change."
    yield from search.notes
