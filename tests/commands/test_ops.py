import math
from pathlib import Path

import numpy as np
import onnx
import pytest

import perflab
from perflab.commands.ops import measuring
from perflab.core.paths import module_path
from perflab.engines import operators
from perflab.engines.onnxruntime import OnnxRuntime
from perflab.engines.onnxruntime.operators import OrtOperators
from perflab.engines.operators import Profile, ProfiledTurns
from perflab.engines.protocol import Settings
from perflab.graph.census import modules
from perflab.graph.costs import flops
from perflab.timeline.operator_calls import Call
from tests.support.models import RELU, model, saved
from tests.support.processes import workers_alive
from tests.support.traces import column

LOOP = """g (float[4] x, int64 n) => (float[4] y) {
    y = Loop(n, "", x) <body = b (int64 i, bool c, float[4] a) => (bool d, float[4] z)
    { d = Identity(c) z = Neg(a) }> }"""


def with_weights(text, **shapes):
    proto = model(text)
    for name, shape in shapes.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, np.float32), name))
    onnx.save(proto, "model.onnx")
    return Path("model.onnx").absolute()


def one_run(path, folder, inputs, **settings):
    OnnxRuntime().start()
    session = OrtOperators(path, Settings(**settings), inputs, folder)
    seconds = session.run()
    return session.finish().runs[0], seconds


