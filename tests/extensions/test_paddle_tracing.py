import os

import paddle
import pytest

import perflab
from tests.support.traces import column, inside

pytestmark = pytest.mark.frameworks
PHASES = ["data", "forward", "backward", "optimizer", "<unattributed>"]


def trainer():
    network = paddle.nn.Sequential(paddle.nn.Linear(16, 32), paddle.nn.ReLU(), paddle.nn.Linear(32, 4))
    optimizer = paddle.optimizer.Adam(parameters=network.parameters())
    loader = paddle.io.DataLoader(
        paddle.io.TensorDataset([paddle.randn([48, 16]), paddle.arange(48) % 4]), batch_size=8
    )

    def train(step=perflab.step):
        for x, y in loader:
            with perflab.span("loss"):
                loss = paddle.nn.functional.cross_entropy(network(x), y)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            step(len(x))

    return train


def test_phases_and_operators_appear_beside_spans_twice(capfd):
    train = trainer()
    for _ in range(2):
        result = perflab.trace(train, perflab.schedule(warmup=1, record=2), memory=True)
        events = result.tables["events"]
        assert list(result.tables["phases"]["phase"]) == PHASES
        assert inside(events, "relu", "Sequential")
        assert inside(events, "Sequential", "loss")
        assert events.loc[events["name"] == "relu", ["step", "phase"]].values.tolist() == [
            [n, "forward"] for n in (1, 2, 4, 5)
        ]
        assert set(events.loc[events["name"] == "adam_", "phase"]) == {"optimizer"}
        assert column(result.tables["memory"], "allocated_bytes", "name")["relu"] >= 4 * 8 * 32 * 4
        assert (result.tables["steps"]["data_s"] > 0).all()
        assert not [finding for finding in result.findings if "missing" in finding]
    assert os.listdir() == [".perflab"]
    assert capfd.readouterr().err == ""


def test_a_fresh_file_of_paddle_and_a_profiler_that_its_user_still_holds():
    train = trainer()
    own = paddle.profiler.Profiler(on_trace_ready=lambda done: done.export("fresh.json"), profile_memory=True)
    try:
        with own:
            train(lambda samples: own.step())
        assert "Set its .profiler to None" in perflab.trace(train).findings[0]
    finally:
        own.profiler = None
    result = perflab.load("fresh.json")
    assert list(result.tables["phases"]["phase"]) == PHASES
    assert column(result.tables["operators"], "calls")["relu"] == 6
    assert inside(result.tables["events"], "relu", "ReLU")
    assert list(result.tables["steps"]["step"]) == list(range(7))
    assert "MainThread" in set(result.tables["threads"]["thread"])
    assert set(result.tables["memory"]["device"]) == {"cpu"}
    assert not result.frame["name"].str.endswith("s]").any()
