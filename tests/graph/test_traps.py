"""Graphs that trip optimisers. The first line of each file in traps/ says how."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import perflab
from tests.support.graphs import OWN, STANDARD, assert_same, counting, ops, rewritten, session

FOLDER = Path(__file__).with_name("traps")
CASES = json.loads((FOLDER / "cases.json").read_text())


def trap(name):
    inputs = CASES[name]["inputs"].items()
    feed = {key: np.array(given["value"]) if isinstance(given, dict) else counting(*given) for key, given in inputs}
    return onnx.parser.parse_model((FOLDER / f"{name}.onnxtxt").read_text()), feed


@pytest.mark.parametrize(
    "names", [*([name] for name in (*OWN, "fold_constants")), STANDARD], ids=lambda n: n[0] if len(n) == 1 else "all"
)
@pytest.mark.parametrize("name", CASES)
def test_the_outputs_stay(name, names):
    model, feed = trap(name)
    changed, _ = rewritten(model, names)
    assert_same(model, changed, [feed, *([feed | {"c": np.array(False)}] if "c" in feed else [])])
    assert [list(output.shape) for output in session(changed).run(None, feed)] == list(
        CASES[name]["output_shapes"].values()
    )


@pytest.mark.parametrize(
    ("name", "left"),
    [("zero_copies_a_dim", 1), ("allowzero", 1), ("shared_shape_constant", 2), ("reshape_feeds_a_shape", 2)],
)
def test_chains_are_fused_and_nothing_else(name, left):
    assert ops(rewritten(trap(name)[0], ["fuse_reshapes"])[0]) == ["Reshape"] * left


def test_a_default_stays_a_default():
    model, feed = trap("overridable_initializer")
    assert_same(model, rewritten(model)[0], [feed, {"x": feed["x"]}])


@pytest.mark.system
@pytest.mark.parametrize("name", ["reshape_feeds_a_shape", "zero_copies_a_dim"])
def test_through_optimize(name):
    model, feed = trap(name)
    assert perflab.optimize(model, inputs=feed, output="out.onnx").meta["max_error"] == 0
    assert_same(model, onnx.load("out.onnx"), [feed])
