"""What a command that runs models has for its length. Code below the commands takes only the parts that it needs."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perflab.core import checks
from perflab.core.progress import Progress
from perflab.core.temporary import temporary_folder
from perflab.engines.onnxruntime.builds import warn_of_clash
from perflab.engines.pool import EnginePool
from perflab.models.cache import ModelCache
from perflab.workers.pool import Deadline


@dataclass(frozen=True)
class Context:
    folder: Path
    progress: Progress
    deadline: Deadline
    pool: EnginePool
    cache: ModelCache


@contextlib.contextmanager
def open_context(title: str, timeout: float, warn_of_builds: bool = True) -> Iterator[Context]:
    """When it ends, no worker and no file of it is left."""
    timeout, deadline = checks.positive("timeout", timeout), Deadline()
    if warn_of_builds:
        warn_of_clash()

    def while_waiting() -> None:
        progress.tick()
        deadline.check()

    with (
        temporary_folder() as folder,
        Progress(title) as progress,
        contextlib.closing(EnginePool(timeout, while_waiting)) as pool,
        contextlib.closing(ModelCache(folder, pool, progress)) as cache,
    ):
        yield Context(folder, progress, deadline, pool, cache)
