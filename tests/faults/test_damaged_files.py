"""Whatever `load`, `sweep` and `--inputs` are given, they refuse it or give something that can be used."""

import contextlib
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest

import perflab
from perflab.commands.sweep.points import lay_out
from perflab.commands.sweep.spec import read_spec_file
from perflab.engines.onnx.inputs import read_inputs
from perflab.engines.protocol import InputSpec
from perflab.graph.files import as_file
from perflab.models.files import digest_of
from perflab.runner.context import open_context
from perflab.store.history import history
from perflab.workloads.inputs.feed import make_feed, take_example
from tests.support.damage import Cage, damaged, restructured
from tests.support.every_kind import SMALL, stored_results
from tests.support.models import HEADER, RELU, model, saved
from tests.support.profiles import counted
from tests.support.soak import count
from tests.support.traces import event

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cage():
    with Cage() as started:
        yield started


def fuzz(cage, reader, name, data, rounds, structure=None):
    cases = [("sound", data), *damaged(data, count(rounds, 15 * rounds), name, structure)]
    outcomes = cage.feed(reader, name, cases)
    assert outcomes[0].refusal is None
    assert any(each.refusal for each in outcomes)


def load_and_use(path):
    history.__init__()
    Path(".perflab/results.sqlite").unlink(missing_ok=True)
    loaded = perflab.load(path)
    for result in loaded if isinstance(loaded, tuple) else [loaded]:
        use_in_every_way(result)


def use_in_every_way(result):
    uses = [result._repr_html_, result.__repr__, lambda: perflab.diff(result, result), lambda: result.export("r.json")]
    uses += [lambda: result.export("r.prof"), lambda: result.export("r.trace.json"), lambda: perflab.summary(result)]
    for use in uses:
        try:
            use()
        except perflab.PerflabError as error:
            # A result of another program's file is perflab's own work, and must be sound.
            if "files" in result.meta and "lacks what" in str(error):
                raise error.__cause__ from None


@pytest.mark.parametrize("ending", ["prof", "speedscope.json", "folded", "folded.gz"])
def test_profiles(cage, ending):
    data = counted().export(name := f"profile.{ending}").read_bytes()
    fuzz(cage, load_and_use, name, data, 25, "json" if ending.endswith("json") else None)


def test_evented_speedscope(cage):
    marks = [("O", 0), ("O", 1), ("C", 1), ("C", 0)]
    events = [{"type": kind, "frame": frame, "at": at} for at, (kind, frame) in enumerate(marks)]
    profile = {"type": "evented", "name": "main", "unit": "seconds", "startValue": 0, "endValue": 3, "events": events}
    shared = {"frames": [{"name": "a", "file": "a.py", "line": 1}, {"name": "b"}]}
    document = {
        "shared": shared,
        "profiles": [profile],
    }
    fuzz(cage, load_and_use, "evented.json", json.dumps(document).encode(), 40, "json")


FOREIGN = [
    {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "main"}},
    event("ProfilerStep#1", 0, 100, "user_annotation"),
    event("aten::mm", 10, 20, "cpu_op", **{"External id": 1, "Input Dims": [[2, 2]]}),
    event("cudaLaunchKernel", 12, 5, "cuda_runtime", correlation=7),
    event("gemm", 20, 30, "kernel", pid=0, tid=7, correlation=7, stream=7, device=0),
    event("a_kernel_time", 60, 5, "Node", op_name="Add", provider="CPUExecutionProvider"),
    {"ph": "i", "name": "[memory]", "ts": 15, "pid": 1, "tid": 1, "args": {"Bytes": 64, "Addr": 1, "Device Type": 0}},
    *({"ph": ph, "name": "pair", "cat": "c", "id": 1, "ts": 70 + n, "pid": 1, "tid": 2} for n, ph in enumerate("BbeE")),
]


def test_another_programs_trace(cage):
    fuzz(cage, load_and_use, "torch.json", json.dumps({"traceEvents": FOREIGN}).encode(), 25, "json")


@pytest.mark.parametrize("ending", ["trace.json", "pftrace"])
def test_own_traces(cage, ending):
    (trace,) = [each for each in stored_results() if each.kind == "trace"]
    data = trace.export(name := f"own.{ending}").read_bytes()
    fuzz(cage, load_and_use, name, data, 25, "json" if ending.endswith("json") else None)


def test_exports_of_every_kind(cage):
    for number, result in enumerate(stored_results()):
        result.tables = {name: table[:100] for name, table in result.tables.items()}
        data = result.export("export.json").read_bytes()
        if number:
            cage.feed(load_and_use, "export.json", restructured(data, count(2, 80), number, "json"))
        else:
            fuzz(cage, load_and_use, "export.json", data, 20)


def test_a_value_that_pandas_cannot_compare():
    result = next(each for each in stored_results() if each.kind == "passes")
    result.meta["options"]["engine"] = {}
    with pytest.raises(perflab.PerflabError, match="lacks what its kind of result must have"):
        repr(result)


def feed(path):
    with contextlib.suppress(perflab.PerflabError):
        take_example(lambda x: x, path, None)
    make_feed([InputSpec("x", "float32", ("N", 2))], path, None)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_arrays(cage, save):
    save(data := io.BytesIO(), np.ones((3, 2), "float32"))
    fuzz(cage, feed, "inputs.npy" if save is np.save else "inputs.npz", data.getvalue(), 200)


def test_inputs_as_json(cage):
    fuzz(cage, feed, "inputs.json", b'{"x": [[1, 2.5], [3, 4]]}', 200, "json")


def plan_sweep(path):
    """Up to the point where a worker would be asked."""
    with open_context("sweep", 60) as context:
        context.cache.check = lambda variant: None
        return [point.key for point in lay_out(read_spec_file(path), context, here=True)[0]]


def test_sweep_files(cage):
    saved(RELU)
    grid = """
        models = ["model.onnx"]
        name = "grid"
        shapes = [{x = "1x4"}, "x=2x4"]
        batch = [1, 2]
        budget = "200ms"
        margin = "1%"
        tolerance = 0.1
        check = true
        [variants.plain]
        level = "none"
        threads = 1
        off = ["ConstantFolding"]
        options = {static = true}
    """
    fuzz(cage, plan_sweep, "grid.toml", grid.encode(), 200, "toml")


def open_model(path):
    """All that is done with a model outside a worker, where any exception becomes a PerflabError."""
    digest_of(file := as_file(path, path.parent))
    try:
        specs = read_inputs(file)
    except (TypeError, ValueError, IndexError):
        return
    make_feed(specs, None, None)


def test_models(cage):
    fuzz(cage, open_model, "model.onnx", model(SMALL).SerializeToString(), 200)
    fuzz(cage, open_model, "model.onnxtxt", (HEADER + SMALL).encode(), 200)
    Path("deep.onnxtxt").write_text(HEADER + "g (" + "seq(" * 100_000)
    assert "limit of 200 levels" in cage.refusal(open_model, "deep.onnxtxt")


@pytest.mark.parametrize("command", ["ops", "optimize"])
def test_models_all_the_way_through_workers(cage, command):
    cases = list(damaged(model(SMALL).SerializeToString(), count(2, 100), command))[count(-3, 0) :]
    assert cage.feed(lambda path: repr(getattr(perflab, command)(path)), "model.onnx", cases)


@pytest.mark.parametrize("name", ["a.json", "a.onnx", "a.onnxtxt", "a.npz", "a.toml", "a.so"])
def test_a_pipe_is_never_opened(cage, name):
    os.mkfifo(name)
    for command in (perflab.load, perflab.run, perflab.size, perflab.sweep):
        assert cage.refusal(command, name)
