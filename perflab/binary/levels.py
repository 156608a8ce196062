"""The ways to label pieces. Each gives every piece exactly one label."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perflab.binary.blob import Flags, Ints
from perflab.binary.demangling import first_matches, symbol_labels
from perflab.binary.isolation import Failed, IsolatedProcess
from perflab.binary.mangling import Heads, read_heads
from perflab.binary.pieces import Pieces
from perflab.core.errors import PerflabError

UNATTRIBUTED, NO_GROUP = "[unattributed]", "[no group]"
# A level for the treemap alone: the section of whatever is no symbol.
LEFTOVER = "leftover"
_BATCH = 20_000


@dataclass(frozen=True)
class Labels:
    """A code for each piece, 0 for `UNATTRIBUTED`. `texts` spells codes out, which for symbols is dear."""

    codes: Ints
    texts: Callable[[Ints], list[str]]

    @staticmethod
    def of(codes: Ints, names: list[str]) -> "Labels":
        """`codes` point into `names`, which may repeat, or are -1."""
        merged, distinct = pd.factorize(np.array([UNATTRIBUTED, *names], object))
        return Labels(merged[codes + 1], lambda chosen: distinct[chosen].tolist())


class Inventory:
    """Pieces, and their labels at each level as these are asked for. `notes` gathers what a reader should know."""

    def __init__(
        self, pieces: Pieces, isolated: IsolatedProcess, groups: Mapping[str, str] | None = None, depth: int = 2
    ) -> None:
        self._pieces, self._isolated, self._groups, self._depth = pieces, isolated, groups or {}, depth
        self._labels: dict[str, Labels] = {}
        self._spelt = {0: UNATTRIBUTED}
        self.notes: list[str] = []
        self.names = self._column("name")
        self.file_bytes: Ints = self._column("file_bytes").to_numpy()
        self.vm_bytes: Ints = self._column("vm_bytes").to_numpy()
        self.shared: Flags = self._column("shared").to_numpy(False)
        self.named: Flags = pc.binary_length(self.names).to_numpy() > 0
        self.symbols = self.named & ~self.having("role", "weights")

    def labels(self, level: str) -> Labels:
        if level not in self._labels:
            self._labels[level] = self._label(level)
        return self._labels[level]

    def having(self, level: str, text: str) -> Flags:
        """For a level that pieces carry."""
        column = self._column(level)
        code = column.dictionary.index(text).as_py()
        return (column.indices.fill_null(-2).to_numpy() == code) if len(column) else np.zeros(0, bool)

    def count(self, level: str) -> int:
        """How many labels are in use, for a level that pieces carry."""
        return int(pc.count_distinct(self._column(level).indices).as_py())

    def _label(self, level: str) -> Labels:
        if level == "symbol":
            return self._symbols()
        if level == "weight":
            symbols = self.labels("symbol")
            return Labels(np.where(self.symbols, 0, symbols.codes), symbols.texts)
        if level == LEFTOVER:
            sections = self.labels("section")
            return Labels(np.where(self.named, 0, sections.codes), sections.texts)
        if level == "group":
            return self._grouped()
        if level in ("namespace", "template"):
            codes, names = self._heads.templates() if level == "template" else self._heads.namespaces(self._depth)
            return Labels.of(np.where(self.symbols, codes, -1), names)
        column = self._column(level)
        return Labels.of(column.indices.fill_null(-1).to_numpy(), column.dictionary.to_pylist())

    def _column(self, name: str) -> pa.Array:
        column = self._pieces[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    @functools.cached_property
    def _heads(self) -> Heads:
        return read_heads(self.names)

    def _symbols(self) -> Labels:
        # Arrow's own hash table would hold a second copy of every name.
        hashes = np.empty(len(self.names), np.int64)
        for at in range(0, len(hashes), _BATCH):
            hashes[at : at + _BATCH] = list(map(hash, self.names[at : at + _BATCH].to_numpy(False)))
        codes = np.where(self.named, pd.factorize(hashes)[0] + 1, 0)
        example = np.zeros(codes.max(initial=0) + 1, np.int64)
        example[codes] = np.arange(len(codes))

        def texts(chosen: Ints) -> list[str]:
            new = sorted(set(chosen.tolist()) - self._spelt.keys())
            self._spelt |= zip(new, self._spell(self.names.take(example[new]).to_pylist()), strict=True)
            return [self._spelt[code] for code in chosen.tolist()]

        return Labels(codes, texts)

    def _spell(self, names: list[bytes]) -> list[str]:
        if any(name.startswith((b"_Z", b"_R", b"?")) for name in names):
            try:
                return self._isolated.call(symbol_labels, names, size=sum(map(len, names)))
            except Failed:
                self.notes.append("The demangler failed on a name, so some names are shown mangled.")
        return [name.decode(errors="replace") for name in names]

    def _grouped(self) -> Labels:
        codes, patterns = np.full(len(self.names), -1), list(self._groups.values())
        rows = np.flatnonzero(self.named)
        for at in range(0, len(rows), _BATCH):
            names = self.names.take(rows[at : at + _BATCH])
            try:
                found = self._isolated.call(first_matches, names.to_pylist(), patterns, size=names.nbytes)
            except Failed as cause:
                raise PerflabError(
                    f"Can't match the groups against the names: {cause}. Try simpler patterns."
                ) from None
            codes[rows[at : at + _BATCH]] = np.array(found) + 1
        return Labels.of(codes, [NO_GROUP, *self._groups])
