"""Sharing out bytes among ranges that may overlap, so that each byte has one owner."""

import numpy as np

from perflab.binary.blob import Ints


def claim(starts: Ints, sizes: Ints, rank: Ints | None = None) -> tuple[Ints, Ints]:
    """The start and the size of what each range is left with.

    A byte goes to the range that starts first; of those, to the longest; of those, to the lowest `rank`.
    """
    order = np.lexsort((-sizes, starts) if rank is None else (rank, -sizes, starts))
    begins, ends = starts[order], (starts + sizes)[order]
    begins[1:] = np.maximum(begins[1:], np.maximum.accumulate(ends)[:-1])
    owned_starts, owned_sizes = np.empty_like(starts), np.empty_like(sizes)
    owned_starts[order], owned_sizes[order] = begins, np.maximum(ends - begins, 0)
    return owned_starts, owned_sizes


def holder(starts: Ints, sizes: Ints, points: Ints) -> Ints:
    """Which of these ranges, which don't overlap, holds each point; -1 where none does."""
    order = _in_order(starts, sizes)
    if not len(order):
        return np.full(len(points), -1)
    nearest = order[np.maximum(np.searchsorted(starts[order], points, side="right") - 1, 0)]
    return np.where((points >= starts[nearest]) & (points < starts[nearest] + sizes[nearest]), nearest, -1)


def uncovered(starts: Ints, sizes: Ints, by_starts: Ints, by_sizes: Ints) -> Ints:
    """How much of each range is left by the `by` ranges, which don't overlap."""
    order = _in_order(by_starts, by_sizes)
    begins, lengths = np.append(-1, by_starts[order]), np.append(0, by_sizes[order])
    before = np.cumsum(lengths) - lengths

    def covered_below(points: Ints) -> Ints:
        last = np.searchsorted(begins, points, side="right") - 1
        covered: Ints = before[last] + np.minimum(points - begins[last], lengths[last])
        return covered

    return sizes - (covered_below(starts + sizes) - covered_below(starts))


def sums(codes: Ints, amounts: Ints, count: int) -> Ints:
    """The total of `amounts` for each code from 0 to `count`."""
    totals = np.zeros(count, np.int64)
    np.add.at(totals, codes, amounts)
    return totals


def _in_order(starts: Ints, sizes: Ints) -> Ints:
    filled = np.flatnonzero(sizes > 0)
    return filled[np.argsort(starts[filled])]
