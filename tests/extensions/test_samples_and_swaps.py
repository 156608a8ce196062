"""Samples and swaps with torch, and samples on each engine's profiler."""

from typing import NamedTuple

import pytest
import torch

import perflab
from perflab.commands.tune.moves import Moves
from perflab.engines import swapping
from tests.support.applications import AMPLE, only_opening_moves, wasteful_file
from tests.support.models import normal

pytestmark = pytest.mark.frameworks


class Scores(NamedTuple):
    values: torch.Tensor
    total: torch.Tensor


class Wasteful(torch.nn.Module):
    """It multiplies its weights in each call, which another engine does once."""

    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.from_numpy(normal(512, 512)) / 23)

    def forward(self, x):
        y = x @ (self.w @ self.w @ self.w @ self.w)
        return Scores(y, y.abs().sum(1))


def test_a_module_is_answered_by_another_engine_until_it_changes(monkeypatch):
    only_opening_moves(monkeypatch.setattr)
    monkeypatch.setattr(Moves, "opening", [])
    module, forward = Wasteful().eval(), Wasteful.forward
    rows = [torch.from_numpy(normal(count, 512, seed=count)) for count in (2, 3, 5)]

    @torch.no_grad()
    def work():
        return [module(each).total for each in rows]

    result = perflab.tune(work, budget=AMPLE, engine="torch,onnxruntime", threads=1)
    assert result.frame[["variant", "outputs"]].iloc[0].tolist() == ["tuned", "match"], result
    (winner,) = swapping._by_result[result]
    assert winner.settings.options["session.force_spinning_stop"] == 1
    assert "session.force_spinning_stop" in result.meta["code"]["Wasteful"]
    expected, before = module(rows[0]), winner.answered
    with result.applied():
        torch.testing.assert_close(found := module(rows[0]), expected, atol=1e-3, rtol=1e-4)
        assert (type(found), winner.answered - before) == (Scores, 1)
        assert module(torch.ones(9, 512)).total.shape == (9,)
        assert module(rows[0].clone().requires_grad_()).total.requires_grad
        with torch.no_grad():
            module.w.zero_()
        assert not module(rows[0]).total.any()
    assert (winner.answered - before, Wasteful.forward) == (1, forward)


def test_a_data_loader_is_a_set_of_samples_for_a_conversion():
    loader = torch.utils.data.DataLoader(torch.from_numpy(normal(11, 4)), batch_size=4)
    result = perflab.convert(torch.nn.Linear(4, 2).eval(), samples=loader, metric="cosine", output="linear.onnx")
    assert sorted(result.tables["accuracy"]["sample"]) == [0, 1, 2]
    assert perflab.run("linear.onnx", samples=loader, budget=0.01).tables["inputs"]["shape"][0] == "3x4 to 4x4"


@pytest.mark.parametrize("engine", ["openvino", "torch"])
def test_operators_are_profiled_on_samples(engine):
    model = torch.nn.Linear(512, 2).eval() if engine == "torch" else wasteful_file()
    result = perflab.ops(model, engine, samples=[normal(count, 512) for count in (2, 3, 7)], runs=3)
    assert (result.tables["inputs"]["shape"][0], len(result.frame) > 0) == ("2x512 to 7x512", True)


def test_a_module_whose_one_argument_is_a_dict_is_converted():
    class Featured(torch.nn.Module):
        def forward(self, features):
            return {"twice": 2 * features["x"], "kind": features["kind"]}

    result = perflab.convert(Featured().eval(), inputs=({"x": torch.arange(4.0), "kind": "text"},), output="f.onnx")
    assert result.meta["max_error"] == 0
