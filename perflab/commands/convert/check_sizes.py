"""The sizes at which a model with free axes is traced, and those at which its conversion is checked."""

import bisect
import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from perflab.commands.convert.cost import Cost
from perflab.commands.convert.free_axes import FreeAxes, Sizes, is_relation
from perflab.conversion.protocol import Arrays, Guard
from perflab.core.errors import PerflabError
from perflab.workloads.inputs.formulas import LARGEST_SIZE, Formula, read_formula

Evaluate = Callable[[Arrays], object]
# Enough to meet a multiple of 64 on either side of a size.
_NEARBY = 130
_ATTEMPTS = 8


@dataclass(frozen=True)
class Edge:
    """Inputs at sizes that the trace doesn't cover. `arrays` is None where trying them would cost too much.

    `bound` is the condition that they break, and `at` the sizes that break it. Edges with the same `side` limit an
    axis in the same direction, the tightest first. At an `optional` one, only a different answer is worth a word.
    With `of_mask`, the mask doesn't fit its sequence, so no answer there is the right one.
    """

    bound: str
    at: str
    side: str
    arrays: Arrays | None
    optional: bool = False
    of_mask: bool = False


def read_guards(axes: FreeAxes, guards: Sequence[Guard]) -> tuple[list[Formula], list[str]]:
    """The conditions on the free axes, and the text of those that perflab can't evaluate."""
    read = {text: read_formula(text) for text in map(axes.condition, guards)}
    known = {text: each for text, each in read.items() if each and set(each.names) <= set(axes.sizes)}
    return [each for each in known.values() if each.names], [text for text in read if text not in known]


def traced_arrays(axes: FreeAxes, evaluate: Evaluate) -> Arrays:
    """The example with its free axes of size 1 widened, since tracers take those for fixed ones."""
    if 1 not in axes.sizes.values():
        return axes.arrays
    attempts = []
    for relations in axes.seeming_relations():
        sizes = axes.sizes
        for name in sizes:
            sizes = axes.moved(sizes, name, 2, relations) if sizes[name] == 1 else sizes
        attempts.append(sizes)
    return _first_that_runs(axes, attempts, evaluate)


def second_size(axes: FreeAxes, conditions: Sequence[Formula], evaluate: Evaluate) -> Arrays | None:
    """The example at other sizes for which the exporter's conditions hold, or None if there are none."""
    attempts = (_grown(axes, [*conditions, *relations]) for relations in axes.seeming_relations())
    others = (sizes for sizes in attempts if sizes != axes.sizes)
    first = next(others, None)
    return None if first is None else _first_that_runs(axes, itertools.chain([first], others), evaluate)


def edges(axes: FreeAxes, conditions: Sequence[Formula], evaluate: Evaluate | None) -> list[Edge]:
    """Inputs just outside each condition, and at size 1 of each axis. Without `evaluate` they have no arrays."""
    cost = Cost(axes, evaluate) if evaluate else None
    rng, found, seen = np.random.default_rng(0), [], [axes.sizes]

    def add(name: str, sizes: Sizes, bound: str, side: str, optional: bool, of_mask: bool = False) -> None:
        if sizes not in seen:
            seen.append(sizes)
            within = cost and cost.allows(sizes, lambda size: axes.moved(axes.sizes, name, size, conditions), name)
            arrays = axes.varied(axes.arrays_at(sizes), rng) if within else None
            found.append(Edge(bound, f"{name} = {sizes[name]}", side, arrays, optional, of_mask))

    breaches = [each for condition in conditions for each in _breaches(axes, condition, conditions)]
    breaches.sort(key=lambda each: (abs(each.sizes[each.name] - axes.sizes[each.name]), len(each.bound)))
    for each in breaches:
        of_mask = is_relation(each.condition) and any(map(axes.only_of_masks, each.condition.names))
        add(each.name, each.sizes, each.bound, each.side, of_mask or each.sizes[each.name] == 1, of_mask)
    for each in breaches:
        # Two branches often meet at the bound, and part only beyond it.
        if each.further:
            add(each.name, each.further, each.bound, each.side, True)
    for name in axes.sizes:
        add(name, axes.moved(axes.sizes, name, 1, conditions), f"{name} > 1", f"{name} >", True)
    return found


