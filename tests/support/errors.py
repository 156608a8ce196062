"""A plain measure of error, for tests that must not lean on the comparator."""

import math

import numpy as np


def max_error(expected, found):
    """The largest difference over the largest expected value, in the worst of the outputs."""
    if isinstance(expected, dict):
        return max_error(list(expected.values()), [found[key] for key in expected])
    if isinstance(expected, list | tuple):
        return max(map(max_error, expected, found), default=0.0) if len(expected) == len(found) else math.inf
    ours, theirs = np.asarray(expected), np.asarray(found)
    if ours.shape != theirs.shape or ours.dtype.kind in "OUS":
        return 0.0 if np.array_equal(ours, theirs) else math.inf
    ours, theirs = ours.astype(complex), theirs.astype(complex)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return math.inf
    return np.abs(ours[finite] - theirs[finite]).max(initial=0) / (np.abs(ours[finite]).max(initial=0) or 1.0)
