"""The results that this process can reach: those in the store, and those that could not be saved."""

import os
import warnings
from pathlib import Path

from perflab.core.errors import PerflabError, PerflabWarning, suggest
from perflab.core.result import Result
from perflab.store.database import Database, Entry

_SHORTEST_PREFIX = 4


class History:
    def __init__(self) -> None:
        # Only ids are held for what was saved, so a long-lived kernel doesn't grow with each result.
        self._made: dict[str, Database] = {}
        self._unsaved: dict[str, Result] = {}
        self._warned: set[Path] = set()
        self.latest: Result | None = None

    def add(self, result: Result) -> None:
        """Save a fresh result. If the store can't take it, warn once and hold it in memory."""
        database = _current_database()
        self.latest = self._unsaved[result.id] = result
        self._made[result.id] = database
        try:
            database.save(result)
        except PerflabError as error:
            if database.folder not in self._warned:
                self._warned.add(database.folder)
                advice = "Results stay in memory until this process ends; set PERFLAB_HOME to keep them."
                warnings.warn_explicit(f"{error} {advice}", PerflabWarning, "perflab", 0)
        else:
            del self._unsaved[result.id]

    def entries(self, name: str | None = None) -> list[Entry]:
        """Every result, or all with this `name`, oldest first."""
        database = _current_database()
        try:
            stored = database.entries()
        except PerflabError:
            if database.folder not in self._warned:
                raise
            stored = []
        held = [Entry(each.id, each.name, each.kind, each.created) for each in self._unsaved.values()]
        wanted = [entry for entry in stored + held if name in (None, entry.name)]
        return sorted(wanted, key=lambda entry: entry.created)

    def find(self, key: str) -> Entry:
        """The result with this id, or the latest with this name, or the only one whose id starts so."""
        entries = self.entries()
        exact = [each for each in entries if each.id == key] or [each for each in entries if each.name == key]
        if exact:
            return exact[-1]
        begun = [each for each in entries if len(key) >= _SHORTEST_PREFIX and each.id.startswith(key)]
        if len(begun) == 1:
            return begun[0]
        if begun:
            raise PerflabError(f"{len(begun)} ids start with {key!r}. Give more of the id.")
        hint = suggest(key, (each.name for each in entries), otherwise="`runs` lists the stored results.")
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
        entries = self.entries()
        if not entries:
            raise PerflabError("There is no result yet. Run a command such as `profile` or `run` first.")
        return self.load(entries[-1].id)

    def last_of(self, kind: str) -> Result:
        """As `last`, among the results of one kind."""
        if self.latest and self.latest.kind == kind:
            return self.latest
        entries = [each for each in self.entries() if each.kind == kind]
        if not entries:
            raise PerflabError(f"There is no result of `{kind}` yet. Run that first.")
        return self.load(([each for each in entries if each.id in self._made] or entries)[-1].id)

    def made_here(self) -> list[Result]:
        """What this process made and nobody has deleted, oldest first."""
        found = (self._fetch(id, database) for id, database in self._made.items())
        return [result for result in found if result]

    def delete(self, ids: list[str]) -> None:
        stored = [id for id in ids if id not in self._unsaved]
        if stored:
            _current_database().delete(stored)
        for id in ids:
            self._made.pop(id, None)
            self._unsaved.pop(id, None)
        if self.latest and self.latest.id in ids:
            self.latest = None

    def _fetch(self, id: str, database: Database) -> Result | None:
        return self._unsaved.get(id) or database.load(id)


def _current_database() -> Database:
    return Database(Path(os.path.expanduser(os.environ.get("PERFLAB_HOME") or ".perflab")).absolute())


history = History()
