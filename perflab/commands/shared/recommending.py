"""What a race, or a model that was only written, recommends on a report's first page."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import DIFFER, MATCH
from perflab.commands.shared.generation_view import in_words, is_generation
from perflab.commands.shared.mix_view import judged_time, ratio_basis
from perflab.commands.shared.ratios import (
    BROKEN,
    caveat_of,
    gain_texts,
    is_generated,
    is_unsure,
    meta_in_words,
    rows_in_words,
    verdict_cell,
)
from perflab.core import units
from perflab.core.doubts import is_crowded
from perflab.core.environment import engine_in_words
from perflab.core.result import Result, cut_short
from perflab.models.sources import short_label
from perflab.reports.recommendation import Bar, Recommendation, Stance

Row = Mapping[Any, Any]
_MOST_BARS = 6
_NO_GAIN = "None is proven."


def subject_of(result: Result) -> str:
    return short_label(result.meta["model"]) if result.meta.get("model") else result.name


def race_recommendation(result: Result) -> Recommendation | None:
    """The fastest row that is proven both faster and right, or else the baseline. A lone row recommends nothing."""
    frame = result.tables["summary"]
    rows = frame.to_dict("records")
    base = next((row for row in rows if row["variant"] == result.meta.get("default")), rows[0])
    rivals = sorted((row for row in rows if row is not base), key=_rank)
    if not rivals:
        return None
    subject, name = subject_of(result), repr(base["variant"])
    proven = [row for row in rivals if _is_proven(row)]
    fair = (row for row in proven if not (is_crowded(result) and row["threads"] < base["threads"]))
    best = None if cut_short(result) else next(fair, None)
    refuted = (row for row in rows if row["verdict"] in (*BROKEN, "slower"))
    kept = Recommendation(
        Stance.KEEP,
        subject,
        f"For {subject}, keep {name}." if "model" in result.meta else f"Keep {name}.",
        " ".join([_NO_GAIN, *(_why_not(row, result) for row in rivals[:2])]),
        _accuracy(result, frame[frame["variant"] == base["variant"]]),
        bars_of(result, [base, *rivals], [row["variant"] for row in (base, *rivals)]),
        f"{'decoding ' * is_generation(result)}speed over {name}",
        on_real_data=not is_generated(result),
        is_main="model" in result.meta,
        refuted=frozenset(_setup(result, row) for row in refuted),
    )
    if best:
        return _changed(kept, result, base, best, frame)
    if base["verdict"] in BROKEN:
        action = f"Don't use {subject} as {name}: it {BROKEN[base['verdict']]}."
        return replace(kept, stance=Stance.STOP, action=action, setup=_setup(result, base))
    if cut_short(result) or proven:
        return replace(kept, stance=Stance.AGAIN, action=f"Measure {subject} again before you decide.", gain=_NO_GAIN)
    return kept


def _changed(kept: Recommendation, result: Result, base: Row, best: Row, frame: pd.DataFrame) -> Recommendation:
    name, engines = repr(best["variant"]), [_engine(result, row) for row in (base, best)]
    against = repr(base["variant"]) + engines[0] * (engines[0] != engines[1])
    if is_generation(result):
        rates = (units.rate(row["tokens_per_s"], 2) for row in (base, best))
        gain = f"Against {against}, it {in_words(best)}. Tokens a second go from {' to '.join(rates)}."
    else:
        (word, before), (_, after) = judged_time(result, base), judged_time(result, best)
        speed, interval = gain_texts(best)
        basis = ratio_basis(result).replace("over the mix", "on your samples")
        gain = f"{speed} times as fast as {against}{basis}{f' (95% interval: {interval})' * bool(interval)}."
        gain += f" The {word} time goes from {units.seconds(before, 2)} to {units.seconds(after, 2)}."
    return replace(
        kept,
        stance=Stance.CHANGE,
        action=f"Run {kept.subject} as {name}{engines[1]}."
        if "model" in result.meta
        else f"Use {name} in place of {base['variant']!r}.",
        gain=gain,
        accuracy=_accuracy(result, own := frame[frame["variant"] == best["variant"]]),
        is_unsure=is_unsure(own, result),
        speed=1 / best["ratio"],
        setup=_setup(result, best),
    )


def search_recommendation(result: Result, accuracy: str = "") -> Recommendation:
    """For a command that looks for a better set-up, and may hand one over."""
    meta, subject = result.meta, subject_of(result)
    found = race_recommendation(result) if "summary" in result.tables else None
    if found is None and cut_short(result):
        return Recommendation(Stance.AGAIN, subject, f"Search again for {subject}.", _NO_GAIN, "")
    if found is None:
        gain = f"{_NO_GAIN} The search found nothing faster within the accuracy limit."
        action, accuracy = f"Keep {subject} as it is.", rows_in_words(result.frame, result)
        return Recommendation(Stance.KEEP, subject, action, gain, accuracy, on_real_data=not is_generated(result))
    if found.stance != Stance.CHANGE:
        return found
    if isinstance(output := meta.get("output"), str) and output != meta.get("model"):
        engine = engine_in_words(meta["best"], meta["versions"])
        name, threads = found.bars[1].name, meta["best"].get("threads")
        engine += f" with {units.counted(threads, 'thread')}" if threads and "threads" not in name else ""
        action = f"Replace {subject} with {short_label(output)!r}, run on {engine}."
        found = replace(
            found, action=action, gain=f"As {name!r}, it is {found.gain}" if found.gain[0].isdigit() else found.gain
        )
    return replace(found, accuracy=accuracy or found.accuracy)


def written_recommendation(result: Result) -> Recommendation | None:
    """For a command that writes a model and doesn't time it."""
    if not isinstance(output := result.meta.get("output"), str):
        return None
    action = f"Race {short_label(output)!r} against {subject_of(result)} before you replace it."
    return Recommendation(Stance.LOOK, subject_of(result), action, "It was not measured.", meta_in_words(result))


