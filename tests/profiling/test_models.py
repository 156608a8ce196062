"""The onnxruntime sessions inside a profile, and commands that take them."""

import copy
import os
import pickle
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import perflab
from perflab import PerflabError
from perflab.commands.profile import models as model_tables
from perflab.engines import calls
from perflab.engines.hooks import Description, Hook, Inputs
from perflab.engines.noticing import ModelWatch, _Observer
from perflab.engines.onnxruntime import hook
from perflab.engines.onnxruntime.hook import OrtHook
from perflab.render.views import view_of
from tests.support.models import RELU, model, saved
from tests.support.profiles import counted
from tests.support.simulation import Clock

X = np.arange(8, dtype="float32").reshape(2, 4)


def tokens(batch, length, real=None):
    mask = np.zeros((batch, length), "int64")
    mask[:, :real] = 1
    return {"input_ids": 7 * mask, "attention_mask": mask}


def options(**values):
    made = ort.SessionOptions()
    for key, value in values.items():
        setattr(made, key, value)
    return made


def kinds(result):
    return {each.kind for each in result.findings}


def hooks():
    native = ort.capi.onnxruntime_pybind11_state.InferenceSession
    owners = (*ort.InferenceSession.__mro__[:2], ort.IOBinding, native)
    return [dict(vars(each)) for each in owners], list(sys.meta_path)


@pytest.fixture
def relu():
    return ort.InferenceSession(saved(RELU, "relu.onnx"))


@pytest.fixture
def notable(monkeypatch):
    """Findings are for models that take a fair share of the time, which tests must not depend on."""
    monkeypatch.setattr(model_tables, "_NOTABLE_SHARE", 0)


@pytest.mark.parametrize("mode", ["sample", "calls", "lines"])
def test_the_table_has_each_model_with_its_settings_and_shapes(transformer, relu, mode):
    chosen = options(
        intra_op_num_threads=1,
        enable_mem_pattern=False,
        graph_optimization_level=ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    )
    chosen.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(transformer, chosen)
    result = perflab.profile(
        lambda: ([session.run(None, tokens(32, n)) for n in (20, 64, 30)], relu.run(None, {"x": X})), mode
    )
    table = result.tables["models"]
    assert list(table)[:6] == ["model", "engine", "calls", "total_s", "share", "shapes"]
    assert table["total_s"].is_monotonic_decreasing
    rows = table.set_index("model")[["engine", "calls", "shapes", "settings"]].T.to_dict("list")
    assert rows == {
        "transformer.onnx": [
            "onnxruntime",
            3,
            "input_ids, attention_mask: 32x(20-64)",
            "1 thread, level basic, enable_mem_pattern=false, session.intra_op.allow_spinning=0",
        ],
        "relu.onnx": ["onnxruntime", 1, "x: 2x4", "defaults"],
    }
    assert result.models["relu.onnx"] is result.models["relu"] is result.models[list(table["model"]).index("relu.onnx")]
    assert result.models["transformer"].inputs["input_ids"].shape == (32, 30)
    assert result.findings[-1] == result.meta["distortion"]
    if mode == "calls":
        assert result.frame.set_index("function").loc["transformer.onnx", "calls"] == 3
        labels = [
            box.label
            for block in view_of(result).blocks
            for box in getattr(getattr(block, "fallback", None), "boxes", ())
        ]
        assert "transformer.onnx" in labels
        assert "Session.run" not in labels


def test_the_times_add_up_and_overlapping_calls_count_once():
    class Toy(Hook):
        engine, install = "toy", None

        def describe(self, model):
            return Description(model.__name__, model)

    def encoder(seconds):
        clock.now += seconds

    def decoder(seconds):
        clock.now += seconds

    clock = Clock()
    watch = ModelWatch(clock=clock)
    watch.is_on, observer, began = True, _Observer(watch, Toy(sys)), clock.now

    def nothing():
        return Inputs((), dict)

    clock.now += 1
    for _ in range(5000):
        observer.call(encoder, nothing, encoder, 0.001)
        clock.now += 0.0004
    finish = observer.begin(decoder, nothing)
    observer.call(encoder, nothing, encoder, 1)
    finish(3)
    result = model_tables.with_models(counted(), watch, began, clock.now + 11)
    assert result.meta["models"] == pytest.approx({"before_s": 1, "inside_s": 8, "between_s": 2, "after_s": 9})
    figures = result.tables["models"][["calls", "total_s", "share", "before_s", "after_s"]]
    np.testing.assert_allclose(figures, [[5001, 6, 0.3, 1, 11], [1, 3, 0.15, 8, 9]])


