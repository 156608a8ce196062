"""A module's conversion is kept, and any change to the module is seen."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

import perflab

pytestmark = pytest.mark.frameworks
GAIN = 1.0


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.act = torch.nn.Linear(8, 8), torch.nn.ReLU()

    def forward(self, x, shift=None):
        return self.act(self.linear(x)) * GAIN + (shift or 0)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFLAB_CACHE", str(tmp_path / "cache"))


def was_kept(net, inputs):
    """Unchecked, so that nothing but the key can notice a change."""
    result = perflab.run(net, inputs=inputs, engine="onnxruntime", budget=1e-4, check=False)
    return any("came from the cache" in each for each in result.findings)


def test_each_kind_of_mutation_is_converted_afresh(monkeypatch):
    net, x = Net(), torch.randn(2, 8)
    assert [was_kept(net, x) for _ in range(2)] == [False, True]
    net.linear.weight.data[0, 0] += 1
    assert not was_kept(net, x)
    net.act = torch.nn.Tanh()
    assert not was_kept(net, x)
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    assert not was_kept(net, x)
    # The same answer by other means, in a class of torch's own.
    monkeypatch.setattr(torch.nn.Tanh, "forward", lambda self, x: torch.tanh(x).clamp(-1, 1))
    assert [was_kept(net, x) for _ in range(2)] == [False, True]


def test_no_input_is_kept():
    net, x = Net(), torch.randn(2, 8)
    assert [was_kept(net, (x, 1234.5)) for _ in range(2)] == [False, False]
    perflab.run(net, {"torch": {}, "onnx": {"engine": "onnxruntime"}}, x, budget=1e-4)
    stored = b"".join(file.read_bytes() for file in Path(os.environ["PERFLAB_CACHE"]).rglob("*") if file.is_file())
    assert net.linear.bias.detach().numpy().tobytes() in stored
    assert x.numpy().tobytes()[:16] not in stored
    assert np.float32(1234.5).tobytes() not in stored
