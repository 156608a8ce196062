"""The converters that are installed, and the shortest way through them from one format to another."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from importlib import metadata
from typing import NamedTuple

from perflab.conversion.protocol import Converter, ExportOptions, Route
from perflab.core.errors import PerflabError, suggest

_ALIASES = {"pt2": "exported", "torch": "exported", "export": "exported", "torch.compile": "compile", "xml": "openvino"}


class Leg(NamedTuple):
    converter: Converter
    route: Route


@functools.cache
def converters() -> list[Converter]:
    return [point.load()() for point in metadata.entry_points(group="perflab.converters")]


def target_names() -> list[str]:
    return sorted({route.target for converter in converters() for route in converter.routes})


def read_target(given: object) -> str:
    name = str(given).lower().removeprefix(".")
    if (name := _ALIASES.get(name, name)) not in target_names():
        raise PerflabError(f"Can't convert to {given!r}. {suggest(name, target_names())}")
    return name


def ways_from(source: str) -> dict[str, list[Leg]]:
    """The steps to each format that can be reached, nearest first."""
    ways: dict[str, list[Leg]] = {source: []}
    reached = [source]
    for here in reached:
        for step in (Leg(converter, route) for converter in converters() for route in converter.routes):
            if step.route.source == here and step.route.target not in ways:
                ways[step.route.target] = [*ways[here], step]
                reached.append(step.route.target)
    del ways[source]
    return ways


def shortest_way(source: str, targets: Collection[str]) -> list[Leg] | None:
    return next((steps for target, steps in ways_from(source).items() if target in targets), None)


def refuse_ignored(options: ExportOptions, steps: Sequence[Leg]) -> None:
    taken = {name for step in steps for name in step.route.takes}
    for name in (each.name for each in dataclasses.fields(options)):
        if getattr(options, name) and name not in taken:
            way = f"from {steps[0].route.source} to {steps[-1].route.target}"
            raise PerflabError(f"A conversion {way} has no use for --{name.replace('_', '-')}. Leave it out.")
