"""A set of the user's real inputs, on which outputs are checked."""

import glob
import itertools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from perflab.core import limits
from perflab.core.errors import PerflabError
from perflab.core.files import as_path
from perflab.core.paths import without_home
from perflab.workloads.inputs.feed import Feed

_SUFFIXES = (".npz", ".npy", ".json")


def list_samples(given: object) -> list[object]:
    """From a list of inputs as `run` takes them, a folder of their files, or a pattern of file names."""
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        path = as_path(given, "samples")
        named = path.iterdir() if path.is_dir() else [path] if path.exists() else map(Path, glob.glob(str(path)))
        found = sorted(file for file in named if file.suffix.lower() in _SUFFIXES and not file.name.startswith("."))
        if not found:
            raise PerflabError(f"There is no .npz, .npy or .json file of samples at {without_home(str(given))!r}.")
        given = found
    if isinstance(given, Mapping) or hasattr(given, "shape") or not isinstance(given, Iterable):
        raise PerflabError("Samples are a list of inputs, such as [{'x': first}, {'x': second}], or a folder of files.")
    samples = list(itertools.islice(given, limits.SAMPLES.most + 1))
    limits.SAMPLES.check(len(samples), "The number of samples")
    if not samples:
        raise PerflabError("The list of samples is empty. Give at least one.")
    return samples


def users_own(feeds: Iterable[Feed]) -> list[Mapping[str, Any]]:
    """The values of those that have real data in them."""
    return [feed.values for feed in feeds if feed.values.keys() - set(feed.generated)]
