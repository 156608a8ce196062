"""The store on disk: one SQLite file, with each table of a result as a Parquet blob."""

import contextlib
import io
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.store.entries import Entry, Query

FORMAT = 1
_BUSY_TIMEOUT_S = 30
_ENTRY = "id, name, kind, created, model, notes, headlines"
# What is listed and searched lies apart from what is large, so that a search reads few pages.
_SCHEMA = (
    """CREATE TABLE results (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        name TEXT NOT NULL,
        kind TEXT NOT NULL,
        created TEXT NOT NULL,
        model TEXT NOT NULL,
        notes TEXT NOT NULL,
        headlines TEXT NOT NULL,
        searched TEXT NOT NULL
    )""",
    "CREATE INDEX results_by_name ON results (name, created)",
    "CREATE INDEX results_by_kind ON results (kind, created)",
    "CREATE INDEX results_by_time ON results (created)",
    """CREATE TABLE details (
        result TEXT PRIMARY KEY REFERENCES results (id) ON DELETE CASCADE,
        meta TEXT NOT NULL,
        findings TEXT NOT NULL
    )""",
    """CREATE TABLE tables (
        result TEXT NOT NULL REFERENCES results (id) ON DELETE CASCADE,
        position INTEGER NOT NULL,
        name TEXT NOT NULL,
        parquet BLOB NOT NULL,
        PRIMARY KEY (result, position)
    )""",
    f"PRAGMA user_version = {FORMAT}",
)


@dataclass(frozen=True)
class Database:
    """No connection stays open between calls, so several kernels can share a store."""

    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / "results.sqlite"

    def save(self, result: Result) -> None:
        """Store all of the result or none of it."""
        entry = Entry.of(result)
        details = (result.id, json.dumps(result.meta), json.dumps(result.findings))
        tables = [
            (result.id, position, name, table.to_parquet(index=False, compression="zstd"))
            for position, (name, table) in enumerate(result.tables.items())
        ]
        with self._transaction(writing=True) as connection:
            connection.execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", (*entry, entry.searched))
            connection.execute("INSERT INTO details VALUES (?, ?, ?)", details)
            connection.executemany("INSERT INTO tables VALUES (?, ?, ?, ?)", tables)

    def newest(self, query: Query, most: int | None = None) -> list[Entry]:
        """The results that the query admits, newest first."""
        condition, parameters = query.as_sql()
        statement = f"SELECT {_ENTRY} FROM results WHERE {condition} ORDER BY created DESC, position DESC LIMIT ?"
        with self._transaction() as connection:
            return list(map(Entry._make, connection.execute(statement, [*parameters, -1 if most is None else most])))

    def count_by_kind(self, query: Query) -> dict[str, int]:
        condition, parameters = query.as_sql()
        # With the plus, SQLite reads the table in order rather than by way of the index of kinds.
        statement = f"SELECT kind, count(*) FROM results WHERE {condition} GROUP BY {'+' * bool(parameters)}kind"
        with self._transaction() as connection:
            return dict(connection.execute(statement, parameters))

    def load(self, id: str) -> Result | None:
        with self._transaction() as connection:
            entry = _entry(connection, id)
            details = connection.execute("SELECT meta, findings FROM details WHERE result = ?", (id,)).fetchone()
            query = "SELECT name, parquet FROM tables WHERE result = ? ORDER BY position"
            blobs = connection.execute(query, (id,)).fetchall()
        if entry is None:
            return None
        try:
            tables = {title: pd.read_parquet(io.BytesIO(blob)) for title, blob in blobs}
            meta, findings = map(json.loads, details or ())
            result = Result(entry.kind, entry.name, tables, meta, findings, id, entry.created)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise PerflabError(f"Result {id} in {str(self.file)!r} is damaged: {error}") from None
        relabel(result, None, entry.notes)
        return result

    def relabel(self, id: str, name: str | None, notes: str | None) -> None:
        """None leaves that part as it is."""
        with self._transaction(writing=True) as connection:
            if (old := _entry(connection, id)) is None:
                raise PerflabError(f"Result {id} has just been deleted.")
            new = old._replace(name=name or old.name, notes=old.notes if notes is None else notes)
            statement = "UPDATE results SET name = ?, notes = ?, searched = ? WHERE id = ?"
            connection.execute(statement, (new.name, new.notes, new.searched, id))

    def delete(self, ids: list[str]) -> None:
        with self._transaction(writing=True) as connection:
            connection.executemany("DELETE FROM results WHERE id = ?", [(id,) for id in ids])

    @contextlib.contextmanager
    def _transaction(self, writing: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if writing:
                self._make_folder()
            # Reading must not create a store, so an absent one is stood in for by an empty one in memory.
            real = writing or (self.file.is_file() and self.file.stat().st_size > 0)
            place = self.file if real else ":memory:"
            with contextlib.closing(sqlite3.connect(place, timeout=_BUSY_TIMEOUT_S, isolation_level=None)) as link:
                link.execute("PRAGMA foreign_keys = ON")
                link.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                self._require_format(link)
                yield link
                link.execute("COMMIT")
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            verb = "write to" if writing else "read"
            raise PerflabError(f"Can't {verb} the store {str(self.file)!r}: {cause}.") from None

    def _make_folder(self) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n", encoding="utf-8")

    def _require_format(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise PerflabError(
                f"The store {str(self.file)!r} has format {version}, and this perflab reads up to "
                f"{FORMAT}. Upgrade perflab."
            )
        if version == 0:
            if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise PerflabError(f"{str(self.file)!r} is a database of some other program.")
            for statement in _SCHEMA:
                connection.execute(statement)


def relabel(result: Result, name: str | None, notes: str | None) -> None:
    """As `Database.relabel`, for a result in memory."""
    result.name = name or result.name
    if notes:
        result.meta["notes"] = notes
    elif notes is not None:
        result.meta.pop("notes", None)


def _entry(connection: sqlite3.Connection, id: str) -> Entry | None:
    row = connection.execute(f"SELECT {_ENTRY} FROM results WHERE id = ?", (id,)).fetchone()
    return Entry._make(row) if row else None
