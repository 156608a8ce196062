"""What could go, and what it weighs. The items overlap, so they don't add up."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perflab.binary.blob import Flags, Ints
from perflab.binary.levels import Inventory
from perflab.binary.mangling import NO_TEMPLATE
from perflab.binary.ranges import sums
from perflab.binary.reading import Reading
from perflab.binary.rollup import pairs
from perflab.binary.subject import Subject
from perflab.core import units
from perflab.core.frames import TEXT

_MOST_LISTED = 100
# These are matched against mangled names, which hold each identifier as it was written, after its length.
_TRAINING = (
    r"Grad(?:ient|s)?(?:[^a-z]|$)|Backward|Vjp|Adam(?:[wW]|ax)?(?:[^a-z]|$)|Ada(?:grad|delta)|R(?:ms|MS)[pP]rop|S(?:gd|GD)"
    r"|Momentum(?:Op|Kernel|Dense|Sparse)|(?:^|[_\d])(?:grad(?:ient|s)?|backward|bwd|vjp|adamw?|adagrad|sgd|rmsprop)"
    r"(?:[^a-z]|$)|[a-z]_backward"
)
_INNOCENT = r"(?i)(?:copy|move)_backward|(?:requires|no|stop)_?grad|grad_?(?:mode|enabled)"
_BATCH = 50_000


@dataclass(frozen=True)
class Saving:
    """`count` is of symbols, names, weights or files, as `what` says."""

    what: str
    file_bytes: int
    count: int | None
    estimate: bool
    finding: str


def savings(
    inventory: Inventory, subject: Subject, training: Callable[[], Flags]
) -> tuple[list[Saving], dict[str, pd.DataFrame]]:
    """The largest first, and the tables that go with them. `training` gives the pieces that only training needs."""
    tables = {"templates": _templates(inventory), "repeats": _repeats(inventory)}
    code = _code(inventory, tables, training() & inventory.symbols)
    found = [*_tables(inventory, subject.reading), *code, *_duplicates(subject)]
    found = sorted((each for each in found if each.file_bytes), key=lambda each: -each.file_bytes)
    columns = {"what": TEXT, "file_bytes": "int64", "count": "float64", "estimate": "bool"}
    summary = pd.DataFrame([[getattr(each, name) for name in columns] for each in found], columns=list(columns))
    evidence = {name: table[:_MOST_LISTED] for name, table in tables.items() if len(table)}
    return found, {"savings": summary.astype(columns)} | evidence


def _tables(inventory: Inventory, reading: Reading) -> Iterator[Saving]:
    debug, symbols, names = (
        _bytes(inventory, inventory.having("role", role)) for role in ("debug", "symbols", "exports")
    )
    advice = "`strip --strip-debug` removes it, and `objcopy --only-keep-debug` keeps a copy apart."
    yield Saving("debug info", debug, None, False, f"Debug info takes {units.size(debug)}. {advice}")
    needed = bool(reading.objects) or "Mach-O" in reading.formats
    advice = (
        "Linking needs some, so what `strip -x` saves is less: an upper estimate."
        if needed
        else "`strip` removes them."
    )
    yield Saving("symbol tables", symbols, None, needed, f"Symbol tables take {units.size(symbols)}. {advice}")
    if reading.exports:
        names += reading.export_bytes
        sentence = f"The tables of {units.counted(reading.exports, 'exported name')} take {units.size(names)}"
        advice = "an upper estimate of what -fvisibility=hidden or a version script would save in them"
        yield Saving("exported names", names, reading.exports, True, f"{sentence}: {advice}.")


def _code(inventory: Inventory, tables: dict[str, pd.DataFrame], training: Flags) -> Iterator[Saving]:
    size, count = _bytes(inventory, training), int(training.sum())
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


def _templates(inventory: Inventory) -> pd.DataFrame:
    """`extra_bytes` is what a family takes beyond its largest symbol."""
    labels = inventory.labels("template")
    frame = _spread(labels.codes[inventory.symbols], inventory.file_bytes[inventory.symbols])
    frame = frame.nlargest(_MOST_LISTED + 1, "file_bytes")
    frame.insert(0, "template", pd.array(labels.texts(frame.index.to_numpy()), TEXT))
    return frame[frame["template"] != NO_TEMPLATE].reset_index(drop=True)


def _repeats(inventory: Inventory) -> pd.DataFrame:
    """Symbols that several members of one archive define. Local ones are distinct, whatever their names."""
    rows = np.flatnonzero(inventory.shared & (inventory.labels("member").codes > 0))
    if not len(rows):
        return pd.DataFrame({"extra_bytes": np.zeros(0, np.int64)})
    symbols = inventory.labels("symbol")
    # Each architecture of a fat file needs its own copy.
    place = pairs(inventory.labels("file").codes[rows], inventory.labels("arch").codes[rows])[0]
    keys, example = pairs(place, symbols.codes[rows])
    frame = _spread(keys, inventory.file_bytes[rows]).rename(columns={"symbols": "copies"})
    frame = frame[frame["copies"] > 1].sort_values("extra_bytes", ascending=False, kind="stable")
    names = symbols.texts(symbols.codes[rows[example[frame.index[:_MOST_LISTED]]]])
    frame = frame.reset_index(drop=True)
    frame.insert(0, "symbol", pd.Series(names, dtype=TEXT))
    return frame


def _spread(codes: Ints, sizes: Ints) -> pd.DataFrame:
    count = int(codes.max(initial=-1)) + 1
    totals, largest = sums(codes, sizes, count), np.zeros(count, np.int64)
    np.maximum.at(largest, codes, sizes)
    frame = pd.DataFrame({"file_bytes": totals, "symbols": np.bincount(codes), "extra_bytes": totals - largest})
    return frame[frame["symbols"] > 0]


def _bytes(inventory: Inventory, chosen: Flags) -> int:
    return int(inventory.file_bytes[chosen].sum())


def training_only(names: pa.Array) -> Flags:
    found = np.zeros(len(names), bool)
    for at in range(0, len(found), _BATCH):
        batch = names[at : at + _BATCH]
        rows = np.flatnonzero(pc.match_substring_regex(batch, _TRAINING).to_numpy(False))
        rest = pc.replace_substring_regex(batch.take(rows), _INNOCENT, "")
        found[at + rows] = pc.match_substring_regex(rest, _TRAINING).to_numpy(False)
    return found
