"""A set of the user's real inputs, on which outputs are checked."""

import glob
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from perflab.core import limits
from perflab.core.errors import PerflabError
from perflab.core.files import as_path
from perflab.core.progress import Progress
from perflab.engines.protocol import InputSpec
from perflab.models.sources import label, locate
from perflab.workloads.inputs.examples import take_example
from perflab.workloads.inputs.feed import Feed, make_feed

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
            raise PerflabError(f"There is no .npz, .npy or .json file of samples at {label(given)!r}.")
        given = found
    if isinstance(given, Mapping) or hasattr(given, "shape") or not isinstance(given, Iterable):
        raise PerflabError("Samples are a list of inputs, such as [{'x': first}, {'x': second}], or a folder of files.")
    samples = list(itertools.islice(given, limits.SAMPLES.most + 1))
    limits.SAMPLES.check(len(samples), "The number of samples")
    if not samples:
        raise PerflabError("The list of samples is empty. Give at least one.")
    return samples


def sample_feeds(
    samples: Sequence[object], model: object, specs: list[InputSpec], in_memory: bool, progress: Progress
) -> list[Feed]:
    feeds = []
    for number, sample in enumerate(samples, 1):
        try:
            given = locate(sample, "sample", progress)
            if in_memory:
                feeds.append(Feed(take_example(model, given, None).arrays, (), {}))
            else:
                feeds.append(make_feed(specs, given, None))
        except PerflabError as error:
            place = repr(label(sample)) if isinstance(sample, str | os.PathLike) else number
            raise PerflabError(f"Sample {place}: {error}") from None
    return feeds


def users_own(feeds: Iterable[Feed]) -> list[Mapping[str, Any]]:
    """The values of those that have real data in them."""
    return [feed.values for feed in feeds if feed.values.keys() - set(feed.generated)]
