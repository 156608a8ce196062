"""The results that this process can reach: those in the store, and those that could not be saved."""

import contextlib
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from perflab.core import limits
from perflab.core.errors import PerflabError, PerflabWarning, suggest
from perflab.core.files import require_working_folder, working_folder
from perflab.core.paths import whole_text
from perflab.core.result import Result
from perflab.store.database import Database
from perflab.store.entries import SHORTEST_ID, Entry, Query
from perflab.store.facts import Listed, facts_of
from perflab.store.index import Index
from perflab.store.packing import relabel

T = TypeVar("T")


class History:
    def __init__(self) -> None:
        # Only ids are held for what was saved, so a long-lived kernel doesn't grow with each result.
        self._made: dict[str, Database] = {}
        self._unsaved: dict[str, Result] = {}
        self._troubles: dict[Path, str] = {}
        self._index = Index()
        self.latest: Result | None = None
        # The ids of those that were read from a file.
        self.imported: set[str] = set()

    def add(self, result: Result) -> None:
        """Save a fresh result. If the store can't take it, warn once, and hold it in memory until it can."""
        database = _current_database()
        self.latest, self._made[result.id] = result, database
        try:
            if not database.folder.is_absolute():
                require_working_folder("the store")
            is_new = database.save(result)
        except BaseException as error:
            self._unsaved[result.id] = result
            if not isinstance(error, PerflabError):
                raise
            if database.folder not in self._troubles:
                advice = "Results stay in memory, and are stored with the next one that can be."
                self._troubles[database.folder] = f"{error} {advice}"
                warnings.warn_explicit(f"{error} {advice}", PerflabWarning, "perflab", 0)
        else:
            if is_new:
                self._index.add(database, result)
            self._catch_up(database)

    def _catch_up(self, database: Database) -> None:
        for id, result in list(self._unsaved.items()):
            with contextlib.suppress(PerflabError):
                database.save(result)
                self._made[id] = database
                self._unsaved.pop(id, None)
        if not self._unsaved:
            self._troubles.clear()

    def why_unsaved(self, id: str) -> str | None:
        """The warning, for a result that is held only in memory."""
        return self._troubles.get(self._made[id].folder) if id in self._unsaved else None

    def entries(self, name: str | None = None) -> list[Entry]:
        """Every result, or all with this `name`, oldest first."""
        return self.newest(Query(name))[::-1]

    def newest(self, query: Query, most: int | None = None) -> list[Entry]:
        """The results that the query admits, newest first."""
        stored: list[Entry] = self._read(lambda database: database.newest(query, most), [])
        if not (held := self._held(query)):
            return stored
        return sorted(held[::-1] + stored, key=lambda entry: entry.stamp, reverse=True)[:most]

    def listed(self, entries: Sequence[Entry]) -> list[Listed]:
        """Each with its facts."""
        held = {entry.id: facts_of(result) for entry in entries if (result := self._unsaved.get(entry.id))}
        stored = [entry.id for entry in entries if entry.id not in held]
        facts = dict(zip(stored, self._index.facts(_current_database(), stored), strict=True)) | held
        return [Listed(entry, facts[entry.id]) for entry in entries]

    def find(self, key: str) -> Entry:
        """The result with this id, or the latest with this name, or the only one whose id starts so."""
        begun = self.newest(Query(id_start=key)) if key else []
        if exact := [each for each in begun if each.id == key] or self.newest(Query(key), 1):
            return exact[0]
        if len(key) < SHORTEST_ID:
            begun = []
        if len(begun) == 1:
            return begun[0]
        if begun:
            raise PerflabError(f"{len(begun)} ids start with {key!r}. Give more of the id.")
        hint = suggest(key, {each.name for each in self.entries()}, otherwise="`runs` lists the stored results.")
        raise PerflabError(f"No result has the name or id {key!r}. {hint}")

    def load(self, id: str) -> Result:
        result = self._fetch(id, _current_database())
        if result is None:
            raise PerflabError(f"Result {id} has just been deleted.")
        return result

    def last(self) -> Result:
        """The latest result of this process or, if it made none, of the store."""
        if self.latest:
            return self.latest
        entries = self.newest(Query(), 1)
        if not entries:
            raise PerflabError("There is no result yet. Run a command such as `profile` or `run` first.")
        return self.load(entries[0].id)

    def last_of(self, kind: str) -> Result:
        """As `last`, among the results of one kind."""
        if self.latest and self.latest.kind == kind:
            return self.latest
        entries = self.newest(Query(kind=kind))
        if not entries:
            raise PerflabError(f"There is no result of `{kind}` yet. Run that first.")
        return self.load(([each for each in entries if each.id in self._made] or entries)[0].id)

    def made_here(self) -> list[Result]:
        """What this process made and nobody has deleted, oldest first."""
        found = (self._fetch(id, database) for id, database in list(self._made.items()))
        return [result for result in found if result]

    def is_from_here(self, id: str) -> bool:
        return id in self._made

    def relabel(self, id: str, name: str | None, notes: str | None) -> None:
        """Give a result a new name, new notes or both. None leaves that part as it is, and empty notes are none."""
        name, notes = (None if text is None else whole_text(text).strip() for text in (name, notes))
        if name == "":
            raise PerflabError("A result's name can't be empty.")
        limits.RESULT_NAME.check(len(name or ""), "This name")
        limits.RESULT_NOTES.check(len(notes or ""), "This text")
        if id not in self._unsaved:
            _current_database().relabel(id, name, notes)
        for result in (self._unsaved.get(id), self.latest):
            if result and result.id == id:
                relabel(result, name, notes)

    def delete(self, ids: list[str]) -> None:
        stored = [id for id in ids if id not in self._unsaved]
        if stored:
            (database := _current_database()).delete(stored)
            self._index.forget(database, stored)
        for id in ids:
            self._made.pop(id, None)
            self._unsaved.pop(id, None)
        if self.latest and self.latest.id in ids:
            self.latest = None

    def _held(self, query: Query) -> list[Entry]:
        return list(filter(query.admits, map(Entry.of, list(self._unsaved.values()))))

    def _read(self, read: Callable[[Database], T], otherwise: T) -> T:
        """A store that has been warned of counts as empty."""
        database = _current_database()
        try:
            return read(database)
        except PerflabError:
            if database.folder not in self._troubles:
                raise
            return otherwise

    def _fetch(self, id: str, database: Database) -> Result | None:
        return self._unsaved.get(id) or database.load(id)


def store_folder() -> Path:
    """It is relative only where the working folder has been deleted, and then nothing can be stored."""
    folder = Path(os.path.expanduser(os.environ.get("PERFLAB_HOME") or ".perflab"))
    return folder.absolute() if working_folder() else folder


def _current_database() -> Database:
    return Database(store_folder())


history = History()