def bars_of(result: Result, rows: Sequence[Row], names: Sequence[str]) -> list[Bar]:
    bars = []
    for row, name in zip(rows[:_MOST_BARS], names, strict=False):
        cell, ratio = verdict_cell(row), 1.0 if row["verdict"] == "baseline" else row["ratio"]
        time = units.seconds(judged_time(result, row)[1], 2)
        time = f"{units.rate(row['tokens_per_s'], 2)} tokens/s" if "tokens_per_s" in row and time else time
        speed, low, high = (1 / each if each else math.inf for each in (ratio, row["ratio_high"], row["ratio_low"]))
        # Another answer is no speed-up, and its bar might dwarf the real ones.
        speed = math.nan if row["verdict"] == "wrong" or row.get("outputs") == DIFFER else speed
        bars.append(Bar(name, speed, low, high, ", ".join(filter(None, [time, cell.text])), cell.tone or "plain"))
    return bars if any(math.isfinite(bar.speed) for bar in bars) else []


def _is_proven(row: Row) -> bool:
    return row["verdict"] == "faster" and row.get("outputs") == MATCH and not caveat_of(row)


def _rank(row: Row) -> tuple[bool, float]:
    return not _is_proven(row), math.inf if math.isnan(row["ratio"]) else row["ratio"]


def _why_not(row: Row, result: Result) -> str:
    name = repr(row["variant"])
    if row["verdict"] in BROKEN:
        return f"{name} {BROKEN[row['verdict']]}."
    if row["verdict"] == "faster":
        why = "gives another value" if row.get("outputs") == DIFFER else "is not shown to give the same answers"
        return f"{name} takes less time, but {caveat_of(row) or why}."
    words = {"slower": "is slower", "same": "takes the same time"}.get(row["verdict"], "can't be told apart yet")
    return f"{name} {words}{' in decoding' * is_generation(result)}."


def _accuracy(result: Result, row: pd.DataFrame) -> str:
    if "max_error" not in row:
        return "The values match." * _is_proven(row.iloc[0].to_dict())
    said = rows_in_words(row, result)
    return said + " The inputs were generated." * (bool(said) and is_generated(result) and "generated" not in said)


def _engine(result: Result, row: Row) -> str:
    setup = result.meta.get("variants", {}).get(row["variant"])
    return f" on {engine_in_words(setup, result.meta['versions'])}" if setup else ""


def _setup(result: Result, row: Row) -> str:
    own = result.meta.get("variants", {}).get(row["variant"], row["variant"])
    return json.dumps([subject_of(result), own], sort_keys=True)
