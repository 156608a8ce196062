"""torch and Paddle models leave their inputs as they were, and a forked child runs them unhooked."""

import collections
import dataclasses
import os
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
import transformers

import perflab
from perflab import PerflabError
from perflab.engines.example import example_of
from perflab_torch.exporting import evaluate

pytestmark = pytest.mark.frameworks


def greedy():
    """A module that changes all that it is given, and fails unless it is given the original values."""

    class Greedy(torch.nn.Module):
        def forward(self, x, history, state):
            assert (len(history), state["calls"], x.sum()) == (1, 0, 2)
            history.append(1)
            state["calls"] += 1
            return x.add_(1) * 2

    return Greedy()


@pytest.mark.parametrize("command", ["run", "ops"])
def test_each_call_in_a_worker_sees_the_original_inputs(command):
    inputs = torch.ones(2), collections.deque([0]), collections.Counter()
    result = getattr(perflab, command)(greedy(), inputs=inputs, **{"budget": 0.2} if command == "run" else {"runs": 3})
    assert (inputs[0].tolist(), list(inputs[1]), inputs[2]) == ([1, 1], [0], {})
    if command == "run":
        assert result.frame["median_s"].notna().all()
    else:
        assert {"aten::add_", "aten::mul"} <= set(result.frame["op"])
        assert "aten::lift_fresh" not in set(result.frame["op"])


def test_a_cache_that_was_made_with_gradients_is_the_same_for_each_evaluation():
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=20, bos_token_id=0, eos_token_id=0)
    model, ids = transformers.GPT2LMHeadModel(config).eval(), torch.arange(5)[None]
    past = model(ids, use_cache=True).past_key_values
    past.lock = threading.Lock()
    inputs = {"input_ids": ids[:, :2], "past_key_values": past, "use_cache": True}
    example = example_of(model, inputs)
    first, second = (evaluate(model, example, example.arrays)["logits"] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    with pytest.raises(PerflabError, match="DynamicCache"):
        perflab.convert(model, inputs=inputs)
    assert past.get_seq_length() == 5


@dataclasses.dataclass
class State:
    total: object


def test_paddle_gets_copies_too():
    class Adding(paddle.nn.Layer):
        def forward(self, x, state):
            state.total.add_(x)
            return state.total * 1

    from perflab_paddle.layers import evaluate

    state = State(paddle.ones([2]))
    example = example_of(layer := Adding(), (paddle.ones([2]), state))
    assert [each.tolist() for _ in range(2) for each in evaluate(layer, example, example.arrays).values()] == [
        [2, 2]
    ] * 2
    assert state.total.tolist() == [1, 1]


def test_convert_works_under_strict_settings_with_no_working_folder(tmp_path):
    os.mkdir("gone")
    os.chdir("gone")
    os.rmdir("../gone")
    module, inputs = torch.nn.Linear(2, 2), torch.ones(3, 2)
    with np.errstate(all="raise"), warnings.catch_warnings(action="error", record=True):
        with pytest.raises(PerflabError, match="working folder has been deleted"):
            perflab.convert(module, inputs=inputs)
        perflab.convert(module, "exported", inputs, output=tmp_path / "m.pt2")
        result = perflab.convert(tmp_path / "m.pt2", output=tmp_path / "m.onnx")
    assert result.meta["max_error"] < 1e-5


FORKING = """
import os, perflab, {framework}
{definitions}
before = state()
with perflab.Tracer(memory={memory}) as tracer:
    work()
    assert state() != before
    if not os.fork():
        work()
        os._exit(state() != before)
    assert os.wait()[1] == 0
    work()
assert not any("missing" in each for each in tracer.result.findings)
assert tracer.result.frame["name"].str.contains("matmul").any()
"""
DEFINITIONS = {
    "torch": """
def work():
    return torch.ones(2, 2) @ torch.ones(2, 2)
def state():
    loading = torch.utils.data.dataloader._BaseDataLoaderIter.__next__
    profiling = torch.autograd.profiler._is_profiler_enabled, torch.autograd._profiler_enabled()
    return torch.nn.Module.__call__, torch.autograd.backward, loading, profiling
""",
    "paddle": """
def work():
    return paddle.ones([2, 2]) @ paddle.ones([2, 2])
def state():
    loading = paddle.io.dataloader.dataloader_iter._DataLoaderIterSingleProcess.__next__
    return loading, paddle.profiler.utils._is_profiler_used
""",
}


@pytest.mark.parametrize(("framework", "memory"), [("torch", False), ("torch", True), ("paddle", False)])
def test_a_forked_child_is_not_traced(framework, memory):
    Path("main.py").write_text(FORKING.format(framework=framework, memory=memory, definitions=DEFINITIONS[framework]))
    done = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