def bound(session, how):
    binding = session.io_binding()
    if how == "array":
        binding.bind_cpu_input("x", X)
    elif how == "value":
        binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X))
    else:
        binding.bind_input("x", "cpu", 0, element_type=np.float32, shape=X.shape, buffer_ptr=X.ctypes.data)
    binding.bind_output("y")
    return binding


def test_every_way_in_is_seen_with_its_inputs(relu):
    earlier, early_binding = relu.run, bound(relu, "array")
    ways = [
        lambda: relu.run(output_names=["y"], input_feed={"x": X}),
        lambda: earlier(None, {"x": X}),
        lambda: relu.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(X)}),
        lambda: relu.run_with_iobinding(early_binding),
        *(lambda how=how: relu.run_with_iobinding(bound(relu, how)) for how in ("array", "value", "address")),
        lambda: (thread := threading.Thread(target=relu.run, args=[None, {"x": X}]), thread.start(), thread.join()),
    ]
    for way in ways:
        result = perflab.profile(way)
        assert result.tables["models"]["calls"].tolist() == [1]
        np.testing.assert_array_equal(result.models[0].inputs["x"], X)


def test_inputs_that_were_bound_by_address_earlier_are_asked_for(relu):
    binding = bound(relu, "address")
    with pytest.raises(PerflabError, match=r"bound before the profile began.*Pass --inputs"):
        perflab.ops(perflab.profile(lambda: relu.run_with_iobinding(binding)).models[0])


def test_the_sample_is_a_bounded_copy_from_the_whole_run(relu, monkeypatch):
    def work():
        buffer = np.zeros((1, 4), "float32")
        for number in range(5000):
            buffer[:] = number
            relu.run(None, {"x": buffer})

    kept = [each["x"][0, 0] for each in perflab.profile(work).models[0].samples]
    assert len(set(kept)) == calls.MOST_SAMPLES
    assert np.histogram(kept, 4, (0, 5000))[0].min() > 20
    monkeypatch.setattr(calls, "_SAMPLE_BYTES", 160)
    assert len(perflab.profile(work).models[0].samples) == 10


