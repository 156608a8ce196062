"""The machine and the versions that a result was measured on."""

import contextlib
import functools
import platform
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy
import psutil

from perflab.core.machine import usable_cores
from perflab.core.version import VERSION

_BRAND_COMMAND = ("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string")
# What Python and the Linux kernel give for a whole family of processors.
_FAMILY = re.compile(
    r"|unknown|aarch64|arm(64|v\d\w*)?|i[3-6]86|x86_64|amd64|(armv\d|aarch64)\S* processor rev .*", re.I
)
# The codes are those of Arm's MIDR register, as /proc/cpuinfo shows them.
_ARM_MAKERS = {
    0x41: "Arm",
    0x43: "Cavium",
    0x46: "Fujitsu",
    0x48: "HiSilicon",
    0x4E: "NVIDIA",
    0x51: "Qualcomm",
    0x61: "Apple",
    0x6D: "Microsoft",
    0xC0: "Ampere",
}
_ARM_CORES = {
    (0x41, 0xD03): "Cortex-A53",
    (0x41, 0xD05): "Cortex-A55",
    (0x41, 0xD08): "Cortex-A72",
    (0x41, 0xD0B): "Cortex-A76",
    (0x41, 0xD0C): "Neoverse-N1",
    (0x41, 0xD40): "Neoverse-V1",
    (0x41, 0xD49): "Neoverse-N2",
    (0x41, 0xD4F): "Neoverse-V2",
}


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


def version_key(package: str, python: str | None) -> str:
    """The key in `meta["versions"]` of a package in the environment that a variant's `python` names, or in this one."""
    return f"{package} in {python}" if python else package


def engine_in_words(setup: Mapping[str, Any], versions: Mapping[str, str]) -> str:
    """As in `onnxruntime 1.24.1 in ~/old`, for an entry of `meta["variants"]`."""
    engine, python = setup["engine"], setup.get("python")
    return version_key(f"{engine} {versions.get(version_key(engine, python), '')}".strip(), python)


def names_a_chip(processor: str) -> bool:
    """False for the likes of `aarch64`, which two quite different machines may share."""
    return not _FAMILY.fullmatch(processor.strip())


def processor_in(cpuinfo: str) -> str:
    """The name in the text of /proc/cpuinfo, or nothing. An Arm chip is named by each kind of core that it has."""
    makers, parts = (
        [int(code, 16) for code in re.findall(rf"^CPU {key}\s*:\s*(0x[0-9a-fA-F]+)", cpuinfo, re.MULTILINE)]
        for key in ("implementer", "part")
    )
    # A virtual machine on a Mac gives part 0, whatever the chip.
    if cores := sorted({(maker, part) for maker, part in zip(makers, parts, strict=False) if part}):
        return " + ".join(_arm_core(*core) for core in cores)
    found = re.search(r"^model name[ \t]*:[ \t]*(.+)", cpuinfo, re.MULTILINE)
    return found[1] if found else ""


def _arm_core(maker: int, part: int) -> str:
    return f"{_ARM_MAKERS.get(maker, f'implementer {maker:#04x}')} {_ARM_CORES.get((maker, part), f'part {part:#05x}')}"


@functools.cache
def _processor() -> str:
    name = ""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if platform.system() == "Darwin":
            name = subprocess.run(_BRAND_COMMAND, capture_output=True, text=True, timeout=5, check=True).stdout.strip()
        else:
            name = processor_in(Path("/proc/cpuinfo").read_text("utf-8", "replace"))
    return name or platform.processor() or platform.machine()