@pytest.fixture(scope="module")
def compared(transformer, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PERFLAB_HOME", str(tmp_path_factory.mktemp("store")))
        variants = {
            "plain": {"level": "none"},
            "fused": {},
            "broken": {"model": tmp_path_factory.mktemp("m") / "m.onnx"},
        }
        onnx.save(
            model("g (float[1] input_ids) => (float[1] y) { y = NoSuchOperator(input_ids) }"),
            variants["broken"]["model"],
        )
        return perflab.ops(transformer, shapes={"sequence": 16}, runs=3, variants=variants, threads=1)


def test_the_schema_with_warm_up_left_out(compared):
    assert list(compared.frame)[:9] == [
        "op",
        "node",
        "calls",
        "total_s",
        "share",
        "mean_s",
        "min_s",
        "max_s",
        "per_run_s",
    ]
    assert set(compared.frame["calls"]) == {3}
    assert set(compared.frame["device"]) == {"cpu"}
    for table in (compared.frame, compared.tables["types"], compared.tables["modules"].query("depth == 1")):
        assert table.groupby("variant")["share"].sum().tolist() == pytest.approx([1, 1])
    assert (compared.frame["min_s"] <= compared.frame["max_s"]).all()


def test_the_overhead_is_stated_and_a_failed_variant_is_a_row(compared):
    variants = compared.tables["variants"]
    assert list(variants["runs"]) == [3, 3, 0]
    assert (variants[["unprofiled_s", "profiled_s", "overhead"]][:2] > 0).all(axis=None)
    assert f"{variants['overhead'][1]:.2f}x for 'fused'" in " ".join(repr(compared).split())
    assert compared.findings[0].startswith("'broken' failed: onnxruntime can't load")


def test_fused_nodes_roll_up_into_the_modules_that_they_came_from(compared):
    fused = compared.frame.query("variant == 'fused'")
    assert set(fused.query("op == 'BiasGelu'")["module"]) == {f"encoder/layer.{n}/feed_forward" for n in range(2)}
    tree = column(compared.tables["modules"].query("variant == 'fused'"), "total_s", scale=1e6)
    below = fused[fused["module"].str.startswith("encoder/layer.1")]
    assert tree["encoder/layer.1"] == pytest.approx(below["total_s"].sum() * 1e6)
    assert tree["encoder/layer.1"] > tree["encoder/layer.1/attention"] > 0


def test_types_stand_side_by_side(compared):
    sides = compared.tables["side_by_side"].set_index("op")
    assert sides.loc["LayerNormalization", ["calls_before", "calls_after"]].tolist() == [0, 5]
    assert sides.loc["ReduceMean", ["calls_before", "calls_after", "after_s"]].tolist() == [10, 0, 0]
    assert sides["change_s"].sum() == pytest.approx(compared.tables["variants"]["operators_s"].diff()[1])
    assert compared.tables["types"].groupby("variant")["flops"].sum().nunique() == 1
    assert [text.get_text() for text in compared.plot().axes[0].get_legend().get_texts()] == ["plain", "fused"]
    with pytest.raises(perflab.PerflabError, match="side by side in it already"):
        perflab.diff(compared, compared)


@pytest.mark.system
def test_diff_sets_two_results_side_by_side_for_one_run(monkeypatch):
    path = saved("g (float[4] x) => (float[4] y) { a = Identity(x) y = Neg(a) }")
    perflab.ops(path, runs=2, level="none", name="before")
    monkeypatch.setattr(measuring, "free_memory", lambda: 0)
    after = perflab.ops(path, runs=11, name="after")
    assert any("To spare memory" in finding for finding in after.findings)
    assert ("modules" in after.tables, after.frame["calls"].tolist()) == (False, [11])
    changes = perflab.diff("before", "after")
    assert changes.frame.sort_values("op").iloc[:, :3].values.tolist() == [["Identity", 1, 0], ["Neg", 1, 1]]
    assert "No gain or loss is given" in changes._repr_html_()
    assert [each.split()[:3] for each in repr(changes).splitlines() if each.startswith("Identity")] == [
        ["Identity", "1", "0"]
    ]
    assert "Operators take" in perflab.diff("after", perflab.ops(path, runs=2))._repr_html_()
    assert changes.plot().axes


def test_an_if_is_not_counted_again_with_its_children(tmp_path):
    branch = "{0} () => (float[300,300] {0}_y) {{ {0}_y = MatMul(x, x) }}"
    text = f"""g (float[300,300] x, bool c) => (float[300,300] y)
        {{ y = If(c) <then_branch = {branch.format("a")}, else_branch = {branch.format("b")}> }}"""
    calls, seconds = one_run(saved(text), tmp_path, {"x": np.ones((300, 300), np.float32), "c": np.array(True)})
    assert [call.op for call in calls] == ["If", "MatMul"]
    assert sum(call.seconds for call in calls) <= seconds + 2e-6


@pytest.mark.parametrize(
    ("body", "x", "weights", "expected"),
    [
        ("MatMul(x, w)", (2, 5, 8), {"w": (8, 3)}, 2 * 10 * 8 * 3),
        ("Gemm <transA = 1> (x, w)", (8, 5), {"w": (8, 3)}, 2 * 5 * 8 * 3),
        ("Conv <group = 2> (x, w)", (1, 4, 6, 6), {"w": (6, 2, 3, 3)}, 2 * 6 * 16 * 18),
        ("ConvTranspose(x, w)", (1, 4, 6, 6), {"w": (4, 2, 3, 3)}, 2 * 4 * 36 * 18),
        ("LSTM <hidden_size = 3> (x, w, r)", (5, 2, 4), {"w": (1, 12, 4), "r": (1, 12, 3)}, 2 * 10 * (48 + 36)),
    ],
)
def test_flops_and_bytes_take_in_the_weights_that_the_profile_hides(tmp_path, body, x, weights, expected):
    path = with_weights(f"g (float{list(x)} x) => (y) {{ y = {body} }}", **weights)
    inputs = {"x": np.ones(x, np.float32)}
    (call,), _ = one_run(path, tmp_path, inputs, level="basic")
    output = OnnxRuntime().load(path, Settings()).run(inputs)[0]
    assert call.flops == expected
    assert call.bytes == 4 * sum(map(math.prod, [x, *weights.values(), output.shape]))
    assert call.shapes.count(",") == len(weights)


def test_flops_of_other_forms():
    assert flops("FusedMatMul", [(8, 5), (7, 8, 3)], [(7, 5, 3)]) == 2 * 7 * 5 * 8 * 3
    assert flops("FusedMatMul", [(1, 8, 5), (7, 8, 3)], [(7, 5, 3)]) == 2 * 7 * 5 * 8 * 3
    assert flops("FusedMatMul", [(5, 7, 8), (7, 8, 3)], [(7, 5, 3)]) == 2 * 7 * 5 * 8 * 3
    assert flops("MultiHeadAttention", [(2, 5, 8), (2, 6, 8), (2, 6, 4)], [(2, 5, 4)]) == 2 * 2 * 5 * 6 * (8 + 4)
    assert flops("Attention", [(2, 5, 8), (8, 24)], [(2, 5, 8)]) == 2 * (10 * 8 * 24 + 2 * 10 * 5 * 8)
    assert math.isnan(flops("Relu", [(4,)], [(4,)]))
    assert math.isnan(flops("Conv", [(1, 1, 4, 4), None], [(1, 1, 2, 2)]))


def test_modules_come_from_the_newer_exporters_notes_and_from_neighbours():
    source = model("g (float[4] x) => (float[4] y) { [node_relu] a = Relu(x) [node_neg] y = Neg(a) }").graph
    source.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'net', 'net.layer.3.act', 'relu']")
    executed = model(
        "g (float[4] x) => (float[4] y) { [in] t = Abs(x) [a_nchwc] u = Relu(t) [fused] y = Neg(u) }"
    ).graph
    assert modules(source, executed) == {"in": "net/layer.3/act", "a_nchwc": "net/layer.3/act", "fused": ""}


