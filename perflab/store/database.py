"""The store on disk: one SQLite file, with each table of a result as a Parquet blob."""

import contextlib
import io
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow

from perflab.core.errors import PerflabError
from perflab.core.result import Result

FORMAT = 1
_BUSY_TIMEOUT_S = 30
_SCHEMA = (
    """CREATE TABLE results (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        name TEXT NOT NULL,
        kind TEXT NOT NULL,
        created TEXT NOT NULL,
        meta TEXT NOT NULL,
        findings TEXT NOT NULL
    )""",
    "CREATE INDEX results_by_name ON results (name)",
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
class Entry:
    """What a listing says of a result."""

    id: str
    name: str
    kind: str
    created: datetime


@dataclass(frozen=True)
class Database:
    """No connection stays open between calls, so several kernels can share a store."""

    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / "results.sqlite"

    def save(self, result: Result) -> None:
        """Store all of the result or none of it."""
        head = (result.id, result.name, result.kind, result.created.isoformat())
        row = (*head, json.dumps(result.meta), json.dumps(result.findings))
        tables = [
            (result.id, position, name, table.to_parquet(index=False, compression="zstd"))
            for position, (name, table) in enumerate(result.tables.items())
        ]
        with self._transaction(writing=True) as connection:
            connection.execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
            connection.executemany("INSERT INTO tables VALUES (?, ?, ?, ?)", tables)

    def entries(self) -> list[Entry]:
        """Every result, oldest first."""
        with self._transaction() as connection:
            rows = connection.execute("SELECT id, name, kind, created FROM results ORDER BY position")
            return [Entry(id, name, kind, datetime.fromisoformat(when)) for id, name, kind, when in rows]

    def load(self, id: str) -> Result | None:
        with self._transaction() as connection:
            query = "SELECT kind, name, created, meta, findings FROM results WHERE id = ?"
            row = connection.execute(query, (id,)).fetchone()
            query = "SELECT name, parquet FROM tables WHERE result = ? ORDER BY position"
            blobs = connection.execute(query, (id,)).fetchall()
        if row is None:
            return None
        kind, name, created, meta, findings = row
        try:
            tables = {title: pd.read_parquet(io.BytesIO(blob)) for title, blob in blobs}
            when = datetime.fromisoformat(created)
            return Result(kind, name, tables, json.loads(meta), json.loads(findings), id, when)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise PerflabError(f"Result {id} in {str(self.file)!r} is damaged: {error}") from None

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
