"""All the checks as a Result, with those on the engines and the profilers."""

import contextlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from perflab.commands.doctor.machine import Check, check_noise, check_search_path, check_threads, check_writing
from perflab.conversion.routes import converters
from perflab.core.errors import PerflabError, missing_extra
from perflab.core.findings import Finding, Weight
from perflab.core.interrupts import defers_interrupts
from perflab.core.machine import allowed_cores, usable_cores
from perflab.core.result import Result
from perflab.engines.onnxruntime.builds import find_clash
from perflab.engines.protocol import Engine
from perflab.engines.registry import all_engines
from perflab.engines.server import WorkerServer
from perflab.profiling.native import NativeSampler
from perflab.runner.context import Context
from perflab.workers.worker import Worker


def examine(context: Context) -> Result:
    folders = {"temporary folder": Path(tempfile.gettempdir())}
    for converter in converters():
        folders |= converter.cache_folders()
    versions: dict[str, str] = {}
    context.progress.show(0, "timing folders and the machine")
    checks = [
        *check_writing(folders),
        *check_search_path(sys.path),
        check_threads(os.environ, usable_cores(), os.cpu_count() or 1),
        check_noise(len(allowed_cores())),
    ]
    context.progress.show(0.3, "starting the engines")
    checks += check_engines(all_engines(), context.pool.spawn, versions)
    checks += check_builds()
    checks.append(check_native_profiling())
    weights = {"warn": Weight.ADVICE, "fail": Weight.FAULT}
    amiss = (each for each in checks if each.status != "ok")
    findings: list[str] = [Finding(f"{a.check}: {a.detail} {a.advice}", a.check, weights[a.status]) for a in amiss]
    frame = pd.DataFrame(checks, columns=Check._fields)
    return Result("doctor", "this machine", {"checks": frame}, {"options": {}, "versions": versions}, findings)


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
