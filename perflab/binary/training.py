"""Symbols whose names say that only training needs them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from perflab.binary.blob import Flags

# These are matched against mangled names, which hold each identifier as it was written, after its length.
_TRAINING = (
    r"Grad(?:ient|s)?(?:[^a-z]|$)|Backward|Vjp|Adam(?:[wW]|ax)?(?:[^a-z]|$)|Ada(?:grad|delta)|R(?:ms|MS)[pP]rop|S(?:gd|GD)"
    r"|Momentum(?:Op|Kernel|Dense|Sparse)|(?:^|[_\d])(?:grad(?:ient|s)?|backward|bwd|vjp|adamw?|adagrad|sgd|rmsprop)"
    r"(?:[^a-z]|$)|[a-z]_backward"
)
_INNOCENT = r"(?i)(?:copy|move)_backward|(?:requires|no|stop)_?grad|grad_?(?:mode|enabled)"
_BATCH = 50_000


def training_only(names: pa.Array) -> Flags:
    found = np.zeros(len(names), bool)
    for at in range(0, len(found), _BATCH):
        batch = names[at : at + _BATCH]
        rows = np.flatnonzero(pc.match_substring_regex(batch, _TRAINING).to_numpy(False))
        rest = pc.replace_substring_regex(batch.take(rows), _INNOCENT, "")
        found[at + rows] = pc.match_substring_regex(rest, _TRAINING).to_numpy(False)
    return found