def test_an_index_stays_with_the_list_that_it_is_of():
    paths = {"": "", "a.b": "a/b", "layers.3.1.conv2": "layers.3/1/conv2", "0.1": "0/1", "a.2d": "a/2d"}
    assert {dotted: module_path(dotted) for dotted in paths} == paths


class Capped:
    """Each run is one call, which takes as many seconds as the run's number in its session."""

    def __init__(self, cap):
        self.cap, self.count = cap, 0

    def run(self):
        self.count += 1
        return 1.0

    def finish(self):
        return Profile([[Call("Op", "n", n)] for n in range(min(self.cap, self.count))], (Call("Part", "n", 0),))


@pytest.mark.parametrize(
    ("cap", "op", "runs", "total", "note"),
    [
        (99, "Op", 4, 3 + 4 + 5 + 6, None),
        (4, "Op", 4, 3 + 1 + 2 + 3, "cut off 3 runs"),
        (1, "Op", 1, 0, "only the first run"),
        (0, "Part", 1, 0, "only the start"),
    ],
)
def test_a_cap_on_events_loses_nothing_silently(cap, op, runs, total, note):
    turns = ProfiledTurns(Capped(cap), lambda: Capped(cap))
    turns.warm_up()
    turns.take(4)
    totals = turns.finish()
    assert (totals.runs, [(each.op, each.calls, each.total_s) for each in totals.nodes]) == (runs, [(op, runs, total)])
    assert [note in each for each in totals.notes] == [True] * bool(note)


@pytest.mark.system
@pytest.mark.soak
def test_onnxruntimes_own_cap_of_a_million_events():
    result = perflab.ops(saved(LOOP), inputs={"x": np.ones(4, np.float32), "n": np.array(70_000)}, runs=2)
    assert column(result.tables["types"], "calls") == {"Loop": 2, "Neg": 140_000, "Identity": 140_000}
    assert "cap on events cut off 1 run" in result.findings[0]


def test_bad_requests_get_one_line(monkeypatch):
    with pytest.raises(perflab.PerflabError, match="number of runs must be"):
        perflab.ops(saved(RELU), runs=0)
    with pytest.raises(perflab.PerflabError, match=r"can't run the model.*pass --inputs"):
        perflab.ops(saved("g (float[N] x) => (y) <int64[1] s = {77}> { y = Reshape(x, s) }"))
    monkeypatch.setattr(operators, "_entry_points", lambda: {"other": None})
    with pytest.raises(perflab.PerflabError, match="'onnxruntime' has no operator profiler"):
        perflab.ops(saved(RELU))


def test_a_large_model_is_held_by_one_worker_at_a_time(monkeypatch):
    loaded, take_turns = [], measuring._take_turns
    monkeypatch.setattr(measuring, "_LARGE_BYTES", 10)
    monkeypatch.setattr(measuring, "_take_turns", lambda *own: (loaded.append(len(workers_alive())), take_turns(*own)))
    before, result = len(workers_alive()), perflab.ops(saved(RELU), runs=2)
    assert loaded == [before + 1] * 2
    assert result.tables["variants"]["overhead"][0] > 0
    assert "To spare memory" in " ".join(result.findings)
