"""Samples as users give them: a list, files, a table or any iterable. They are read one at a time."""

import glob
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from perflab.core import limits
from perflab.core.errors import PerflabError, summarise
from perflab.core.files import as_path
from perflab.core.paths import without_home
from perflab.core.settings import users_settings
from perflab.core.spool import Spool
from perflab.workloads.inputs.given import read_file
from perflab.workloads.samples.tables import TABLE_SUFFIXES, Rows, read_table

_SUFFIXES = (".npz", ".npy", ".json", *TABLE_SUFFIXES)
_END = object()
# From a path or an address to the file.
Locate = Callable[[object], object]


class Given(NamedTuple):
    """One sample, or the `Rows` of a table. A `row` was cut from a batch."""

    value: Any
    file: str = ""
    row: bool = False


def each_given(samples: object, locate: Locate) -> Iterator[Given]:
    for item in _items(samples):
        if isinstance(item, Given):
            yield item
        elif isinstance(item, str | os.PathLike):
            yield from _read(item, locate)
        else:
            yield Given(Rows(item) if _is_table(item) else item)


def replayable(samples: object, locate: Locate) -> Spool[Given]:
    """For a command that goes through them several times, which a generator would not allow."""
    kept = Spool[Given]()
    for given in each_given(samples, locate):
        try:
            kept.append(given)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise PerflabError(f"samples[{len(kept)}] can't be copied: {summarise(error)}") from None
        check_size(len(kept), kept.size)
    return kept


def check_size(count: int, size: int = 0) -> None:
    limits.SAMPLES.check(count, "The number of samples")
    limits.SAMPLE_BYTES.check(size, "The size of the samples")


def files_among(samples: object) -> list[object]:
    """Those that a command must not write over."""
    if isinstance(samples, str | os.PathLike):
        return list(_files(samples))
    return [each for each in samples if isinstance(each, str | os.PathLike)] if type(samples) in (list, tuple) else []  # type: ignore[attr-defined]


def _items(samples: Any) -> Iterable[object]:
    if isinstance(samples, str | os.PathLike):
        return _files(samples)
    if _is_table(samples):
        check_size(len(samples))
        return [samples]
    if isinstance(samples, Mapping) or _is_tensor(samples):
        return _rows(samples)
    if not isinstance(samples, Iterable) and not hasattr(samples, "__getitem__"):
        raise PerflabError(
            "Samples are a list of inputs, such as [{'x': first}, {'x': second}], any other iterable of them, "
            f"a table or a folder of files, not {type(samples).__name__}."
        )
    if isinstance(samples, list | tuple | range):
        check_size(len(samples))
    return _drawn(samples)


def _drawn(samples: Any) -> Iterator[object]:
    """The user's own code makes them, under the user's settings."""
    try:
        with users_settings():
            iterator = iter(samples)
        while True:
            with users_settings():
                item = next(iterator, _END)
            if item is _END:
                return
            yield item
    except Exception as error:
        raise PerflabError(f"Reading the samples failed: {summarise(error)}") from error


def _rows(batch: Any) -> Iterator[Given]:
    """An array, or a tokenizer's output for many texts, has a sample in each row."""
    columns = list(batch.values()) if isinstance(batch, Mapping) else [batch]
    sized = all(isinstance(each, list | tuple) or (_is_tensor(each) and len(each.shape)) for each in columns)
    if not sized or len(counts := set(map(len, columns))) != 1:
        raise PerflabError(
            "Samples that come as one array or dict need a row each, and as many in every input. "
            "Pass a list of inputs, such as [{'x': first}, {'x': second}]."
        )
    check_size(count := counts.pop())
    for at in range(count):
        yield Given(
            {key: each[at] for key, each in batch.items()} if isinstance(batch, Mapping) else batch[at], row=True
        )


def _files(given: str | os.PathLike[str]) -> list[object]:
    if "://" in str(given):
        return [given]
    path = as_path(given, "samples")
    named = path.iterdir() if path.is_dir() else [path] if path.exists() else map(Path, glob.glob(str(path)))
    found = sorted(file for file in named if file.suffix.lower() in _SUFFIXES and not file.name.startswith("."))
    if not found:
        kinds = f"{', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]}"
        raise PerflabError(f"There is no {kinds} file of samples at {without_home(str(given))!r}.")
    check_size(len(found))
    return list(found)


def _read(source: str | os.PathLike[str], locate: Locate) -> Iterator[Given]:
    if isinstance(source, str) and not Path(source).suffix[1:].isalnum():
        raise PerflabError("A sample is text, and a model takes arrays. Pass what your tokenizer makes of each text.")
    path = Path(str(locate(source)))
    if path.suffix.lower() in TABLE_SUFFIXES:
        yield from (Given(rows, path.name) for rows in read_table(path))
    else:
        yield Given(read_file(path), path.name)


def _is_table(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def _is_tensor(value: object) -> bool:
    return hasattr(value, "shape") and getattr(value, "dtype", object) is not object and str(value.dtype) != "object"  # type: ignore[attr-defined]
