"""`quantize`, on a chain so wide that reading its weights is all its time. int8 is then quicker on any processor."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import perflab
from perflab import PerflabError
from perflab.commands.quantize import quantizing
from perflab.commands.quantize.search import LayerSearch
from tests.support.applications import AMPLE, only_opening_moves
from tests.support.graphs import ops
from tests.support.layered import chain, convolutions, pictures, rows
from tests.support.models import RELU, normal, saved

WIDE = 2048
OPTIONS = {"budget": AMPLE, "threads": 1, "recipe": "quantize_int8", "margin": 0.2}


def cosine_error(a, b):
    return 1 - np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.system
def test_the_touchy_layer_stays_in_float_and_the_file_holds_the_limit(monkeypatch):
    source, samples, parts, split = chain(6, WIDE, touchy=2), rows(40, WIDE), [], quantizing.split
    monkeypatch.setattr(quantizing, "split", lambda *given: parts.append(split(*given)) or parts[0])
    result = perflab.quantize(source, samples + samples, "cosine", 0.005, "small.onnx", **OPTIONS)
    frame, meta = result.frame.set_index("node"), result.meta
    assert list(result.frame)[:5] == ["node", "op", "precision", "error_alone", "saved_s"]
    assert (
        frame.index[frame["precision"] == "float32"].tolist() == [frame["error_alone"].idxmax()] == ["/block2/MatMul"]
    )
    assert frame["reason"].dropna().tolist() == ["it adds too much error for the time that it saves"]
    assert meta["weight_share"] == pytest.approx(5 / 6, abs=0.01)
    assert meta["file_bytes"] == Path("small.onnx").stat().st_size < 0.4 * meta["float_bytes"]
    assert result.tables["summary"][["verdict", "outputs"]].iloc[-1].tolist() == ["faster", "match"]
    assert result.tables["search"].query("layers == 6")["outcome"].tolist() == ["over the limit"]

    assert not [each for each in result.findings if "'default'" in each and each.kind == "too few samples"]
    assert sorted(number for part in parts[0] for number in part) == list(range(40))
    judged = result.tables["accuracy"].set_index("sample")["error"]
    assert sorted(judged.index) == parts[0].verdict
    exec(meta["code"], plain := {})
    feed = samples[judged.idxmax()]
    found = cosine_error(ort.InferenceSession(source).run(None, feed)[0], plain["run"](feed)[0])
    assert found == pytest.approx(meta["error"], rel=0.01)
    assert found < 0.005

    stored = perflab.load(result.export("small.json"))
    assert "Wrote" in repr(stored)
    assert "On unseen samples" in repr(stored)
    assert "written" in [each.get_text() for each in stored.plot().legends[0].get_texts()]
    assert perflab.diff(stored, result).frame["node"].nunique() == 6
    assert "float32" in repr(perflab.view("graph", stored))
    assert "left in float because" in Path(stored.export("small.md")).read_text("utf-8")
    assert perflab.layers(source, result).meta["first"] == "m0"


@pytest.mark.system
def test_if_nothing_holds_nothing_is_written_and_the_nearest_is_shown():
    Path("small.onnx").write_bytes(before := saved(RELU).read_bytes())
    result = perflab.quantize(chain(3, WIDE), rows(12, WIDE), "cosine", 1e-9, "small.onnx", **OPTIONS)
    assert (result.meta["output"], result.meta["code"], Path("small.onnx").read_bytes()) == (None, None, before)
    assert "Nothing both holds the limit of 1e-09" in " ".join(repr(result).split())
    assert result.meta["candidate"].startswith("int8 dynamic")
    assert set(result.tables["search"]["outcome"]) == {"over the limit"}


@pytest.mark.system
def test_a_sample_that_only_the_verdict_sees_can_refuse_the_model(monkeypatch):
    samples = rows(12, WIDE)
    samples[-1]["x0"][0, 0] = 300
    source = chain(3, WIDE)
    (made := onnx.load(source)).graph.initializer[0].raw_data = bytes(4 * WIDE) + normal(WIDE - 1, WIDE).tobytes()
    onnx.save(made, source)
    monkeypatch.setattr(quantizing, "split", lambda *_: quantizing.Parts([0], list(range(1, 8)), list(range(8, 12))))
    result = perflab.quantize(source, samples, "cosine", 0.05, **OPTIONS)
    assert "holds" in set(result.tables["search"]["outcome"])
    assert result.frame["precision"][0] == "float32" or result.meta["output"] is None
    assert "second verdict" in [each.kind for each in result.findings]


@pytest.mark.system
def test_convolutions_are_calibrated_in_several_ways_and_each_recipe_is_accounted_for():
    source = convolutions(11, 64, 28)
    result = perflab.quantize(source, pictures(15, 64, 28), "kl", 1e-12, budget=AMPLE, threads=1, engine="onnxruntime")
    tried = result.tables["search"]
    assert {*tried["precision"], *result.meta["left_out"]} == {
        f"int{each}" for each in ("8 static", "8 dynamic", "8 weights", "4 weights")
    }
    assert tried["variant"].str.contains(r"int8 static \((?:min-max|least squares|percentile)\)").any()
    assert result.frame["op"].tolist() == ["Conv", "Conv", "Conv", "Gemm"]


@pytest.mark.system
def test_an_interrupt_keeps_what_was_found_and_writes_nothing(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(LayerSearch, "_rank_layers", interrupt)
    with pytest.raises(KeyboardInterrupt):
        perflab.quantize(chain(2), rows(9), output="small.onnx", **OPTIONS)
    assert (perflab.last().meta["ended"], len(perflab.last().tables["search"])) == ("interrupt", 1)
    assert "no verdict" in repr(perflab.last())
    assert not Path("small.onnx").exists()


@pytest.mark.system
def test_with_no_time_left_one_recipe_is_still_tried_and_the_layers_keep_their_modules(monkeypatch):
    monkeypatch.setattr(quantizing, "_LEAST_FOR_THE_SEARCH_S", 1e-3)
    for number, node in enumerate((made := onnx.load(source := chain(3))).graph.node):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=f"['', 'part{number // 2}', 'own']")
        node.name = f"node_{number}"
    made.ir_version = 10
    onnx.save(made, source)
    result = perflab.quantize(source, rows(9), budget=1e-3, engine="onnxruntime")
    assert set(result.tables["search"]["precision"]) == {"int8 dynamic"}
    assert result.frame["module"].tolist() == ["part0", "part1", "part2"]
    assert "part1/node_2" in repr(result)
    assert set(result.tables["graph"]["module"]) == {"", "part0", "part1", "part2"}


@pytest.mark.system
def test_a_model_that_is_partly_quantised_is_said_to_be():
    source = perflab.optimize(convolutions(), only="quantize_int8", verify=False).meta["output"]
    result = perflab.quantize(source, pictures(6), budget=1e-3, recipe="quantize_int8_static")
    assert "quantised already" in [each.kind for each in result.findings]


@pytest.mark.system
def test_tune_chooses_the_layers_too(monkeypatch):
    only_opening_moves(monkeypatch.setattr)
    options = {"budget": AMPLE, "threads": 1, "engine": "onnxruntime", "static": False, "metric": "cosine"}
    result = perflab.tune(chain(6, WIDE, touchy=2), 0.005, samples=rows(20, WIDE), margin=0.2, **options)
    assert result.frame[["verdict", "outputs"]].iloc[0].tolist() == ["faster", "match"]
    assert result.meta["best"]["model"] == result.meta["output"]
    made = onnx.load(result.meta["output"])
    assert "MatMul" not in ops(made) or "/block2/MatMul" in [each.name for each in made.graph.node]
    assert Path(result.meta["output"]).stat().st_size < 0.6 * Path("chain.onnx").stat().st_size


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"samples": None}, "needs real inputs"),
        ({"samples": rows(2) * 5}, "It got 2 different samples"),
        ({"recipe": "quantize_int9"}, "No recipe 'quantize_int9'"),
        ({"output": "chain.onnx"}, "chain.onnx"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_what_cannot_work_is_refused_and_the_source_is_kept(options, words):
    before = (source := chain(2)).read_bytes()
    with pytest.raises(PerflabError, match=words):
        perflab.quantize(source, **{"samples": rows(9)} | options)
    assert source.read_bytes() == before


def test_a_model_with_no_weights_is_refused():
    with pytest.raises(PerflabError, match="no layer with float32 weights"):
        perflab.quantize(saved(RELU), [normal(1, 4, seed=n) for n in range(5)])


@pytest.mark.system
def test_the_recipes_are_passes_and_dynamic_int8_says_that_it_leaves_convolutions():
    variants = {"default": {}} | {name: {"on": f"quantize_{name}"} for name in ("int8", "int8_static", "int4")}
    result = perflab.run(convolutions(channels=32), variants, samples=pictures(6, 32), tolerance=0.5, budget=1e-3)
    assert result.frame["outputs"].tolist()[1:] == ["match"] * 3
    assert (result.frame["max_error"][2:] > 1e-4).all()
    assert any("'int8', 3 convolutions are left in float" in each for each in result.findings)