def test_inputs_past_the_limit_are_not_kept(relu):
    large = np.zeros((calls.MOST_INPUT_BYTES // 16 + 1, 4), "float32")
    with pytest.raises(PerflabError, match="didn't fit in the 256 MB"):
        _ = perflab.profile(lambda: relu.run(None, {"x": large})).models[0].inputs


def test_inputs_reach_no_store_report_or_copy(relu):
    secret = np.full((2, 4), 0.7654321, "float32")
    result = perflab.profile(lambda: relu.run(None, {"x": secret}))
    perflab.ops(result.models[0], runs=1)
    for name in ("r.json", "r.html", "r.md"):
        perflab.export(name)
    written = [
        each.read_bytes()
        for folder in (Path(), Path(os.environ["PERFLAB_CACHE"]))
        for each in folder.rglob("*")
        if each.is_file()
    ]
    assert not [each for each in (*written, pickle.dumps(result)) if secret.tobytes() in each or b"765432" in each]
    with pytest.raises(TypeError, match="memory alone"):
        pickle.dumps(result.models[0])
    for other in (perflab.load(result.id), copy.deepcopy(result)):
        assert "are gone" in repr(other.models)
        assert "are gone" in other._repr_html_()
        with pytest.raises(PerflabError, match="are gone"):
            other.models[0]


@pytest.mark.parametrize("command", [perflab.profile, perflab.trace])
def test_hooks_are_removed_whatever_happens_and_values_are_the_same(relu, command):
    before, seen = hooks(), []

    def work():
        seen.extend([relu.run(None, {"x": -X})[0], relu.run, hooks()])
        relu.run(None, {"x": X[0]})

    with pytest.raises(ort.capi.onnxruntime_pybind11_state.InvalidArgument):
        command(work)
    assert seen[2] != before == hooks()
    np.testing.assert_array_equal(seen[0], relu.run(None, {"x": -X})[0])
    np.testing.assert_array_equal(seen[1](None, {"x": X})[0], X)
    if command is perflab.profile:
        assert len(perflab.last().models[0].samples) == 1


def test_recordings_that_overlap_each_see_their_calls(relu):
    before = hooks()
    first, second = perflab.Profiler().__enter__(), perflab.Profiler().__enter__()
    relu.run(None, {"x": X})
    first.__exit__()
    relu.run(None, {"x": X})
    second.__exit__()
    assert [each.result.tables["models"]["calls"].item() for each in (first, second)] == [1, 2]
    assert hooks() == before


def test_a_trace_has_a_span_for_each_call(relu):
    result = perflab.trace(lambda: [relu.run(None, {"x": X}) for _ in range(3)])
    assert result.frame[["name", "category", "calls"]].values.tolist() == [["relu.onnx", "forward", 3]]


def test_findings_name_how_a_model_was_called(transformer, notable, monkeypatch):
    monkeypatch.setattr(model_tables, "usable_cores", lambda: 2)
    advised = {"loaded in a loop", "batch of one", "padding", "new shapes", "threads"}

    def found(feeds, fresh=False, **settings):
        session = ort.InferenceSession(transformer, options(**settings))
        result = perflab.profile(
            lambda: [(ort.InferenceSession(transformer) if fresh else session).run(None, each) for each in feeds]
        )
        assert result.tables["models"]["calls"].tolist() == [len(feeds)]
        return {each.kind: each for each in result.findings if each.kind in advised}

    assert found([tokens(4, 16)] * 10) == {}
    (said,) = found([tokens(4, 16)] * 4, fresh=True).values()
    assert "created inside the loop: 4 times for 4 calls, which took" in said
    assert list(found([tokens(1, 16)] * 10)) == ["batch of one"]
    assert found([tokens(4, 64, 16)])["padding"].startswith("75% of the tokens")
    assert list(found([tokens(4, n) for n in range(5, 15)])) == ["new shapes"]
    assert "has 9 threads for 2 usable cores" in found([tokens(4, 16)], intra_op_num_threads=9)["threads"]
    assert "runs on 1 thread" in found([tokens(4, 16)], intra_op_num_threads=1)["threads"]


def test_sessions_made_ahead_are_not_made_in_the_loop(relu):
    def work():
        for session in [ort.InferenceSession("relu.onnx") for _ in range(4)]:
            session.run(None, {"x": X})

    assert "loaded in a loop" not in kinds(perflab.profile(work))


def test_models_with_one_name_are_told_apart():
    os.mkdir("a"), os.mkdir("b")
    sessions = [ort.InferenceSession(saved(RELU, f"{folder}/model.onnx")) for folder in "ab"]
    sessions.append(ort.InferenceSession("a/model.onnx", options(intra_op_num_threads=1)))
    result = perflab.profile(lambda: [each.run(None, {"x": X}) for each in sessions])
    assert sorted(result.tables["models"]["model"]) == ["b/model.onnx", "model.onnx", "model.onnx-2"]
    for key, message in [("model", "several models"), ("modle.onnx", "Did you mean 'model.onnx'"), (3, "has 3 models")]:
        with pytest.raises(PerflabError, match=message):
            result.models[key]
    with pytest.raises(PerflabError, match="has no models"):
        perflab.profile(lambda: None).models[0]


@pytest.fixture
def recorded(transformer):
    def work():
        chosen = options(intra_op_num_threads=1, enable_cpu_mem_arena=False)
        session = ort.InferenceSession(transformer, chosen, disabled_optimizers=["ReshapeFusion"])
        return [session.run(None, tokens(2, length)) for length in (5, 9, 40)]

    return perflab.profile(work).models[0]


OWN = {"engine": "onnxruntime", "threads": 1, "off": ["ReshapeFusion"], "options": {"enable_cpu_mem_arena": False}}


def test_ops_runs_it_with_its_settings_and_inputs(recorded):
    result = perflab.ops(recorded, runs=1, variants={"as it ran": {}, "other": {"threads": 2, "on": ["ReshapeFusion"]}})
    assert result.meta["variants"]["as it ran"].items() >= OWN.items()
    assert result.meta["variants"]["other"].items() >= (OWN | {"threads": 2, "off": []}).items()
    assert (result.name, set(result.tables["inputs"]["shape"])) == ("transformer.onnx", {"2x5 to 2x40"})
    assert "the inputs of all 3 calls" in result.findings[-1]


def test_what_is_given_wins(recorded):
    result = perflab.ops(
        recorded, runs=1, shapes={"input_ids": (1, 3)}, threads=2, options={"enable_mem_pattern": False}
    )
    own = result.meta["variants"]["baseline"]
    assert (own["threads"], list(own["options"]), set(result.tables["inputs"]["shape"])) == (
        2,
        ["enable_cpu_mem_arena", "enable_mem_pattern"],
        {"1x3"},
    )
    assert "recorded" not in kinds(result)


@pytest.mark.system
def test_every_model_command_takes_it(recorded, transformer):
    race = perflab.run(transformer, {"file": {}, "recorded": {"model": recorded}}, inputs=recorded, budget=0.1)
    assert race.meta["variants"]["recorded"].items() >= OWN.items()
    baseline = perflab.run(recorded, budget=0.1)
    tuned = perflab.tune(recorded, budget=1, output="tuned.onnx")
    assert set(race.tables["inputs"]["shape"]) == {"2x9"}
    for result in (baseline, tuned, perflab.ablate(recorded, budget=1)):
        assert set(result.tables["inputs"]["shape"]) == {"2x5 to 2x40"}
    assert tuned.meta["options"]["samples"] == 3
    assert perflab.sweep(recorded, budget=0.1).meta["variants"]["baseline"].items() >= OWN.items()
    assert perflab.passes(recorded).meta["options"].items() >= OWN.items()
    assert perflab.bisect(recorded).meta["fault"] is None
    assert Path(perflab.optimize(recorded).meta["output"]).name == "transformer.optimized.onnx"
    assert perflab.size(recorded).meta["file_bytes"] == transformer.stat().st_size
    assert perflab.check(recorded, baseline, "500%", budget=0.1).frame["outputs"].tolist() == ["match"]


@pytest.mark.parametrize("source", ["file", "bytes"])
def test_a_live_session_is_a_model(source):
    given = saved(RELU) if source == "file" else model(RELU).SerializeToString()
    result = perflab.ops(ort.InferenceSession(given, options(intra_op_num_threads=1)), inputs=X, runs=1)
    assert (list(result.frame["op"]), result.meta["variants"]["baseline"]["threads"]) == (["Relu"], 1)


def test_a_model_from_bytes_outlives_its_session():
    result = perflab.profile(lambda: ort.InferenceSession(model(RELU).SerializeToString()).run(None, {"x": X}))
    assert list(perflab.ops(result.models["relu"], runs=1).frame["op"]) == ["Relu"]


def test_a_file_is_found_after_a_chdir_and_refused_once_it_has_changed(monkeypatch):
    file, session = saved(RELU), ort.InferenceSession("model.onnx")
    recorded = perflab.profile(lambda: session.run(None, {"x": X})).models[0]
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    assert recorded.source == file
    saved(RELU.replace("Relu(", "Sigmoid("), file)
    with pytest.raises(PerflabError, match=r"has changed since the model ran.*--inputs \w+\.models\[0\]"):
        perflab.ops(recorded)


def test_no_call_is_lost_while_another_thread_first_meets_the_model(relu, monkeypatch):
    def slowly(hook, session):
        time.sleep(0.05)
        return describe(hook, session)

    describe = OrtHook.describe
    monkeypatch.setattr(OrtHook, "describe", slowly)
    with perflab.Profiler() as profiler, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: relu.run(None, {"x": X}), range(20)))
    assert profiler.result.tables["models"]["calls"].tolist() == [20]


def test_copying_is_not_shown_as_the_users_code_and_slow_copies_are_few(relu, monkeypatch):
    def slow_copy(value):
        clock.now += 10
        return np.array(value)

    clock = Clock()
    monkeypatch.setattr(hook, "_copied", slow_copy)
    monkeypatch.setattr(calls, "time", types.SimpleNamespace(thread_time=clock))
    result = perflab.profile(lambda: [relu.run(None, {"x": X}) for _ in range(20)], "calls")
    assert not {"slow_copy", "array"} & set(result.frame["function"])
    assert len(result.models[0].samples) == 2


def test_a_profile_in_place_of_its_model_says_what_to_write(relu):
    with pytest.raises(PerflabError, match=r"as in \w+\.models\[0\]"):
        perflab.ops(perflab.profile(lambda: relu.run(None, {"x": X})))
