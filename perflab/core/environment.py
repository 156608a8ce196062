"""The machine and the versions that a result was measured on."""

import functools
import platform
import re
from pathlib import Path
from typing import Any

import numpy
import psutil

from perflab.core.machine import usable_cores
from perflab.core.version import VERSION


def describe_machine() -> dict[str, Any]:
    return {
        "system": f"{platform.system()} {platform.release()}",
        "architecture": platform.machine(),
        "processor": _processor(),
        "cores": usable_cores(),
        "memory_bytes": psutil.virtual_memory().total,
    }


def describe_versions() -> dict[str, str]:
    return {"perflab": VERSION, "python": platform.python_version(), "numpy": numpy.__version__}


@functools.cache
def _processor() -> str:
    try:
        found = re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    except OSError:
        found = None
    return found[1] if found else platform.processor() or platform.machine()
