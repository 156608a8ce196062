"""What could go, and what it weighs. The items overlap, so they don't add up."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from perflab.binary.blob import Flags, Ints
from perflab.binary.levels import Ledger
from perflab.binary.mangling import NO_TEMPLATE
from perflab.binary.ranges import sums
from perflab.binary.rollup import pairs
from perflab.binary.subject import Subject
from perflab.core import units

# These are matched against mangled names, which hold each identifier as it was written, after its length.
_TRAINING = (
    r"Grad(?:ient|s)?(?:[^a-z]|$)|Backward|Vjp|Adam(?:[wW]|ax)?(?:[^a-z]|$)|Ada(?:grad|delta)|R(?:ms|MS)[pP]rop|S(?:gd|GD)"
    r"|Momentum(?:Op|Kernel|Dense|Sparse)|(?:^|[_\d])(?:grad(?:ient|s)?|backward|bwd|vjp|adamw?|adagrad|sgd|rmsprop)"
    r"(?:[^a-z]|$)|[a-z]_backward"
)
_INNOCENT = r"(?i)(?:copy|move)_backward|(?:requires|no|stop)_?grad|grad_?(?:mode|enabled)"
_MOST_LISTED = 100
_BATCH = 50_000


@dataclass(frozen=True)
class Saving:
    """`count` is of symbols, names, weights or files, as `what` says."""

    what: str
    file_bytes: int
    count: int | None
    estimate: bool
    finding: str


def savings(ledger: Ledger, subject: Subject) -> tuple[list[Saving], dict[str, pd.DataFrame]]:
    """The largest first, and the tables that go with them."""
    tables = {"templates": _templates(ledger), "repeats": _repeats(ledger)}
    found = [*_tables(ledger, subject.reading.exports), *_code(ledger, tables), *_duplicates(subject)]
    found = sorted((each for each in found if each.file_bytes), key=lambda each: -each.file_bytes)
    return found, {name: table[:_MOST_LISTED] for name, table in tables.items() if len(table)}


def training_only(ledger: Ledger) -> Flags:
    found = np.zeros(len(ledger.names), bool)
    for at in range(0, len(found), _BATCH):
        names = ledger.names[at : at + _BATCH]
        rows = np.flatnonzero(pc.match_substring_regex(names, _TRAINING).to_numpy(False))
        rest = pc.replace_substring_regex(names.take(rows), _INNOCENT, "")
        found[at + rows] = pc.match_substring_regex(rest, _TRAINING).to_numpy(False)
    return found & ledger.symbols


def _tables(ledger: Ledger, exports: int) -> Iterator[Saving]:
    debug, symbols, names = (_bytes(ledger, ledger.having("role", role)) for role in ("debug", "symbols", "exports"))
    advice = "`strip --strip-debug` removes it, and `objcopy --only-keep-debug` keeps a copy apart"
    yield Saving("debug info", debug, None, False, f"Debug info takes {units.size(debug)}. {advice}.")
    # The linker needs an object file's table, and a Mach-O file has its exports in the same one.
    whole = not ledger.count("member") and ledger.having("role", "exports").any()
    advice = "`strip` removes them from a library or a program"
    yield Saving("symbol tables", symbols, None, not whole, f"Symbol tables take {units.size(symbols)}. {advice}.")
    advice = "Hide those that nobody calls, with -fvisibility=hidden or a version script"
    sentence = f"The tables of {units.counted(exports, 'exported name')} take {units.size(names)}. {advice}"
    yield Saving(
        "exported names",
        names * bool(exports),
        exports,
        True,
        f"{sentence}; as a saving, that size is an upper estimate.",
    )


def _code(ledger: Ledger, tables: dict[str, pd.DataFrame]) -> Iterator[Saving]:
    training = training_only(ledger)
    size, count = _bytes(ledger, training), int(training.sum())
    sentence = f"Training-only code is an estimated {units.size(size)}, in {units.counted(count, 'symbol')}"
    yield Saving("training-only code", size, count, True, f"{sentence} named for gradients, VJPs or optimisers.")
    if len(families := tables["templates"][:3]):
        size = int(families["extra_bytes"].sum())
        named = ", ".join(
            f"{row.template} ({units.size(row.file_bytes)} in {units.counted(row.symbols, 'symbol')})"
            for row in families.itertuples()
        )
        sentence = f"The largest template families are {named}. Fewer types or shared code could save an estimated"
        count = int(families["symbols"].sum())
        yield Saving("largest template families", size, count, True, f"{sentence} {units.size(size)} at most.")
    size, count = int(tables["repeats"]["extra_bytes"].sum()), len(tables["repeats"])
    sentence = f"{units.counted(count, 'symbol')} repeated across members take {units.size(size)} beyond one copy each."
    advice = "A linker keeps one, so this is an estimate of what the archive could lose, not the program."
    yield Saving("repeated symbols", size, count, True, f"{sentence} {advice}")


def _duplicates(subject: Subject) -> Iterator[Saving]:
    if subject.weights and len(copies := pd.concat(subject.weights).dropna(subset="same_as")):
        size, top = int(copies["file_bytes"].sum()), copies.iloc[copies["file_bytes"].argmax()]
        sentence = f"Duplicate weights take {units.size(size)}: {units.counted(len(copies), 'copy', 'copies')}"
        example = f"{top['weight']!r}, is the same as {top['same_as']!r}"
        yield Saving("duplicate weights", size, len(copies), False, f"{sentence}. The largest, {example}.")
    if subject.copies:
        size = sum(size for _, size in subject.copies.values())
        copy, (first, _) = max(subject.copies.items(), key=lambda item: item[1][1])
        sentence = f"Duplicate files take {units.size(size)}. The largest, {copy!r}, is the same as {first!r}."
        yield Saving("duplicate files", size, len(subject.copies), False, sentence)


def _templates(ledger: Ledger) -> pd.DataFrame:
    """`extra_bytes` is what a family takes beyond its largest symbol."""
    labels = ledger.labels("template")
    frame = _spread(labels.codes[ledger.symbols], ledger.file_bytes[ledger.symbols])
    frame = frame.nlargest(_MOST_LISTED + 1, "file_bytes")
    frame.insert(0, "template", pd.array(labels.texts(frame.index.to_numpy()), "str"))
    return frame[frame["template"] != NO_TEMPLATE].reset_index(drop=True)


def _repeats(ledger: Ledger) -> pd.DataFrame:
    """Symbols that several members of one archive define. Local ones are distinct, whatever their names."""
    rows = np.flatnonzero(ledger.shared & (ledger.labels("member").codes > 0))
    if not len(rows):
        return pd.DataFrame({"extra_bytes": np.zeros(0, np.int64)})
    symbols = ledger.labels("symbol")
    # Each architecture of a fat file needs its own copy.
    place = pairs(ledger.labels("file").codes[rows], ledger.labels("arch").codes[rows])[0]
    keys, example = pairs(place, symbols.codes[rows])
    frame = _spread(keys, ledger.file_bytes[rows]).rename(columns={"symbols": "copies"})
    frame = frame[frame["copies"] > 1].sort_values("extra_bytes", ascending=False, kind="stable")
    names = symbols.texts(symbols.codes[rows[example[frame.index[:_MOST_LISTED]]]])
    frame = frame.reset_index(drop=True)
    frame.insert(0, "symbol", pd.Series(names, dtype="str"))
    return frame


def _spread(codes: Ints, sizes: Ints) -> pd.DataFrame:
    count = int(codes.max(initial=-1)) + 1
    totals, largest = sums(codes, sizes, count), np.zeros(count, np.int64)
    np.maximum.at(largest, codes, sizes)
    frame = pd.DataFrame({"file_bytes": totals, "symbols": np.bincount(codes), "extra_bytes": totals - largest})
    return frame[frame["symbols"] > 0]


def _bytes(ledger: Ledger, chosen: Flags) -> int:
    return int(ledger.file_bytes[chosen].sum())
