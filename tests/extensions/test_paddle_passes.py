"""perflab's passes on PIR programs. `optimize` compares the outputs, with Paddle's passes off and then on."""

import paddle
import pytest

import perflab
from tests.support.paddle_models import Branching, Cnn, save

pytestmark = pytest.mark.frameworks


class Traps(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = self.create_parameter([4, 6])

    def forward(self, x):
        alone = paddle.exp(x).reshape([-1, 6]) + 1
        shared = paddle.sin(x)
        twice = shared.reshape([-1, 3]).sum(1).mean() + shared.sum(1)
        # Paddle merges these two after perflab's passes have seen them apart.
        merged = paddle.cos(x).reshape([-1, 8]).sum(1).mean() + paddle.cos(x).sum(1)
        weight = (self.weight * 2).reshape([24]).sum() + x.flatten().sum()
        return alone, twice, merged, weight, paddle.tanh(x).reshape([-1, 2, 12])


def operators(result):
    return {row.op: row.after for row in result.tables["operators"].itertuples() if row.after}


def test_each_view_is_decided_by_the_shared_rules():
    save(Traps(), "traps", [None, 24])
    result = perflab.optimize("traps", only=["inplace_views"])
    assert list(result.tables["views"]["reason"]) == [
        "it is its input's only reader",
        "its input has another reader",
        "it is its input's only reader",
        "its input is a weight",
        "its input is a graph input",
        "its output is a graph output",
    ]
    assert (operators(result)["reshape_"], operators(result)["reshape"]) == (2, 3)
    assert list(result.tables["checks"]["max_error"]) == [0, 0, 0]
    assert not [finding for finding in result.findings if "no speed-up" in finding]


def test_a_chain_becomes_one_reshape_at_every_batch_size(tmp_path):
    save(Cnn(), "cnn", [None, 3, 8, 8])
    before = (tmp_path / "cnn.json").read_bytes()
    result = perflab.optimize("cnn.json", output="out/small")
    assert result.frame.set_index("pass")["rewrites"].to_dict() == {"fuse_reshapes": 3, "inplace_views": 1}
    assert not {"squeeze", "unsqueeze", "flatten"} & operators(result).keys()
    assert "x 2x3x8x8" in set(result.tables["checks"]["inputs"])
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["small.json", "small.pdiparams"]
    assert (tmp_path / "cnn.json").read_bytes() == before


def test_control_flow_bodies_are_rewritten_and_their_outer_values_left_alone():
    layer = Branching()
    layer.eval()
    save(layer, "branching", [None, 4])
    result = perflab.optimize("branching")
    assert result.frame["rewrites"][0] == 1
    assert "its input comes from outside its control-flow body" in set(result.tables["views"]["reason"])


def test_a_chain_is_not_fused_across_what_could_change_its_meaning():
    def risky(x):
        copied = paddle.exp(x).reshape([-1, 2, 2]).reshape([0, -1, 0])
        read_twice = paddle.sin(x).reshape([-1, 2])
        return copied, read_twice.reshape([-1]), read_twice + 1, paddle.cos(x).unsqueeze(1).squeeze(0)

    save(risky, "risky", [None, None])
    assert perflab.optimize("risky", only=["fuse_reshapes"], shapes={"x": (2, 4)}).frame["rewrites"][0] == 0


def test_in_a_race_ours_stands_in_for_paddles_own():
    save(Traps(), "traps", [None, 24])
    variants = {"copying": {}, "ours": {"on": ["inplace_views"]}}
    result = perflab.run("traps", variants, off=["inplace_pass"], options={"onednn": False}, budget=0.05)
    assert result.frame["max_error"].max() < 1e-6
    assert result.tables["changes"].set_index("op").loc["reshape_", "after"] == 2
    assert result.tables["views"]["inplace"].sum() == 2


def test_passes_for_onnx_alone_are_refused():
    save(Cnn(), "cnn", [1, 3, 8, 8])
    with pytest.raises(perflab.PerflabError, match="These can: fuse_reshapes, inplace_views"):
        perflab.run("cnn", on=["fold_shapes"])
