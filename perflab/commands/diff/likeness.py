"""Whether two results measured the same work in the same way. If not, a change between them is no gain."""

from collections.abc import Iterator

from perflab.commands.diff.circumstances import other_hardware
from perflab.core.result import Result

UNLIKE = "not comparable"
_SETTINGS = ("engine", "on", "off", "threads", "level", "options")
_MOST_NAMED = 3


def unlikenesses(a: Result, b: Result) -> list[str]:
    """Clauses. A sweep's rows have their own shapes and hosts, and a tuning is there to change the settings."""
    if a.kind == "size":
        return []
    found = [] if "hosts" in a.tables else [*_shapes(a, b), *(f"the machine ({each})" for each in other_hardware(a, b))]
    return [*found, *(() if a.kind == "tune" else _settings(a, b))][:_MOST_NAMED]


def without_gains(found: Result) -> Result:
    """What is wrong or fails now still says so."""
    if "ratio" in (frame := found.frame):
        judged = frame["verdict"].isin(["faster", "slower", "same", "unclear"])
        frame[["ratio", "ratio_low", "ratio_high"]] = float("nan")
        frame["verdict"] = frame["verdict"].mask(judged, UNLIKE)
    return found


def _shapes(a: Result, b: Result) -> Iterator[str]:
    if all("shape" in each.tables.get("inputs", ()) for each in (a, b)):
        before, after = (
            dict(zip(each.tables["inputs"]["input"], each.tables["inputs"]["shape"], strict=True)) for each in (a, b)
        )
        # A converter may rename the inputs.
        if sorted(before.values()) != sorted(after.values()) or (before.keys() == after.keys() and before != after):
            was, now = (", ".join(dict.fromkeys(each.values())) for each in (before, after))
            yield f"the shapes ({was} → {now})"


def _settings(a: Result, b: Result) -> Iterator[str]:
    before, after = (each.meta.get("variants", {}) for each in (a, b))
    lone = len(before) == len(after) == 1
    pairs = [(*before.values(), *after.values())] if lone else [(before[n], after[n]) for n in before if n in after]
    changes = ((key, was.get(key), now.get(key)) for was, now in pairs for key in _SETTINGS)
    yield from dict.fromkeys(
        f"the setting {key!r} ({was or 'default'} → {now or 'default'})" for key, was, now in changes if was != now
    )
