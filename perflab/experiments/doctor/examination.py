"""All the checks, as a Result."""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

from perflab.conversion.routes import converters
from perflab.core.machine import allowed_cores, usable_cores
from perflab.core.result import Result
from perflab.engines.registry import all_engines
from perflab.experiments.doctor.check import Check
from perflab.experiments.doctor.folders import check_search_path, check_writing
from perflab.experiments.doctor.machine import check_noise, check_threads
from perflab.experiments.doctor.tools import check_builds, check_engines, check_native_profiling
from perflab.experiments.workshop import Workshop


def examine(shop: Workshop) -> Result:
    folders = {"temporary folder": Path(tempfile.gettempdir())}
    for converter in converters():
        folders |= converter.cache_folders()
    versions: dict[str, str] = {}
    shop.progress.show(0, "timing folders and the machine")
    checks = [
        *check_writing(folders),
        *check_search_path(sys.path),
        check_threads(os.environ, usable_cores(), os.cpu_count() or 1),
        check_noise(len(allowed_cores())),
    ]
    shop.progress.show(0.3, "starting the engines")
    checks += check_engines(all_engines(), shop.spawn, versions)
    checks += check_builds()
    checks.append(check_native_profiling())
    findings = [f"{each.check}: {each.detail} {each.advice}" for each in checks if each.status != "ok"]
    frame = pd.DataFrame(checks, columns=Check._fields)
    return Result("doctor", "this machine", {"checks": frame}, {"options": {}, "versions": versions}, findings)
