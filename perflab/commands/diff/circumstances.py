"""Where and with what two results were measured, when that differs."""

from perflab.core import units
from perflab.core.environment import names_a_chip
from perflab.core.result import Result

_HARDWARE = ("architecture", "processor", "cores")


def other_hardware(a: Result, b: Result) -> list[str]:
    """Each difference, as in `cores 2 → 8`. What either result doesn't record is left out."""
    return _differences(a, b, "machine", _HARDWARE) + _unnamed_chips(a, b)


def hardware_by_host(result: Result) -> dict[str, str]:
    """Equal texts mean the same hardware. A host whose chip has no name is like none in another result."""
    hosts = result.tables["hosts"].to_dict("records") if "hosts" in result.tables else []
    return {
        each["host"]: ", ".join(str(each[key]) for key in _HARDWARE)
        + ("" if names_a_chip(str(each["processor"])) else f", in {result.id}")
        for each in hosts
    }


def warnings_on(a: Result, b: Result) -> list[str]:
    warnings = []
    if machines := _differences(a, b, "machine", (*_HARDWARE, "system", "memory_bytes")):
        warnings.append(f"Warning: the machines differ ({'; '.join(machines)}), which alone may explain a change.")
    if unnamed := _unnamed_chips(a, b):
        warnings.append(f"Warning: the machines may differ ({unnamed[0]}), which alone may explain a change.")
    if len({kind for each in (a, b) for kind in hardware_by_host(each).values()}) > 1:
        warnings.append("Warning: the hosts differ. A row that was measured on other hardware than before is unclear.")
    if versions := _differences(a, b, "versions", ()):
        warnings.append(f"Warning: the versions differ ({'; '.join(versions)}).")
    return warnings


def _unnamed_chips(a: Result, b: Result) -> list[str]:
    before, after = (each.meta.get("machine", {}).get("processor") for each in (a, b))
    if before is None or before != after or names_a_chip(before) or a.id == b.id:
        return []
    return [f"both processors are recorded only as {before!r}"]


def _differences(a: Result, b: Result, part: str, only: tuple[str, ...]) -> list[str]:
    before, after = (
        {key.removesuffix("_bytes"): units.size(value) if key.endswith("_bytes") else value for key, value in own}
        for own in (
            [pair for pair in each.meta.get(part, {}).items() if not only or pair[0] in only] for each in (a, b)
        )
    )
    return [f"{key} {was} → {after[key]}" for key, was in before.items() if key in after and after[key] != was]
