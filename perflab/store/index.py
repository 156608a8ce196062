"""Each stored result's facts, in a file beside the store, so that a listing opens no result twice.

The store is only read. The index can be deleted at any time, and where it can't be written the facts stay in memory.
"""

import contextlib
import itertools
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.progress import Progress
from perflab.core.result import Result
from perflab.store.database import Database
from perflab.store.facts import DAMAGED, VERSION, Facts, facts_of

_TABLE = f"facts_{VERSION}"
_SCHEMA = f"CREATE TABLE IF NOT EXISTS {_TABLE} (id TEXT PRIMARY KEY, {', '.join(Facts._fields)})"
_TYPES = (str, *map(type, Facts()))
_WANTED = "id IN (SELECT value FROM json_each(?))"
_WAIT_S = 1.0
# An interrupt loses no more than these.
_BATCH = 200


class Index:
    def __init__(self) -> None:
        self._unwritten: dict[tuple[Path, str], Facts] = {}

    def facts(self, database: Database, ids: Sequence[str]) -> list[Facts]:
        known = _read(database, ids) if ids else {}
        missing = [id for id in ids if id not in known]
        known |= {id: self._unwritten[key] for id in missing if (key := (database.folder, id)) in self._unwritten}
        if missing := [id for id in missing if id not in known]:
            with Progress("history") as progress, usual_pandas_options():
                for start in range(0, len(missing), _BATCH):
                    progress.show(start / len(missing), f"indexing {len(missing):,} results, once")
                    known |= self._catch_up(database, missing[start : start + _BATCH])
        return [known.get(id, DAMAGED) for id in ids]

    def add(self, database: Database, result: Result) -> None:
        """For one that has just been stored. If this fails, the next listing makes up for it."""
        with usual_pandas_options():
            _write(database, {result.id: facts_of(result)})

    def forget(self, database: Database, ids: Sequence[str]) -> None:
        for id in ids:
            self._unwritten.pop((database.folder, id), None)
        if _file(database).exists():
            with contextlib.suppress(OSError, sqlite3.Error), _opened(database) as link:
                link.execute(f"DELETE FROM {_TABLE} WHERE {_WANTED}", [json.dumps(list(ids))])

    def _catch_up(self, database: Database, ids: Sequence[str]) -> dict[str, Facts]:
        found = {}
        for id in ids:
            with contextlib.suppress(PerflabError):
                if result := database.load(id, lazily=True):
                    found[id] = facts_of(result)
        if not _write(database, found):
            self._unwritten |= {(database.folder, id): facts for id, facts in found.items()}
        return found


def _write(database: Database, facts: Mapping[str, Facts]) -> bool:
    with contextlib.suppress(OSError, sqlite3.Error):
        with _opened(database) as link:
            # What a power cut would cost can be made again.
            link.execute("PRAGMA synchronous = OFF")
            link.execute(_SCHEMA)
            rows = [(id, *each) for id, each in facts.items()]
            link.executemany(f"INSERT OR REPLACE INTO {_TABLE} VALUES ({', '.join('?' * len(_TYPES))})", rows)
        return True
    return False


def _file(database: Database) -> Path:
    return database.folder / "index.sqlite"


def _read(database: Database, ids: Sequence[str]) -> dict[str, Facts]:
    rows = []
    if _file(database).exists():
        with contextlib.suppress(OSError, sqlite3.Error), _opened(database) as link:
            rows = link.execute(f"SELECT * FROM {_TABLE} WHERE {_WANTED}", [json.dumps(list(ids))]).fetchall()
    if not set(map(type, itertools.chain.from_iterable(rows))) <= set(_TYPES):
        return {}
    return {row[0]: Facts._make(row[1:]) for row in rows}


@contextlib.contextmanager
def _opened(database: Database) -> Iterator[sqlite3.Connection]:
    """It commits if the block ends well. A damaged file is removed, and so is made afresh."""
    try:
        with contextlib.closing(sqlite3.connect(_file(database), timeout=_WAIT_S)) as link, link:
            yield link
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            _file(database).unlink(missing_ok=True)
        raise
