"""The finished points of sweeps that have not ended, in a store of their own."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.store.database import Database
from perflab.store.history import store_folder


@dataclass
class Journal:
    """A sweep goes on without one that can't be used. `trouble` then says why."""

    database: Database = field(default_factory=lambda: Database(store_folder() / "sweeps"))
    trouble: str = ""

    def find(self, key: str) -> Result | None:
        """A point with a failed row is tried again, since its cause may have been mended."""
        with contextlib.suppress(PerflabError):
            if (found := self.database.load(key)) and (found.frame["verdict"] != "failed").all():
                return found
        return None

    def add(self, key: str, result: Result) -> None:
        try:
            self.database.delete([key])
            self.database.save(replace(result, id=key))
        except PerflabError as error:
            self.trouble = f"Points could not be saved as they ended, so this sweep could not have resumed. {error}"

    def forget(self, keys: Iterable[str]) -> None:
        with contextlib.suppress(PerflabError):
            self.database.delete(list(keys))
