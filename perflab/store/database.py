"""The store on disk: one SQLite file, with each table of a result as a Parquet blob."""

import itertools
import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perflab.core.errors import PerflabError, in_brief, summarise
from perflab.core.result import Result
from perflab.store.connection import PATIENCE_S, transaction
from perflab.store.entries import Entry, Query
from perflab.store.packing import Packed

_ENTRY = "id, name, kind, created, model, notes, headlines"


@dataclass(frozen=True)
class Database:
    """No connection stays open between calls, so several kernels can share a store."""

    folder: Path
    patience_s: float = PATIENCE_S

    @property
    def file(self) -> Path:
        return self.folder / "results.sqlite"

    def save(self, result: Result) -> bool:
        """Store all of the result or none of it. If the store has its id, that result stays, and this is False."""
        try:
            packed = Packed.of(result)
        except Exception as error:
            raise PerflabError(f"Can't store {result.name!r}: {in_brief(summarise(error))}") from None
        id, entry = result.id, packed.entry
        with self._transaction(writing=True) as link:
            if is_new := _entry(link, id) is None:
                link.execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", (*entry, entry.searched))
                details = id, packed.meta, packed.findings, packed.checksum
                link.execute("INSERT INTO details VALUES (?, ?, ?, ?)", details)
                tables = [(id, position, *table) for position, table in enumerate(packed.tables)]
                link.executemany("INSERT INTO tables VALUES (?, ?, ?, ?)", tables)
        return is_new

    def newest(self, query: Query, most: int | None = None) -> list[Entry]:
        """The results that the query admits, newest first."""
        condition, parameters = query.as_sql()
        statement = f"SELECT {_ENTRY} FROM results WHERE {condition} ORDER BY created DESC, position DESC LIMIT ?"
        with self._transaction() as link:
            return _entries(link.execute(statement, [*parameters, -1 if most is None else most]))

    def load(self, id: str, lazily: bool = False) -> Result | None:
        """With `lazily`, a table is unpacked only when it is asked for."""
        with self._transaction() as link:
            if (entry := _entry(link, id)) is None:
                return None
            details = link.execute("SELECT meta, findings, crc32 FROM details WHERE result = ?", (id,)).fetchone()
            query = "SELECT name, parquet FROM tables WHERE result = ? ORDER BY position"
            meta, findings, checksum = details or ("", "", None)
            packed = Packed(entry, meta, findings, link.execute(query, (id,)).fetchall())
        try:
            if checksum != packed.checksum:
                raise PerflabError("it is not what was saved")
            return packed.unpack(lazily)
        except Exception as error:
            cause = f"{in_brief(summarise(error))} `delete {id}` removes it."
            raise PerflabError(f"Result {id} in {str(self.file)!r} is damaged: {cause}") from None

    def relabel(self, id: str, name: str | None, notes: str | None) -> None:
        """None leaves that part as it is."""
        with self._transaction(writing=True) as link:
            if (old := _entry(link, id)) is None:
                raise PerflabError(f"Result {id} has just been deleted.")
            new = old._replace(name=name or old.name, notes=old.notes if notes is None else notes)
            statement = "UPDATE results SET name = ?, notes = ?, searched = ? WHERE id = ?"
            link.execute(statement, (new.name, new.notes, new.searched, id))

    def delete(self, ids: list[str]) -> None:
        with self._transaction(writing=True) as link:
            link.executemany("DELETE FROM results WHERE id = ?", [(id,) for id in ids])

    def _transaction(self, writing: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.file, writing, self.patience_s)


def _entry(link: sqlite3.Connection, id: str) -> Entry | None:
    return next(iter(_entries(link.execute(f"SELECT {_ENTRY} FROM results WHERE id = ?", (id,)))), None)


def _entries(rows: Iterable[tuple[Any, ...]]) -> list[Entry]:
    entries = list(map(Entry._make, rows))
    if set(map(type, itertools.chain.from_iterable(entries))) - {str}:
        raise sqlite3.DatabaseError("a row of the list of results holds something other than text")
    return entries
