"""The most that perflab takes of each kind of input, and how it refuses more. docs/limits.md has the same table."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


def check_expansion(packed: int, unpacked: int, thing: str) -> None:
    if unpacked > FREE_EXPANSION:
        EXPANSION.check(unpacked / max(packed, 1), thing)


def check_nesting(value: object, thing: str) -> None:
    """For parsed JSON or TOML, so that what walks it later may recurse."""
    level: list[Any] = [[value]]
    for _ in range(NESTING.most + 1):
        items = (item for holder in level for item in (holder.values() if isinstance(holder, dict) else holder))
        if not (level := [item for item in items if isinstance(item, (list, dict))]):
            return
    raise NESTING.refusal(thing)


# Any file

NESTING = Limit("nesting in JSON, TOML or ONNX text", 200, "levels", "Check that it is the right file.")
JSON_FILE = Limit("a JSON file of inputs or of a model", 1 * _GB, BYTES, "Keep large arrays in a binary file.")
# Traces expand some 10 to 50 times, and wheels 3 to 10. What stays small may expand as it likes.
EXPANSION = Limit("the expansion of a gzip file or a wheel", 250, "times", "If you trust it, unpack it yourself.")
FREE_EXPANSION = 200 * _MB

# Results and the store

RESULT_NAME = Limit("a result's name", 1_000, "characters", "Put the rest in its notes.")
RESULT_NOTES = Limit("a result's notes", 100_000, "characters", "Shorten them.")
STORED_TABLE = Limit("a table in the store", 500_000_000, "cells", "Record a shorter stretch.")

# Traces and profiles

LOADED_FILE = Limit("a file to load, once unpacked", 4 * _GB, BYTES, "Record a shorter stretch.")

# Options

LISTED_VALUES = Limit("a list of numbers in an option", 10_000, "values", "List fewer.")
THREADS = Limit("an engine", 4_096, "threads", "Ask for about as many as there are cores.")
CONCURRENCY = Limit("a race", 1_024, "callers at once", "Ask for fewer.")

# Inputs and sweeps

SAMPLES = Limit("a command", 100_000, "samples", "Pass a part of them.")
SAMPLE_BYTES = Limit("all the samples of a command", 20 * _GB, BYTES, "Pass a part of them.")
PROMPTS = Limit("a command", 10_000, "prompts", "Pass a part of them.")
PROMPTS_FILE = Limit("a file of prompts", 100 * _MB, BYTES, "Pass a part of them.")
GENERATED = Limit("one generation", 1_000_000, "tokens", "Ask for fewer new tokens, or a smaller batch or prompt.")
SWEEP_FILE = Limit("a sweep's file", 1 * _MB, BYTES, "Name large inputs by their paths.")
SWEEP_ROWS = Limit("a sweep's grid", 10_000, "rows", "Split it.")
SWEEP_VARIANTS = Limit("a sweep", 32, "variants", "They are loaded together, so split it.")

# Libraries and packages

PACKAGE_FILES = Limit("a wheel, a folder or an archive", 500_000, "files", "Measure a part of it.")
WHEEL = Limit("a wheel, once unpacked", 32 * _GB, BYTES, "If you trust it, unpack it yourself.")
SEGMENTS = Limit("an ELF file", 10_000, "segments", "It is probably damaged.")
WEIGHTS = Limit("a Paddle model that `size` reads", 1_000_000, "weights", "It is probably damaged.")
BUILD_FILE = Limit("a CMake graph's file", 100 * _MB, BYTES, "Leave targets out with GRAPHVIZ_IGNORE_TARGETS.")
BUILD_TARGETS = Limit("a CMake graph", 20_000, "targets", "Leave some out with GRAPHVIZ_IGNORE_TARGETS.")
