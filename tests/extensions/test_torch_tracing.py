import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

import perflab
from tests.support.traces import column, inside

pytestmark = pytest.mark.frameworks


def trainer():
    layers = [torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.LayerNorm(32), torch.nn.Linear(32, 4)]
    network, data = torch.nn.Sequential(*layers), (torch.randn(48, 16), torch.arange(48) % 4)
    optimizer = torch.optim.Adam(network.parameters())
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*data), batch_size=8)

    def train(step=perflab.step):
        for x, y in loader:
            with perflab.span("loss"):
                loss = torch.nn.functional.cross_entropy(network(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step(len(x))

    return train


def test_phases_and_operators_appear_beside_spans_twice_and_torch_is_left_as_found(capfd):
    def patched():
        return torch.nn.Module.__call__, torch.autograd.backward, type(iter(torch.utils.data.DataLoader([]))).__next__

    before, train = patched(), trainer()
    for _ in range(2):
        result = perflab.trace(train, perflab.schedule(warmup=1, record=2))
        events = result.tables["events"]
        assert list(result.tables["phases"]["phase"]) == ["data", "forward", "backward", "optimizer", "<unattributed>"]
        assert sorted(events.loc[events["name"] == "loss", "step"]) == [1, 2, 4, 5]
        assert inside(events, "aten::addmm", "Sequential")
        assert inside(events, "Sequential", "loss")
        phases = events.groupby("name")["phase"].agg(set)
        expected = {"aten::stack": "data", "aten::gelu": "forward", "aten::mm": "backward", "aten::sqrt": "optimizer"}
        assert {name: phases[name] for name in expected} == {name: {phase} for name, phase in expected.items()}
        calls = column(result.frame, "calls")
        assert (calls["Sequential"], calls["aten::addmm"], "Linear" in calls, "perflab clock" in calls) == (
            4,
            8,
            False,
            False,
        )
        assert not [finding for finding in result.findings if "missing" in finding]
    assert patched() == before
    assert not torch.autograd.profiler._is_profiler_enabled
    assert capfd.readouterr().err == ""


def test_one_clock_holds_for_the_tightest_spans():
    def holds():
        x = torch.ones(3)
        with perflab.Tracer() as tracer:
            for _ in range(200):
                with perflab.span("sine"):
                    x.sin()
                with perflab.span("cosine"):
                    x.cos()
        events = tracer.result.tables["events"]
        middles = events.assign(start_s=events["start_s"] + events["duration_s"] / 2, duration_s=0.0)
        events = events.where(events["source"] == "span", middles)
        return inside(events, "aten::sin", "sine") and inside(events, "aten::cos", "cosine")

    # On a busy machine one setting of the clocks can be off by a microsecond or two. A wrong method is off every time.
    assert any(holds() for _ in range(20))


def test_operators_of_other_threads_lie_under_their_spans():
    thread = threading.Thread(target=perflab.span("aside")(lambda: torch.ones(9999).cumsum(0) + 1), name="helper")
    result = perflab.trace(lambda: (thread.start(), thread.join()))
    assert inside(result.tables["events"], "aten::cumsum", "aside")
    assert list(result.tables["threads"]["thread"]) == ["helper"]


def test_timer_only_times_the_loader_and_starts_no_profiler():
    running = []
    train = trainer()
    with perflab.Tracer(timer_only=True) as tracer:
        train(lambda samples: (running.append(torch.autograd.profiler._is_profiler_enabled), tracer.step(samples)))
    steps = tracer.result.tables["steps"]
    assert running == [False] * 6
    assert ((steps["data_s"] > 0) & (steps["data_s"] < steps["step_s"])).all()


def test_spans_can_be_recorded_alone():
    result = perflab.trace(trainer(), frameworks=False)
    assert column(result.frame, "calls") == {"loss": 6}
    assert (result.tables["steps"]["data_s"] > 0).all()


def test_memory():
    result = perflab.trace(lambda: [torch.zeros(250_000).neg() for _ in range(2)], memory=True)
    assert column(result.tables["memory"], "allocated_bytes", "name")["aten::neg"] == 2_000_000
    assert result.tables["memory"]["peak_bytes"].max() - result.tables["allocations"]["in_use_bytes"][0] == 2_000_000


def test_the_limit_counts_the_frameworks_events():
    with pytest.warns(perflab.PerflabWarning, match=r"limit of 50 events.* operator"):
        result = perflab.trace(trainer(), limit=50)
    assert 45 <= len(result.tables["events"]) <= 50
    assert column(result.frame, "calls")["loss"] == 6


def test_the_users_own_profiler_is_left_alone():
    with torch.profiler.profile() as own:
        result = perflab.trace(trainer())
    assert "torch's events are missing: its own profiler is already running." in result.findings
    assert column(result.frame, "calls") == {"loss": 6}
    assert "aten::addmm" in {each.key for each in own.key_averages()}


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_compiled_model_is_not_compiled_again():
    graphs = []
    network = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
    compiled = torch.compile(network, backend=lambda graph, inputs: graphs.append(graph) or graph, fullgraph=True)
    compiled(torch.ones(4))
    result = perflab.trace(lambda: compiled(torch.ones(4)))
    compiled(torch.ones(4))
    assert len(graphs) == 1
    assert result.frame.query("category == 'forward'")["calls"].tolist() == [1]
    perflab.trace(lambda: compiled(torch.ones(2, 4)))
    assert len(graphs) == 2


def test_a_script_that_imports_torch_itself_is_traced_and_one_that_does_not_is_spared():
    Path("job.py").write_text("import sys\nassert 'torch' not in sys.modules\nimport torch.nn\ntorch.ones(2).tan()")
    subprocess.run([sys.executable, "-m", "perflab", "trace", "job.py"], check=True, capture_output=True)
    assert "aten::tan" in set(perflab.load("job.py").frame["name"])


@pytest.mark.parametrize("name", ["fresh.json", "fresh.json.gz"])
def test_a_fresh_file_of_torch_agrees_with_its_key_averages(name):
    train = trainer()
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=0, warmup=1, active=9), profile_memory=True
    ) as own:
        train(lambda samples: own.step())
    own.export_chrome_trace(name)
    result, theirs = perflab.load(name), {each.key: each for each in own.key_averages()}
    assert {key for key in theirs if key.startswith("aten::")} <= set(result.tables["operators"]["name"])
    for row in result.tables["operators"].itertuples():
        found = theirs[row.name]
        expected = found.count, found.cpu_time_total, found.self_cpu_time_total
        assert (row.calls, row.total_s * 1e6, row.self_s * 1e6) == pytest.approx(expected, rel=0.01), row.name
    assert list(result.tables["steps"]["step"]) == [1, 2, 3, 4, 5, 6]
    assert {"phases", "memory"} <= result.tables.keys()


def test_the_traces_of_two_real_workers_merge_with_their_communication():
    Path("rank.py").write_text(
        "import os, sys, torch, perflab\nrank = int(sys.argv[1])\n"
        "torch.distributed.init_process_group('gloo', f'file://{os.getcwd()}/meet', rank=rank, world_size=2)\n"
        "with perflab.Tracer() as t:\n    torch.distributed.all_reduce(torch.ones(9) @ torch.ones(9, 9))\n"
        "t.result.export(f'rank{rank}.trace.json')\ntorch.distributed.destroy_process_group()"
    )
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    workers = [subprocess.Popen([sys.executable, "rank.py", rank], env=environment) for rank in "01"]
    assert [worker.wait(180) for worker in workers] == [0, 0]
    merged = perflab.load("rank*.trace.json")
    assert list(merged.tables["communication"]["worker"]) == [0, 1]
    both = merged.tables["events"].query("name == 'gloo:all_reduce'")
    assert len(both) == 2
    assert both["start_s"].max() < (both["start_s"] + both["duration_s"]).min() + 1e-3, "neither ends before both began"
