"""What the history shows of a result beyond its row in the store. All of it follows from the result."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import pandas as pd

from perflab.core.doubts import doubts_of
from perflab.core.findings import Weight, as_findings
from perflab.core.frames import TEXT
from perflab.core.paths import whole_text
from perflab.core.result import Result, cut_short
from perflab.store.circumstances import Circumstances, circumstances_of, shapes_in_words
from perflab.store.entries import OTHER_VALUE, PROFILED, SHORTEST_ID, Entry, Headline, all_headlines, first_headlines

# Raise it whenever `facts_of` would give something else for a result that is stored already.
VERSION = 1
FAULTS = ("wrong", "failed", OTHER_VALUE)
_MOST_WORDS = 50
_TIME = "datetime64[us, UTC]"


class Facts(NamedTuple):
    """A row of the index, as it lies there.

    `value`, `unit` and `label` are those of the first headline. `caveat` says why it is no plain figure, if it isn't.
    `status` is a list such as `1 wrong, 2 faster`, and `doubts` are the sentences that qualify the result's headline.
    """

    ended: str = ""
    status: str = ""
    doubts: str = ""
    shape: str = ""
    engine: str = ""
    value: float = 0.0
    unit: str = ""
    label: str = ""
    caveat: str = ""
    searched: str = ""
    headlines_json: str = "[]"
    circumstances_json: str = "{}"

    @property
    def headlines(self) -> list[Headline]:
        return msgspec.json.decode(self.headlines_json, type=list[Headline])

    @property
    def circumstances(self) -> Circumstances:
        return msgspec.json.decode(self.circumstances_json, type=Circumstances)


DAMAGED = Facts(status="damaged", searched="damaged")


class Listed(NamedTuple):
    entry: Entry
    facts: Facts

    @staticmethod
    def of(result: Result) -> "Listed":
        return Listed(Entry.of(result), facts_of(result))


def facts_of(result: Result) -> Facts:
    """A result that was edited, or came from a file, may lack anything."""
    with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError):
        return _facts_of(result)
    return DAMAGED


def _facts_of(result: Result) -> Facts:
    ended, circumstances = cut_short(result).removeprefix("was "), circumstances_of(result)
    every = list(all_headlines(result))
    headlines = first_headlines(every, ended)
    first = headlines[0] if headlines else Headline("", "", 0.0)
    caveat = "partial" if ended else first.verdict if first.verdict in (*FAULTS, PROFILED) else ""
    status, doubts = ", ".join(_status(result, ended, every)), " ".join(doubts_of(result))
    shape, engine = shapes_in_words(circumstances), ", ".join(dict.fromkeys(_engines(result, circumstances)))
    words = [
        ended,
        re.sub(r"\b\d+ ", "", status),
        shape,
        engine,
        *(each.label for each in every),
        *_names(result, circumstances),
    ]
    searched = "\n".join(dict.fromkeys(filter(None, words))).casefold()
    # A lone race's only row needs no name.
    label = (
        ""
        if len(every) == 1 and (first.verdict == "baseline" or first.label in circumstances.variants)
        else first.label
    )
    texts = {"ended": ended, "status": status, "doubts": doubts, "shape": shape, "engine": engine, "searched": searched}
    texts |= {"unit": first.unit, "label": "" if ended else label, "caveat": caveat}
    for name, part in (("headlines", headlines), ("circumstances", circumstances)):
        texts[f"{name}_json"] = json.dumps(msgspec.to_builtins(part, enc_hook=str), ensure_ascii=False, allow_nan=False)
    return Facts(value=float(first.value), **{name: whole_text(text) for name, text in texts.items()})


def _status(result: Result, ended: str, headlines: list[Headline]) -> Iterator[str]:
    """What went wrong comes first. The verdicts of a race that was cut short are left out."""
    counts = Counter(each.verdict for each in headlines if each.verdict not in ("", "baseline", PROFILED))
    if ended:
        yield "cancelled" if ended == "interrupted" else ended
    elif "passed" in result.meta:
        yield "passed" if result.meta["passed"] else "failed"
    elif not counts.keys() & FAULTS and any(each.weight == Weight.FAULT for each in as_findings(result.findings)):
        yield "fault"
    for verdict in sorted(counts, key=lambda verdict: verdict not in FAULTS):
        if not ended or verdict in FAULTS:
            yield verdict if len(headlines) == 1 else f"{counts[verdict]} {verdict}"


def _engines(result: Result, circumstances: Circumstances) -> Iterator[str]:
    setups = [circumstances.settings, *circumstances.variants.values()]
    yield from (str(each[key]) for each in setups for key in ("engine", "to") if key in each)
    if "models" in result.tables:
        yield from map(str, result.tables["models"].get("engine", ()))


def _names(result: Result, circumstances: Circumstances) -> Iterator[str]:
    """Of its variants and their models, of the passes that were switched or blamed, and of options."""
    yield from (*circumstances.variants, *circumstances.calls)
    yield from (str(each.get("model") or "") for each in result.meta.get("variants", {}).values())
    for setup in (circumstances.settings, *circumstances.variants.values()):
        yield from (str(name) for key in ("on", "off", "passes", "options") for name in setup.get(key, ()))
    if "pass" in (frame := result.frame):
        yield from map(str, frame["pass"][frame["rewrites"] > 0] if "enabled" in frame else frame["pass"])


def matching(rows: Sequence[Listed], search: str) -> list[Listed]:
    """Those that have every word, in any letter case, or whose id it starts. A short word starts some by chance."""
    found = list(rows)
    for word in search.casefold().split()[:_MOST_WORDS]:
        may_be_an_id = len(word) >= SHORTEST_ID
        found = [
            row
            for row in found
            if word in row.facts.searched
            or word in row.entry.searched
            or (may_be_an_id and row.entry.id.startswith(word))
        ]
    return found


def listed_frame(rows: Sequence[Listed]) -> pd.DataFrame:
    """`time_s` and `size_bytes` are missing where the figure is partial, profiled or of wrong outputs."""
    kinds: dict[str, object] = {"id": TEXT, "name": TEXT, "kind": TEXT, "created": _TIME}
    kinds |= dict.fromkeys(("model", "notes", "ended", "shape", "engine"), TEXT)
    kinds |= {"time_s": float, "size_bytes": float, "figure_of": TEXT, "status": TEXT, "warning": TEXT}
    values = [
        (
            *(entry.id, entry.name, entry.kind, entry.created, entry.model, entry.notes),
            *(facts.ended, facts.shape, facts.engine),
            *(facts.value if facts.unit == unit and not facts.caveat else None for unit in ("s", "bytes")),
            *("" if facts.caveat else facts.label, facts.status, facts.doubts),
        )
        for entry, facts in rows
    ]
    return pd.DataFrame(values, columns=list(kinds)).astype(kinds)
