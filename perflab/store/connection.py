"""Transactions on a store's file: making it, waiting for it, refusing it, and saying what is wrong with it."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from perflab.core.errors import PerflabError, in_brief

FORMAT = 1
PATIENCE_S = 30.0
# SQLite waits in C, where an interrupt is not seen.
_WAIT_S = 0.25
_CHECKED_EACH_TIME_BYTES = 4_000_000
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
        findings TEXT NOT NULL,
        crc32 INTEGER NOT NULL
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
_DAMAGED = "It is damaged, and is left as it is. Move it away to start a new one."
_ELSEWHERE = "or set PERFLAB_HOME to another folder."
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another process is holding it. Try again when that has ended.",
    sqlite3.SQLITE_FULL: f"Free some space, {_ELSEWHERE}",
    sqlite3.SQLITE_IOERR: f"The disk may be full, or over a quota or a limit on file size. Make room, {_ELSEWHERE}",
    sqlite3.SQLITE_READONLY: f"It or its folder is read-only. Allow writing, {_ELSEWHERE}",
    sqlite3.SQLITE_CANTOPEN: f"Its folder may be read-only, full or another user's. Mend that, {_ELSEWHERE}",
    sqlite3.SQLITE_TOOBIG: "A table of the result is too large for it. Export the result instead.",
}
_found_sound: set[tuple[Path, int]] = set()


@contextlib.contextmanager
def transaction(file: Path, writing: bool, patience_s: float) -> Iterator[sqlite3.Connection]:
    """It commits if the block ends well. To a reader an absent store is an empty one, and stays absent."""
    try:
        with contextlib.ExitStack() as stack:
            if writing:
                _make_folder(file)
            link = None
            if writing or file.exists():
                link = stack.enter_context(_connect(file))
                version = _begin(link, writing, patience_s)
                if _is_new(file, link, version) and not writing:
                    link = None
            if link is None:
                link, version = stack.enter_context(_connect(":memory:")), 0
                link.execute("BEGIN")
            if writing and version:
                _require_sound(file, link)
            for statement in () if version else _SCHEMA:
                link.execute(statement)
            yield link
            link.execute("COMMIT")
    except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
        if isinstance(error, OSError):
            cause = f"{error.strerror}. Mend that, {_ELSEWHERE}"
        else:
            cause = f"{in_brief(str(error))} {_ADVICE.get(_code(error), _DAMAGED)}"
        raise PerflabError(f"Can't {'write to' if writing else 'read'} the store {str(file)!r}: {cause}") from None


def _make_folder(file: Path) -> None:
    """A folder that the user made is not hidden from git."""
    folder = file.parent
    if not file.exists() and (folder.name == ".perflab" or not folder.is_dir()):
        folder.mkdir(parents=True, exist_ok=True)
        ignored = folder / ".gitignore"
        if not (ignored.exists() and ignored.stat().st_size):
            ignored.write_text("*\n", encoding="utf-8")


def _connect(place: Path | str) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(place, timeout=_WAIT_S, isolation_level=None))


def _begin(link: sqlite3.Connection, writing: bool, patience_s: float) -> int:
    """Take all the locks that will be needed, and give the store's version."""
    link.execute("PRAGMA foreign_keys = ON")
    while True:
        try:
            link.execute("BEGIN EXCLUSIVE" if writing else "BEGIN")
            return int(link.execute("PRAGMA user_version").fetchone()[0])
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or (patience_s := patience_s - _WAIT_S) <= 0:
                raise
            link.rollback()


def _is_new(file: Path, link: sqlite3.Connection, version: int) -> bool:
    if version > FORMAT:
        raise PerflabError(
            f"The store {str(file)!r} has format {version}, and this perflab reads up to {FORMAT}. Upgrade perflab."
        )
    if version < 1 and link.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise PerflabError(f"{str(file)!r} is a database of some other program. Move it away, {_ELSEWHERE}")
    return not version


def _require_sound(file: Path, link: sqlite3.Connection) -> None:
    """A write to a damaged file may land on pages that are in use. The check reads all of it, so it is rationed."""
    found = file.stat()
    if found.st_size <= _CHECKED_EACH_TIME_BYTES or (file, found.st_ino) not in _found_sound:
        (report,) = link.execute("PRAGMA quick_check(1)").fetchone()
        if report != "ok":
            raise sqlite3.DatabaseError(f"database disk image is malformed ({report.splitlines()[-1]})")
        if found.st_size > _CHECKED_EACH_TIME_BYTES:
            _found_sound.add((file, found.st_ino))


def _code(error: Exception) -> int:
    """The low byte of SQLite's code is the kind of error."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