@dataclass(frozen=True)
class _Breach:
    condition: Formula
    name: str
    sizes: Sizes
    bound: str
    side: str
    further: Sizes | None = None


def _breaches(axes: FreeAxes, condition: Formula, conditions: Sequence[Formula]) -> Iterator[_Breach]:
    """In each direction, the nearest sizes that break the condition and as few others as can be."""
    if not condition.value(axes.sizes):
        return
    others = [each for each in conditions if each != condition]

    def at(name: str, size: int) -> Sizes:
        sizes = axes.moved(axes.sizes, name, size, others)
        return axes.sizes | {name: size} if condition.value(sizes) else sizes

    def best(name: str, candidates: Sequence[int]) -> Sizes:
        return min((at(name, size) for size in candidates), key=lambda sizes: sum(not c.value(sizes) for c in others))

    for step in (1, -1):
        failing = {name: _failing(condition, axes.sizes, name, step) for name in condition.names}
        if not (names := [name for name in failing if failing[name]]):
            continue
        name = min(names, key=lambda name: (abs(failing[name][0] / max(1, axes.sizes[name]) - 1), -axes.sizes[name]))
        first, end = failing[name][0], LARGEST_SIZE if step > 0 else 1
        one_sided = failing[name] == list(range(first, end + step, step)[:_NEARBY])
        if is_relation(condition) or not one_sided:
            yield _Breach(condition, name, best(name, failing[name]), condition.text, condition.text)
            continue
        side = f"{name} {'<' if step > 0 else '>'}"
        bound = f"{side}= {first - step}" if len(condition.names) == 1 else condition.text
        beyond = first + step * max(8, first // 4)
        further = best(name, range(beyond, end + step, step)[:_NEARBY]) if 1 < beyond < LARGEST_SIZE else None
        yield _Breach(condition, name, best(name, failing[name]), bound, side, further)


def _failing(condition: Formula, sizes: Sizes, name: str, step: int) -> list[int]:
    """The sizes of one axis that break the condition, from the first that is met going up or down."""
    way = range(sizes[name] + step, LARGEST_SIZE + 1 if step > 0 else 0, step)

    def holds(formula: Formula, size: int) -> bool:
        return bool(formula.value(sizes | {name: size}))

    candidates = set(way[:_NEARBY])
    for number in map(int, re.findall(r"\b\d+\b", condition.text)):
        candidates |= {number - 1, number, number + 1}
    # A far bound is found by bisection. So is the one size that "!=" excludes, as the place where "<" turns.
    for formula in filter(None, (condition, read_formula(condition.text.replace("!=", "<")))):
        start = holds(formula, sizes[name])
        turn = bisect.bisect_left(way, True, key=lambda size: holds(formula, size) != start)
        candidates |= set(way[max(0, turn - 1) : turn + 1])
    first = min((way.index(size) for size in candidates if size in way and not holds(condition, size)), default=None)
    return [] if first is None else [size for size in way[first : first + _NEARBY] if not holds(condition, size)]


def _grown(axes: FreeAxes, conditions: Sequence[Formula]) -> Sizes:
    """Each axis at the nearest other size that the conditions allow: two more if it can be."""
    sizes = axes.sizes
    conditions = [each for each in conditions if each.value(sizes)]
    for name, own in sorted(sizes.items(), key=lambda item: item[1]):
        if own and sizes[name] == own:
            candidates = [*range(own + 2, own + _NEARBY), own + 1, *range(own - 1, max(1, own - _NEARBY), -1), 2 * own]
            moves = (axes.moved(sizes, name, size, conditions) for size in candidates)
            sizes = next((move for move in moves if all(each.value(move) for each in conditions)), sizes)
    return sizes


def _first_that_runs(axes: FreeAxes, attempts: Iterator[Sizes] | list[Sizes], evaluate: Evaluate) -> Arrays:
    """The arrays of the first attempt that the source takes, or else of the first of all."""
    tried: list[Sizes] = []
    for sizes in attempts:
        if sizes not in tried and len(tried) < _ATTEMPTS:
            tried.append(sizes)
            with contextlib.suppress(PerflabError):
                evaluate(arrays := axes.arrays_at(sizes))
                return arrays
    return axes.arrays_at(tried[0])
