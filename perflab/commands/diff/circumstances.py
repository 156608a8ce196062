"""Where and with what two results were measured, when that differs."""

from perflab.core.environment import names_a_chip
from perflab.core.result import Result
from perflab.store import circumstances
from perflab.store.circumstances import HARDWARE, Circumstances, differences, machine_of, unnamed_chips


def other_hardware(a: Result, b: Result) -> list[str]:
    """Each difference, as in `cores 2 → 8`. What either result doesn't record is left out."""
    return circumstances.other_hardware(_own_machine(a), _own_machine(b))


def hardware_by_host(result: Result) -> dict[str, str]:
    """Equal texts mean the same hardware. A host whose chip has no name is like none in another result."""
    hosts = result.tables["hosts"].to_dict("records") if "hosts" in result.tables else []
    return {
        each["host"]: ", ".join(str(each[key]) for key in HARDWARE)
        + ("" if names_a_chip(str(each["processor"])) else f", in {result.id}")
        for each in hosts
    }


def warnings_on(a: Result, b: Result) -> list[str]:
    warnings = []
    if machines := _differences(a, b, "machine", (*HARDWARE, "system", "memory_bytes")):
        warnings.append(f"Warning: the machines differ ({'; '.join(machines)}), which alone may explain a change.")
    if unnamed := unnamed_chips(_own_machine(a), _own_machine(b)):
        warnings.append(f"Warning: the machines may differ ({unnamed[0]}), which alone may explain a change.")
    if len({kind for each in (a, b) for kind in hardware_by_host(each).values()}) > 1:
        warnings.append(
            "Warning: the hosts differ. A row that was measured on other hardware than before has no verdict."
        )
    if versions := _differences(a, b, "versions", ()):
        warnings.append(f"Warning: the versions differ ({'; '.join(versions)}).")
    return warnings


def _own_machine(result: Result) -> Circumstances:
    return machine_of([result.meta.get("machine", {})], result.id)


def _differences(a: Result, b: Result, part: str, only: tuple[str, ...]) -> list[str]:
    before = {key: value for key, value in a.meta.get(part, {}).items() if not only or key in only}
    return differences(before, b.meta.get(part, {}))
