import platform
import sys

import pytest

from perflab.core import environment
from perflab.core.environment import names_a_chip, processor_in


def arm(*cores, model=""):
    return "".join(
        f"processor\t: {number}\n{model}BogoMIPS\t: 50.00\nCPU implementer\t: {maker}\nCPU architecture: 8\n"
        f"CPU variant\t: 0x1\nCPU part\t: {part}\nCPU revision\t: 1\n\n"
        for number, (maker, part) in enumerate(cores)
    )


@pytest.mark.parametrize(
    ("cpuinfo", "name"),
    [
        ("processor\t: 0\nmodel\t\t: 1\nmodel name\t: AMD EPYC 7763\nstepping\t: 1\n", "AMD EPYC 7763"),
        (arm(("0x41", "0xd0c"), ("0x41", "0xd0c")), "Arm Neoverse-N1"),
        (arm(("0x41", "0xd40")), "Arm Neoverse-V1"),
        (arm(("0x41", "0xd0b"), ("0x41", "0xd05")), "Arm Cortex-A55 + Arm Cortex-A76"),
        (arm(("0x41", "0xd08"), model="model name\t: ARMv7 Processor rev 3 (v7l)\n"), "Arm Cortex-A72"),
        (arm(("0x61", "0x022")), "Apple part 0x022"),
        (arm(("0x99", "0xabc")), "implementer 0x99 part 0xabc"),
        (arm(("0x61", "0x000")), ""),
    ],
)
def test_a_chip_is_named_from_cpuinfo(cpuinfo, name):
    assert processor_in(cpuinfo) == name
    assert names_a_chip(name) == bool(name)


@pytest.mark.parametrize("family", ["aarch64", "arm", "arm64", "i386", "x86_64", "ARMv8 Processor rev 1 (v8l)"])
def test_a_family_names_no_chip(family):
    assert not names_a_chip(family)


def test_a_mac_is_asked_for_its_brand_string(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "processor", lambda: "arm")
    monkeypatch.setattr(environment, "_BRAND_COMMAND", (sys.executable, "-c", "print('Apple M2 Pro')"))
    assert environment._processor.__wrapped__() == "Apple M2 Pro"
    monkeypatch.setattr(environment, "_BRAND_COMMAND", (sys.executable, "-c", "raise SystemExit(1)"))
    assert environment._processor.__wrapped__() == "arm"
