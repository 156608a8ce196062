"""The most that perflab takes of each kind of input, and how it refuses more. docs/limits.md has the same table."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from perflab.core import units
from perflab.core.errors import PerflabError

BYTES = "bytes"
_MB, _GB = 10**6, 10**9


@dataclass(frozen=True)
class Limit:
    """`subject` is what is limited, `unit` is `BYTES` or a plural noun, and `advice` is a sentence."""

    subject: str
    most: int
    unit: str
    advice: str

    def __str__(self) -> str:
        if self.unit != BYTES:
            return f"{self.most:,} {self.unit}"
        number, unit = units.size(self.most).split()
        return f"{float(number):g} {unit}"

    def check(self, amount: float, thing: str) -> None:
        """`thing` starts the sentence that refuses it."""
        if amount > self.most:
            raise self.refusal(thing)

    def check_file(self, path: Path) -> None:
        """Call this before opening a user's file."""
        self.check(ordinary_size(path), repr(path.name))

    def refusal(self, thing: str) -> PerflabError:
        return PerflabError(f"{thing} is over the limit of {self} for {self.subject}. {self.advice}")


def ordinary_size(path: Path) -> int:
    """The size of a file that is safe to open: a pipe would block for ever, and a device may never end."""
    try:
        found = os.stat(path)
    except (OSError, ValueError) as error:
        raise PerflabError(f"Can't read {path.name!r}: {getattr(error, 'strerror', None) or error}.") from None
    if stat.S_ISDIR(found.st_mode):
        raise PerflabError(f"{path.name or str(path)!r} is a folder. Name a file in it.")
    if not stat.S_ISREG(found.st_mode):
        raise PerflabError(f"{path.name!r} is not an ordinary file. Save its content to one, and name that.")
    return found.st_size


# Results and the store

# Traces and profiles

LOADED_FILE = Limit("a file to load, once unpacked", 4 * _GB, BYTES, "Record a shorter stretch.")

# Models

# Inputs and sweeps

SWEEP_FILE = Limit("a sweep's file", 1 * _MB, BYTES, "Name large inputs by their paths.")

# Libraries and packages
