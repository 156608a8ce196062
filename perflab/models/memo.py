"""What one command derived, kept for the next under a key of all that it follows from."""

import contextlib
import functools
import os
import pickle
import platform
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import perflab.core
from perflab.core.environment import describe_machine
from perflab.core.stamps import installed_packages, joint_stamp
from perflab.graph.passes.digest import value_digest
from perflab.models.disk_cache import DiskCache
from perflab.models.watching import Reads

T = TypeVar("T")

_MOST_IN_MEMORY, _LARGEST_VALUE = 128_000_000, 64_000_000
# These differ from one kernel or terminal to the next. Any other variable may steer an engine or a pass.
_PASSING = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|STY|PERFLAB_(HOME|CACHE\w*)|(JPY|SSH|TERM|TMUX|VSCODE|XDG_SESSION)\w*"
)
_in_memory: dict[str, bytes] = {}
_lock = threading.Lock()


class Kept(NamedTuple, Generic[T]):
    """`folder` has the files that were kept with the value."""

    value: T
    folder: Path


@dataclass
class Keeper:
    """One command's way to the cache. `watched` has the files that keys were made of, as they were then."""

    disk: DiskCache = field(default_factory=DiskCache)
    watched: Reads = field(default_factory=Reads)

    @functools.cached_property
    def circumstances(self) -> str:
        """The machine, the environment, every installed package, and perflab's own code."""
        own = os.walk(Path(perflab.core.__file__).parents[1])
        code = [os.path.join(folder, name) for folder, _, names in own for name in names if name.endswith(".py")]
        variables = sorted(pair for pair in os.environ.items() if not _PASSING.fullmatch(pair[0]))
        packages = joint_stamp([*code, *installed_packages()])
        return value_digest([platform.node(), describe_machine(), sys.version, variables, packages])


@dataclass(frozen=True)
class Memo:
    """The place of one thing in the cache. With no `keeper`, nothing is found or kept.

    A `private` thing comes from the user's own inputs. It stays in this process's memory, and so can have no files.
    """

    keeper: Keeper | None = None
    kind: str = "model"
    digest: str = ""
    private: bool = False

    def of(self, kind: str, *parts: object, private: bool = False) -> "Memo":
        """For a thing that follows from all that this one does, and from the `parts`."""
        if self.keeper is None:
            return self
        digest = value_digest([self.digest or self.keeper.circumstances, kind, *parts])
        return replace(self, kind=kind, digest=digest, private=self.private or private)

    def value(self, make: Callable[[], T]) -> T:
        """An error is never kept."""
        if kept := self.get():
            found: T = kept.value
            return found
        self.put(made := make())
        return made

    def get(self) -> Kept[Any] | None:
        if self.keeper is None:
            return None
        if self.private:
            with _lock:
                if data := _in_memory.pop(self._key, None):
                    _in_memory[self._key] = data
            found = (data, Path()) if data else None
        else:
            found = self.keeper.disk.get(self._key)
        if found:
            # A value may name a class that has since gone.
            with contextlib.suppress(ImportError, AttributeError):
                value, reads = pickle.loads(found[0])
                return Kept(value, found[1]) if reads.are_unchanged() else None
        return None

    def put(self, value: object, files: Path | None = None, reads: Reads | None = None) -> None:
        """`reads` are more files that it was made from. It is not served once one of them has changed."""
        if self.keeper is None or not self.keeper.disk.cap or not self.keeper.watched.are_unchanged():
            return
        if not (reads := reads or Reads()).complete:
            return
        try:
            data = pickle.dumps((value, reads))
        except (pickle.PicklingError, AttributeError, TypeError):
            return
        if len(data) > _LARGEST_VALUE:
            return
        if not self.private:
            self.keeper.disk.put(self._key, data, files)
        elif files is None:
            with _lock:
                _in_memory[self._key] = data
                while sum(memory_sizes()) > min(_MOST_IN_MEMORY, self.keeper.disk.cap):
                    del _in_memory[next(iter(_in_memory))]

    @property
    def _key(self) -> str:
        return f"{self.kind}-{self.digest[:40]}"


def memory_sizes() -> list[int]:
    return list(map(len, list(_in_memory.values())))


def forget_private() -> None:
    with _lock:
        _in_memory.clear()
