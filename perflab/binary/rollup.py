"""Sums over pieces: a table by some levels, and the tree that a treemap draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perflab.binary.blob import Flags, Ints
from perflab.binary.levels import LEFTOVER, UNATTRIBUTED, Inventory
from perflab.binary.ranges import sums
from perflab.core.frames import TEXT

REST = "[the rest]"
BETWEEN = " › "  # noqa: RUF001
AMOUNTS = ("file_bytes", "vm_bytes", "symbols")
BASE_AMOUNTS = tuple(f"base_{name}" for name in AMOUNTS)
_NODES_A_LEVEL = 300


@dataclass(frozen=True)
class Breakdown:
    """The last row of `frame` stands for `rest_rows` more, if any, none of them over `rest_largest` in the file."""

    frame: pd.DataFrame
    rest_rows: int
    rest_largest: int


def amounts_of(inventory: Inventory, current: Flags | None = None) -> dict[str, Ints]:
    """What each piece adds to each column. Pieces that are not `current` are of the base."""
    values = (inventory.file_bytes, inventory.vm_bytes, inventory.named.astype(np.int64))
    if current is None:
        return dict(zip(AMOUNTS, values, strict=True))
    sides = [value * side for side in (current, ~current) for value in values]
    return dict(zip(AMOUNTS + BASE_AMOUNTS, sides, strict=True))


def breakdown(inventory: Inventory, levels: Sequence[str], amounts: Mapping[str, Ints], top: int) -> Breakdown:
    """The `top` largest rows or, with a base, the `top` that changed most, and one for the rest."""
    keys = np.zeros(len(inventory.names), np.int64)
    for level in levels:
        keys, example = pairs(keys, inventory.labels(level).codes)
    totals = pd.DataFrame({name: sums(keys, values, len(example)) for name, values in amounts.items()})
    chosen = ranked(totals)[:top]
    labels = {level: inventory.labels(level).texts(inventory.labels(level).codes[example[chosen]]) for level in levels}
    frame = pd.concat([pd.DataFrame(labels, dtype=TEXT), totals.iloc[chosen].reset_index(drop=True)], axis=1)
    if frame.duplicated(list(levels)).any():
        # Two mangled names can be spelt alike.
        frame = frame.groupby(list(levels), sort=False, as_index=False).sum()
        frame = frame.iloc[ranked(frame)]
    rest = totals.drop(index=chosen)
    if len(rest):
        frame = pd.concat([frame, pd.DataFrame([dict.fromkeys(levels, REST) | rest.sum().to_dict()])])
    return Breakdown(finished(frame, levels), len(rest), int(rest["file_bytes"].to_numpy().max(initial=0)))


def ranked(totals: pd.DataFrame) -> Ints:
    """Rows by size. With a base, only those that changed, by the size of the change."""
    keys = [totals[name].to_numpy() for name in AMOUNTS]
    if BASE_AMOUNTS[0] not in totals:
        return np.lexsort((-keys[1], -keys[0]))
    keys = [abs(key - totals[name].to_numpy()) for key, name in zip(keys, BASE_AMOUNTS, strict=True)]
    order = np.lexsort((-keys[1], -keys[0]))
    changed: Ints = order[np.any(keys, axis=0)[order]]
    return changed


def finished(frame: pd.DataFrame, levels: Sequence[str]) -> pd.DataFrame:
    """With the columns that follow from the others: the label, the share and, with a base, the change."""
    frame = frame.reset_index(drop=True)
    paths = zip(*(frame[level] for level in levels), strict=True)
    frame.insert(0, "label", pd.array([_label(path) for path in paths], TEXT))
    frame.insert(len(levels) + 3, "share", frame["file_bytes"] / (frame["file_bytes"].sum() or 1))
    if BASE_AMOUNTS[0] in frame:
        frame["change_bytes"] = frame["file_bytes"] - frame["base_file_bytes"]
        frame["vm_change_bytes"] = frame["vm_bytes"] - frame["base_vm_bytes"]
        now, before = (frame[list(names)].sum(axis=1) > 0 for names in (AMOUNTS, BASE_AMOUNTS))
        status = np.select([frame["label"] == REST, ~before, ~now], ["rest", "added", "removed"], "changed")
        frame["status"] = pd.array(status, TEXT)
    return frame


def tree(inventory: Inventory, levels: Sequence[str], amounts: Mapping[str, Ints]) -> pd.DataFrame:
    """A row for each node: `parent` is the number of another row, or -1. Children add up to their parent."""
    amounts = {name: values for name, values in amounts.items() if name.endswith("bytes")}
    rows, above = np.arange(len(inventory.names)), np.full(len(inventory.names), -1)
    layers, count = [], 0
    for level in levels:
        labels = inventory.labels(level)
        keys, example = pairs(above + 1, labels.codes[rows])
        totals = pd.DataFrame({name: sums(keys, values[rows], len(example)) for name, values in amounts.items()})
        parents, codes = above[example], labels.codes[rows[example]]
        # A level that says nothing about a node is passed over.
        passed = (codes == 0) & (np.bincount(parents + 1)[parents + 1] == 1) & (count > 0)
        weight = totals.max(axis=1).to_numpy() * ~passed
        kept = np.argsort(-weight, kind="stable")[: min(_NODES_A_LEVEL, np.count_nonzero(weight))]
        layer = totals.iloc[kept].assign(parent=parents[kept], level=level, label=labels.texts(codes[kept]))
        small = ~passed & np.isin(parents, parents[kept])
        small[kept] = False
        rest = totals[small].groupby(parents[small]).sum().reset_index(names="parent").assign(level=level, label=REST)
        layers += [layer, rest]
        numbers = np.where(passed, parents, -1)
        numbers[kept] = count + np.arange(len(kept))
        count += len(kept) + len(rest)
        going = numbers[keys] >= 0
        rows, above = rows[going], numbers[keys][going]
    nodes = pd.concat(layers, ignore_index=True)[["parent", "level", "label", *amounts]]
    nodes = nodes.replace({"level": {LEFTOVER: "section"}})
    return nodes.astype({"parent": "int64", "level": TEXT, "label": TEXT})


def pairs(keys: Ints, codes: Ints) -> tuple[Ints, Ints]:
    """Number the distinct pairs, and give the place of one piece of each."""
    keys, distinct = pd.factorize(keys * (codes.max(initial=0) + 1) + codes)
    example = np.zeros(len(distinct), np.int64)
    example[keys] = np.arange(len(keys))
    return keys, example


def _label(path: tuple[str, ...]) -> str:
    """Levels that repeat `REST` or `UNATTRIBUTED` at the end say nothing more."""
    while len(path) > 1 and path[-1] == path[-2] and path[-1] in (REST, UNATTRIBUTED):
        path = path[:-1]
    return BETWEEN.join(path)
