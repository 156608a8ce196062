"""Applications whose winners are known beforehand, and a search that tries little else."""

import numpy as np
import onnxruntime as ort

from perflab.commands.tune.moves import Moves
from tests.support.models import normal, weighted

# The search ends when it has nothing left to try, so no test waits for this.
AMPLE = 400
_WASTEFUL = """g (float[N,512] x) => (float[N,512] y) {
    a = MatMul(w, w)  b = MatMul(a, w)  c = MatMul(b, w)  y = MatMul(x, c)
}"""
ROWS = [normal(count, 512, seed=count) for count in (1, 3)]


def only_opening_moves(patch=setattr):
    for stages in ("later", "last"):
        patch(Moves, stages, [])


def wasteful_file(name="wasteful.onnx"):
    return weighted(_WASTEFUL, name, w=normal(512, 512) / np.float32(23))


def wasteful_session(file):
    """With folding off, each call multiplies the weights again, which is a hundred times the work."""
    options = ort.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, 1
    return ort.InferenceSession(str(file), options)
