"""What a figure depends on besides the thing measured: shapes, settings and machine. Across those there is no gain."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from perflab.core import units
from perflab.core.environment import names_a_chip
from perflab.core.result import Result

HARDWARE = ("architecture", "processor", "cores")
_OF_A_VARIANT = ("engine", "on", "off", "threads", "level", "options")
# The options that change what is timed or how, each with the value that stands where a result doesn't record it.
_OF_ALL: dict[str, object] = {"goal": "latency", "concurrency": 1}
_OF_ALL |= dict.fromkeys(("rate", "mix", "mode", "memory", "timer_only", "to", "opset", "dynamic", "passes"))
_OF_ALL |= dict.fromkeys((*_OF_A_VARIANT, "frameworks", "new_tokens"))
_RENAMED = {"mix": "samples"}
_POINT = ("shape", "prompt_length", "batch")


class Circumstances(msgspec.Struct, frozen=True, omit_defaults=True):
    """`shapes` has each input's, by point of a sweep or else under "". `calls` has those of each model in a profile.

    `settings` hold for the whole result, and `variants` has each one's own. Those left at their default are absent.
    `origin` is the result's id where its processor has no name, so that it may be any machine.
    """

    shapes: dict[str, dict[str, str]] = {}
    calls: dict[str, str] = {}
    settings: dict[str, Any] = {}
    variants: dict[str, dict[str, Any]] = {}
    machine: dict[str, str] = {}
    origin: str = ""


def circumstances_of(result: Result) -> Circumstances:
    options = result.meta.get("options", {})
    settings = {key: options[key] for key, usual in _OF_ALL.items() if options.get(key) and options[key] != usual}
    for key in ("concurrency", "rate") if "axes" in result.meta else ():
        # A sweep has these by row. As an axis, each is part of the row's name.
        values = result.frame[key].dropna().tolist() if key in result.frame and key not in result.meta["axes"] else []
        if values and values[0] != _OF_ALL[key]:
            settings[key] = values[0]
    if result.meta.get("start"):
        settings["start"] = result.meta["start"]
    variants = {
        name: {key: own[key] for key in _OF_A_VARIANT if own.get(key)}
        for name, own in result.meta.get("variants", {}).items()
    }
    # A fresh result may have a tuple where a stored one has a list.
    settings, variants = json.loads(json.dumps([settings, variants], default=str))
    calls = {
        str(each["model"]): each["shapes"] for each in _rows(result, "models") if isinstance(each.get("shapes"), str)
    }
    machine = machine_of(_rows(result, "hosts") or [result.meta.get("machine", {})], result.id)
    return msgspec.structs.replace(
        machine, shapes=_shapes_of(result), calls=calls, settings=settings, variants=variants
    )


def machine_of(hosts: list[dict[str, Any]], id: str) -> Circumstances:
    found = {key: list(dict.fromkeys(each[key] for each in hosts if key in each)) for key in HARDWARE}
    machine = {key: " and ".join(sorted(map(_in_words, values))) for key, values in found.items() if values}
    return Circumstances(
        machine=machine, origin="" if all(names_a_chip(str(each)) for each in found["processor"]) else id
    )


def _rows(result: Result, table: str) -> list[dict[Any, Any]]:
    if table not in result.tables:
        return []
    frame = result.tables[table]
    return [dict(zip(frame, row, strict=True)) for row in frame.to_numpy(object).tolist()]


def _shapes_of(result: Result) -> dict[str, dict[str, str]]:
    points: dict[str, dict[str, list[str]]] = {}
    for row in _rows(result, "inputs"):
        # In a sweep, `shape` is what was asked for at a point, and `sizes` what came of it.
        point = " ".join(str(row[key]) for key in _POINT if key in row) if "sizes" in row else ""
        if "input" in row and (shape := row.get("sizes", row.get("shape"))) is not None:
            points.setdefault(point, {}).setdefault(str(row["input"]), []).append(str(shape))
    return {
        point: {name: ", ".join(dict.fromkeys(shapes)) for name, shapes in inputs.items()}
        for point, inputs in points.items()
    }


def shapes_in_words(circumstances: Circumstances) -> str:
    shapes = [each for inputs in circumstances.shapes.values() for each in inputs.values()]
    return ", ".join(filter(None, dict.fromkeys([*shapes, *circumstances.calls.values()])))


def settings_in_words(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{_RENAMED.get(key, key)} {_in_words(value)}" for key, value in settings.items())


def machine_in_words(circumstances: Circumstances) -> str:
    machine = circumstances.machine
    cores = f"{machine['cores']} cores" if "cores" in machine else ""
    return ", ".join(filter(None, [machine.get("processor"), cores]))


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={each}" for key, each in value.items())
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "default" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def unlikenesses(a: Circumstances, b: Circumstances) -> list[str]:
    """Clauses, as in `the shapes (2x4 → 9x4)`. What either side doesn't record is left out."""
    machines = [f"the machine ({each})" for each in other_hardware(a, b)]
    return list(dict.fromkeys([*_other_shapes(a, b), *machines, *_other_settings(a, b)]))


def other_hardware(a: Circumstances, b: Circumstances) -> list[str]:
    """Each difference, as in `cores 2 → 8`."""
    return differences(a.machine, b.machine) + unnamed_chips(a, b)


def unnamed_chips(a: Circumstances, b: Circumstances) -> list[str]:
    before, after = (each.machine.get("processor") for each in (a, b))
    return [f"both processors are recorded only as {before!r}"] * (before == after and a.origin != b.origin)


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    said = (
        (key.removesuffix("_bytes"), *map(units.size if key.endswith("_bytes") else _in_words, (was, after[key])))
        for key, was in before.items()
        if key in after
    )
    return [f"{key} {was} → {now}" for key, was, now in said if was != now]


def _other_shapes(a: Circumstances, b: Circumstances) -> Iterator[str]:
    pairs = [(a.shapes[point], b.shapes[point]) for point in a.shapes if point in b.shapes]
    if a.shapes and b.shapes and not pairs:
        yield f"the shapes ({shapes_in_words(a)} → {shapes_in_words(b)})"
    # A model that is replaced, by a quantised one say, has another name.
    lone = len(a.calls) == len(b.calls) == 1
    called = [(a.calls, b.calls)] if lone else [({n: a.calls[n]}, {n: b.calls[n]}) for n in a.calls if n in b.calls]
    for before, after in pairs + called:
        # A converter may rename the inputs.
        if sorted(before.values()) != sorted(after.values()) or (before.keys() == after.keys() and before != after):
            was, now = (", ".join(dict.fromkeys(each.values())) for each in (before, after))
            if was == now:
                was, now = (", ".join(f"{name} {shape}" for name, shape in each.items()) for each in (before, after))
            yield f"the shapes ({was} → {now})"


def _other_settings(a: Circumstances, b: Circumstances) -> Iterator[str]:
    before, after = a.variants, b.variants
    lone = len(before) == len(after) == 1
    pairs = [(*before.values(), *after.values())] if lone else [(before[n], after[n]) for n in before if n in after]
    for was, now in [(a.settings, b.settings), *pairs]:
        for key in {**was, **now}:
            if was.get(key) != now.get(key):
                old, new = (_in_words(each.get(key)) for each in (was, now))
                yield f"the setting {_RENAMED.get(key, key)!r} ({old} → {new})"
