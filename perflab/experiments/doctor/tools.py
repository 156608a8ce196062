"""Whether the engines start, and whether a native profiler may attach."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence

from perflab.core.errors import PerflabError, missing_extra
from perflab.core.interrupts import defers_interrupts
from perflab.engines.onnxruntime.builds import find_clash
from perflab.engines.protocol import Engine
from perflab.engines.server import WorkerServer
from perflab.engines.worker import Worker
from perflab.experiments.doctor.check import Check
from perflab.profiling.native import NativeSampler


def check_engines(engines: Sequence[Engine], spawn: Callable[[], Worker], versions: dict[str, str]) -> Iterator[Check]:
    """Each is imported in a worker, side by side. `versions` is filled in."""
    with contextlib.ExitStack() as stack:
        installed = [each for each in engines if not each.extra or importlib.util.find_spec(each.package)]
        workers = {engine.name: stack.enter_context(spawn()) for engine in installed}
        for engine in installed:
            workers[engine.name].send(WorkerServer.start, engine)
        for engine in engines:
            title = f"engine {engine.name}"
            if engine.name not in workers:
                yield Check(title, "warn", "Not installed.", str(missing_extra("It", engine.extra or "")))
                continue
            try:
                versions[engine.name] = workers[engine.name].receive()
            except PerflabError as error:
                yield Check(title, "fail", f"It doesn't start: {error}", f"Reinstall {engine.package}.")
            else:
                yield Check(title, "ok", f"Version {versions[engine.name]} starts.")


def check_builds() -> Iterator[Check]:
    if clash := find_clash():
        yield Check("builds of onnxruntime", "fail", *clash)


@defers_interrupts
def check_native_profiling() -> Check:
    sampler = NativeSampler()
    try:
        sampler.start()
    except PerflabError as error:
        return Check("native profiling", "warn", "`profile --mode native` won't work.", str(error))
    sampler.stop()
    return Check("native profiling", "ok", "py-spy attached to this process.")
