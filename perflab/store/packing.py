"""A result as the texts and bytes that are stored, and back."""

import json
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast

import pandas as pd
import pyarrow
from pyarrow import parquet

from perflab.core import limits
from perflab.core.frames import from_parquet, to_parquet
from perflab.core.result import Result
from perflab.store.entries import Entry


class Packed(NamedTuple):
    """`tables` has each one's name and Parquet file."""

    entry: Entry
    meta: str
    findings: str
    tables: list[tuple[str, bytes]]

    @staticmethod
    def of(result: Result) -> "Packed":
        tables = []
        for name, table in result.tables.items():
            limits.STORED_TABLE.check(table.size, f"The table {name!r}")
            tables.append((name, to_parquet(table, "zstd")))
        return Packed(Entry.of(result), json.dumps(result.meta), json.dumps(result.findings), tables)

    @property
    def checksum(self) -> int:
        """Of all that never changes. Neither SQLite nor Parquet would notice a changed digit."""
        texts = [self.entry.id, self.entry.kind, self.entry.stamp, self.meta, self.findings]
        crc = zlib.crc32("".join(texts).encode())
        for name, data in self.tables:
            crc = zlib.crc32(data, zlib.crc32(name.encode(), crc))
        return crc

    def unpack(self, lazily: bool = False) -> Result:
        if not self.tables:
            raise ValueError("it has no table")
        entry, packed = self.entry, _PackedTables(self.tables)
        tables = cast(dict[str, pd.DataFrame], packed) if lazily else dict(packed)
        meta, findings = dict(json.loads(self.meta)), list(json.loads(self.findings))
        result = Result(entry.kind, entry.name, tables, meta, findings, entry.id, entry.created)
        relabel(result, None, entry.notes)
        return result


class _PackedTables(Mapping[str, pd.DataFrame]):
    def __init__(self, files: list[tuple[str, bytes]]) -> None:
        self._files = dict(files)
        self._unpacked: dict[str, pd.DataFrame] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._unpacked:
            self._unpacked[name] = _table(name, self._files[name])
        return self._unpacked[name]

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def relabel(result: Result, name: str | None, notes: str | None) -> None:
    """None leaves that part as it is, and empty notes are none."""
    result.name = name or result.name
    if notes:
        result.meta["notes"] = notes
    elif notes is not None:
        result.meta.pop("notes", None)


def _table(name: str, data: bytes) -> pd.DataFrame:
    file = parquet.ParquetFile(pyarrow.BufferReader(data))
    limits.STORED_TABLE.check(file.metadata.num_rows * file.metadata.num_columns, f"The table {name!r}")
    return from_parquet(file)
