"""The device events follow the formats that torch's Kineto and Paddle's logger write. No GPU made them."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab.timeline.nesting import by_lane, covered, nest
from tests.support.traces import Clocked, column, event, written

US = 1e6
STREAM = {"pid": 0, "tid": 7}


def memory(ts, change, total):
    args = {"Bytes": change, "Total Allocated": total, "Device Type": 1, "Device Id": 0}
    return {"ph": "i", "name": "[memory]", "ts": ts, "pid": 1, "tid": 1, "args": args}


TORCH_GPU = [
    {"ph": "M", "name": "process_labels", "pid": 0, "args": {"labels": "GPU 0"}},
    {"ph": "M", "name": "thread_name", **STREAM, "args": {"name": "stream 7 "}},
    event("ProfilerStep#4", 0, 1000, "user_annotation"),
    event("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 0, 100, "user_annotation"),
    event("cudaMemcpyAsync", 50, 10, "cuda_runtime", correlation=1),
    event("Memcpy HtoD (Pageable -> Device)", 70, 20, "gpu_memcpy", **STREAM, correlation=1, bytes=4000),
    event("nn.Module: Net_0", 100, 200, "python_function"),
    event("aten::linear", 110, 100, "cpu_op"),
    event("aten::addmm", 120, 60, "cpu_op"),
    event("aten::empty", 122, 6, "cpu_op"),
    memory(125, 512, 512),
    event("cudaLaunchKernel", 130, 10, "cuda_runtime", correlation=2),
    event("sgemm", 150, 300, "kernel", **STREAM, correlation=2),
    event("mine", 150, 300, "gpu_user_annotation", **STREAM),
    event("autograd::engine::evaluate_function: AddmmBackward0", 400, 200, "cpu_op", tid=2),
    event("aten::mm", 410, 50, "cpu_op", tid=2),
    event("cudaLaunchKernel", 420, 10, "cuda_runtime", tid=2, correlation=3),
    event("sgemm", 500, 200, "kernel", **STREAM, correlation=3),
    event("ncclDevKernel_AllReduce_Sum_f32", 600, 300, "kernel", pid=0, tid=20, correlation=4),
    event("Optimizer.step#SGD.step", 900, 50, "user_annotation"),
    memory(910, 1024, 1536),
    memory(960, -512, 1024),
]


@pytest.fixture
def gpu():
    return perflab.load(written(TORCH_GPU))


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 20), st.integers(0, 10)), max_size=12))
def test_own_time_and_cover_agree_with_counting_each_instant(intervals):
    lane, start, length = np.array(intervals, dtype=np.int64).reshape(-1, 3).T
    order = by_lane(lane, start, start + length)
    lane, start, end = lane[order], start[order], (start + length)[order]
    own, busy = np.zeros(len(lane), dtype=int), set()
    forest = nest(lane, start * 2000, end * 2000)
    for row, instant in itertools.product(range(2), range(31)):
        running = np.flatnonzero((lane == row) & (start <= instant) & (instant < end))
        own[running[-1:]] += 2000
        busy |= {instant} if len(running) else set()
        assert forest.innermost(np.array([row]), np.array([instant * 2000]))[0] == [-1, *running][-1]
    assert forest.self_times().tolist() == own.tolist()
    assert covered(start, end) == len(busy)


def test_siblings_that_rounding_made_overlap_stay_siblings():
    result = perflab.load(written([event("a", 0, 5.6), event("b", 5, 4), event("c", 6, 1)]))
    assert column(result.tables["events"], "depth") == {"a": 0, "b": 0, "c": 1}


def test_the_overview_merges_overlaps_and_has_a_row_for_the_rest():
    events = [
        event("a", 0, 40, "io"),
        event("b", 30, 20, "io", tid=2),
        event("c", 10, 5, "io"),
        event("d", 90, 10, "cpu"),
    ]
    result = perflab.load(written(events))
    assert column(result.tables["overview"], "total_s", scale=US) == {"io": 50, "cpu": 10, "<unattributed>": 40}
    assert result.tables["overview"]["share"].sum() == pytest.approx(1)
    split = perflab.summary(result, "overview", by_thread=True, unit="us")
    assert split[["tid", "category", "total_us"]].round(6).values.tolist() == [
        [1, "io", 40],
        [1, "cpu", 10],
        [1, "<unattributed>", 50],
        [2, "io", 20],
        [2, "<unattributed>", 80],
    ]


def test_a_phase_inside_another_counts_for_itself_alone():
    with Clocked() as t:
        t.wait(1)
        with perflab.span("lbfgs", "optimizer"):
            t.work("closure", 2, "forward")
            t.work("gradient", 4, "backward")
            t.wait(8)
        t.step()
    phases = t.result.tables["phases"]
    assert column(phases, "per_step_s") == {"forward": 2, "backward": 4, "optimizer": 8, "<unattributed>": 1}
    assert phases["share"].sum() == pytest.approx(1)


def test_device_time_goes_to_the_phase_and_the_operators_that_launched_it(gpu):
    phases = gpu.tables["phases"]
    assert list(column(phases, "total_s", scale=US).values()) == [100, 200, 200, 50, 450]
    launched = {"data": 20, "forward": 300, "backward": 200, "optimizer": 0, "<unattributed>": 300}
    assert column(phases, "device_s", scale=US) == launched
    operators = {"aten::linear": 300, "aten::addmm": 300, "aten::mm": 200, "aten::empty": 0}
    assert column(gpu.tables["operators"], "device_s", scale=US) == operators
    assert gpu.tables["steps"][["step", "step_s", "data_s"]].values.tolist() == [[4, 1e-3, 1e-4]]
    assert gpu.tables["threads"][["process", "thread"]].values.tolist()[2] == ["GPU 0", "stream 7"]


def test_kernels_and_copies(gpu):
    kernels = gpu.tables["kernels"]
    assert kernels[["category", "calls"]].values.tolist() == [["kernel", 2], ["communication", 1], ["copy", 1]]
    assert kernels.iloc[2][["bytes", "bytes_per_s"]].tolist() == pytest.approx([4000, 2e8])


def test_communication_and_its_overlap_with_compute(gpu):
    row = perflab.summary(gpu, "communication", unit="us").iloc[0]
    assert row[["communication_us", "compute_us", "overlap_us", "exposed_us"]].tolist() == pytest.approx(
        [300, 500, 100, 200]
    )
    assert "Only 33% of the communication overlaps with compute." in gpu.findings


def test_a_thread_that_waits_in_a_collective_is_not_computing():
    events = [event("all of it", 0, 100, "operator"), event("allreduce", 20, 30, "communication")]
    row = perflab.load(written([*events, event("other", 40, 5, "operator", tid=2)])).tables["communication"].iloc[0]
    assert (row[["compute_s", "overlap_s"]] * US).tolist() == pytest.approx([75, 5])


def test_allocations_go_to_the_operator_that_needed_them(gpu):
    assert gpu.tables["memory"].fillna(-1).values.tolist() == [
        ["cuda:0", "Optimizer.step#SGD.step", 1, 1024, 0, 0, 1536],
        ["cuda:0", "aten::addmm", 1, 512, 0, 0, 512],
        ["cuda:0", "ProfilerStep#4", 0, 0, 1, 512, -1],
    ]


def test_paddles_device_events():
    def paddle(name, ts, dur, cat, pid=9, tid="9(C++)", **args):
        return event(f"{name}[{dur:.3f} us]", ts, dur, cat, pid, tid, start_time=f"{ts:.3f} us", **args)

    events = [
        paddle("Linear", 0, 100, "Forward", tid="9(Python)"),
        paddle("matmul dygraph", 10, 50, "Operator"),
        paddle("matmul kernel launch", 20, 30, "DygraphKernelLaunch"),
        paddle("cudaLaunchKernel", 25, 5, "CudaRuntime", **{"correlation id": 5}),
        paddle("sgemm", 40, 90, "Kernel", 0, 13, **{"correlation id": 5}),
        paddle("MEMCPY_DtoH", 130, 10, "Memcpy", 0, 13, bytes=64, **{"correlation id": 6}),
    ]
    result = perflab.load(written([*events, {}]))
    assert column(result.tables["kernels"], "total_s", scale=US) == {"sgemm": 90, "MEMCPY_DtoH": 10}
    row = perflab.summary(result, "operators", unit="us").iloc[0]
    assert (row["name"], round(row["self_us"]), round(row["device_us"])) == ("matmul", 45, 90)
    assert column(result.tables["phases"], "device_s", scale=US)["forward"] == 90


def test_a_view_with_no_data_is_left_out():
    with Clocked() as t:
        t.work("a", 1)
    assert list(t.result.tables) == ["names", "overview", "spans", "cpu", "events", "threads"]
    assert "Memory" not in repr(t.result)
    with pytest.raises(perflab.PerflabError, match=r"no data for 'memory'. Trace with --memory"):
        perflab.summary(t.result, "memory")


def test_cpu_utilisation_is_the_cpu_time_over_the_cores_time():
    with perflab.Tracer() as tracer:
        began = time.thread_time()
        while time.thread_time() - began < 0.06:
            pass
    row = tracer.result.tables["cpu"].iloc[0]
    assert row["cpu_s"] >= 0.06
    assert row["utilisation"] == pytest.approx(row["cpu_s"] / row["wall_s"] / tracer.result.meta["machine"]["cores"])
    assert column(perflab.summary(tracer.result, "cpu", by_thread=True), "cpu_s", "thread")["MainThread"] >= 0.03


@pytest.mark.parametrize("view", ["names", "overview", "phases", "operators", "kernels", "communication", "memory"])
def test_each_summary_can_be_sorted_split_and_scaled_after_it_is_stored(gpu, view):
    whole, split = gpu.tables[view], perflab.summary(gpu.id, view, by_thread=True)
    assert list(split)[:3] == ["pid", "tid", "thread"]
    count = next(name for name in ("calls", "allocations", "total_s") if name in whole)
    rows = whole.iloc[:, 0] != "<unattributed>", split.iloc[:, 3] != "<unattributed>"
    assert whole.loc[rows[0], count].sum() == pytest.approx(split.loc[rows[1], count].sum())
    scaled = perflab.summary(gpu.id, view, sort=count.removesuffix("_s"), unit="s" if view == "memory" else "ms")
    assert scaled[count.replace("_s", "_ms")].is_monotonic_decreasing
    assert not [name for name in scaled if name.endswith("_s") and not name.endswith("_per_s")]


def test_units_and_sorting(gpu):
    table = perflab.summary(view="operators", sort="name", unit="µs")
    assert column(table, "total_us") == {"aten::addmm": 60, "aten::empty": 6, "aten::linear": 100, "aten::mm": 50}
    assert table["name"].is_monotonic_increasing
    pd.testing.assert_frame_equal(perflab.summary(), gpu.frame)
    for options, message in [
        ({"unit": "hours"}, "No unit 'hours'"),
        ({"sort": "totl"}, "Did you mean 'total'"),
        ({"view": "operator"}, "Did you mean 'operators'"),
        ({"view": "steps", "by_thread": True}, "can't be split by thread"),
    ]:
        with pytest.raises(perflab.PerflabError, match=message):
            perflab.summary(gpu, **options)


@pytest.mark.parametrize("name", ["a.trace.json", "a.trace.json.gz", "a.pftrace"])
def test_device_events_and_allocations_survive_an_export(gpu, name):
    again = perflab.load(gpu.export(name))
    assert list(again.tables) == list(gpu.tables)
    for title, table in gpu.tables.items():
        pd.testing.assert_frame_equal(again.tables[title], table, obj=title)
