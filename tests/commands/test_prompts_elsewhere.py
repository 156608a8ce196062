"""`ops`, `sweep`, `check`, `quantize` and `tune`, on a language model's prompts."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import perflab
from perflab import PerflabError
from tests.support.applications import AMPLE
from tests.support.decoders import PROMPTS, decoder, greedy_by_numpy, ids, made, many_prompts
from tests.support.models import normal

QUICK = {"new_tokens": 6, "budget": 0.01, "threads": 1}


def test_ops_shows_the_prompt_and_a_step_apart():
    result = perflab.ops(decoder(), prompts=PROMPTS, runs=3, variants={"a": {}, "b": {"level": "none"}})
    head = result.frame[result.frame["shapes"].str.endswith("x64")].groupby("phase")["shapes"].first()
    assert head.str.rpartition(" ")[2].to_dict() == {"prompt": "1x3x64", "decoding": "1x1x64"}
    assert list(result.tables["variants"]["variant"]) == ["a: prompt", "b: prompt", "a: decoding", "b: decoding"]
    assert "in 'a: decoding' and" in " ".join(repr(result).split())
    assert "A step of decoding takes" in " ".join(repr(perflab.ops(decoder(), prompts=PROMPTS, runs=3)).split())


def test_a_sweep_varies_the_prompts_length_and_the_batch():
    result = perflab.sweep(decoder(), prompts=["w1 " * 60], prompt_length=[2, 30], batch=[1, 2], **QUICK)
    frame = result.frame
    assert frame[["prompt_length", "batch"]].values.tolist() == [[2, 1], [2, 2], [30, 1], [30, 2]]
    assert list(result.tables["inputs"].query("prompt_length == 30 and batch == 2")["sizes"]) == ["30 tokens", "2x6"]
    assert (frame["outputs"] == "match").all()
    assert [axes.get_ylabel() for axes in result.plot().axes] == ["time to the first token", "tokens a second"]
    assert len(perflab.check(result, result).frame) == 8
    with pytest.raises(PerflabError, match="beyond the model's context of 48"):
        perflab.sweep(decoder(), prompts=PROMPTS, prompt_length=[2, 47])


def slow_on_prompts(name):
    """It does much idle work for each token after a call's first."""
    model = onnx.load(decoder(name=name))
    idle = onnx.parser.parse_graph("""idle () => ()
        <int64[1] start = {1}, int64[1] end = {99}, int64[3] times = {1, 999, 1}> {
        rest = Slice(x, start, end, start) many = Tile(rest, times) wide = MatMul(many, big)
        some = ReduceSum<keepdims = 0>(wide) nothing = Sub(some, some) logits = Add(right, nothing) }""")
    model.graph.node[-1].output[0] = "right"
    model.graph.node.extend(idle.node)
    model.graph.initializer.extend([*idle.initializer, onnx.numpy_helper.from_array(normal(32, 2048), "big")])
    onnx.save(model, name)
    return name


def test_check_gates_each_phase_and_the_tokens():
    prompts = PROMPTS[::2]
    baseline = perflab.export("base.json", perflab.generate(decoder(), prompts=prompts, **QUICK))
    options = {"prompts": prompts, "budget": 0.5, "threshold": "900%"}
    assert perflab.check(decoder(name="same/model.onnx"), baseline, **options).meta["passed"]
    slow = perflab.check(slow_on_prompts("slow/model.onnx"), baseline, **options).frame
    assert slow[["variant", "passed"]].values.tolist() == [
        ["baseline: each token", True],
        ["baseline: first token", False],
    ]
    other = decoder(name="other/model.onnx", change=lambda weights: weights.update(head=-weights["head"]))
    assert set(perflab.check(other, baseline, **options).frame["verdict"]) == {"wrong"}
    stored = perflab.check(perflab.generate(other, prompts=prompts, **QUICK), baseline)
    assert (stored.meta["passed"], stored.frame["paired"].any(), set(stored.frame["verdict"])) == (
        False,
        False,
        {"wrong"},
    )
    with pytest.raises(PerflabError, match="Pass them again with --prompts"):
        perflab.check(other, baseline)


def touchy_down(weights):
    """In 4 bits, the blocks of this layer lose all but a huge weight, which multiplies a zero."""
    weights["up"][:, ::32], weights["down"][::32] = 0, 0.6
    weights["down"] *= 3
    for name in ("wq", "wk", "wv"):
        weights[name] /= 8


@pytest.fixture
def wide():
    return decoder(width=1024, change=touchy_down)


def test_quantize_keeps_8_bits_where_4_would_harm_and_writes_a_model_that_generates(wide):
    prompts, options = many_prompts(12), {"new_tokens": 8, "threads": 1, "metric": "kl"}
    wholes = {name: {"on": [f"quantize_{name}"]} for name in ("int8_weights", "int4")}
    fine, coarse = perflab.generate(wide, wholes, prompts, budget=0.01, **options).frame["kl"]
    result = perflab.quantize(
        wide, prompts=prompts, tolerance=coarse / 3, budget=AMPLE, margin=0.2, output="small.onnx", **options
    )
    assert fine < coarse / 10
    layers, tried = result.frame[result.frame["op"] == "MatMul"], result.tables["search"].set_index("variant")
    assert tried.loc[["int8 weights", "int4 weights"], "outcome"].tolist() == ["holds", "over the limit"]
    # Some processors have no quicker kernel for 4 bits than for 8, or for 8 than for float.
    if tried.loc["int4 weights", "ratio"] < tried.loc["int8 weights", "ratio"]:
        assert layers["error_alone"].idxmax() == layers.index[4]
        assert layers["precision"].iloc[4] == "int8 weights"
        assert "int4 weights" in set(layers["precision"])
    assert result.meta["parts"] == {"given": 12, "calibration": 0, "search": 6, "verdict": 6}
    assert Path("small.tokenizer.json").exists() == (result.meta["output"] is not None)
    if result.meta["output"]:
        assert result.tables["accuracy"]["sample"].nunique() == 6
        bits = [each.i for node in onnx.load("small.onnx").graph.node for each in node.attribute if each.name == "bits"]
        assert sorted(bits) == sorted(layers["precision"].str[3].astype(int))
        exec(result.meta["code"], plain := {})
        again = perflab.generate(result, prompts=prompts[:1], new_tokens=8, budget=0.01)
        assert [plain["generate"](ids(prompts[0]), 8)] == made(again, "default")


def test_quantize_writes_nothing_when_no_precision_holds():
    result = perflab.quantize(decoder(), prompts=PROMPTS, metric="kl", tolerance=1e-12, new_tokens=4, budget=1)
    assert result.meta["output"] is None
    assert "nothing was written" in " ".join(repr(result).split())


@pytest.mark.parametrize("form", ["merged", "grouped", "bare"])
def test_tune_gives_plain_code_that_generates(form):
    result = perflab.tune(decoder(form), prompts=PROMPTS, new_tokens=6, budget=0.1, engine="onnxruntime", margin=0.5)
    exec(result.meta["code"], plain := {})
    assert [plain["generate"](ids(each), 6) for each in PROMPTS] == made(result, "the reference")
    assert form == "grouped" or made(result, "the reference")[0] == greedy_by_numpy(PROMPTS[0], 6)
    assert not result.tables["search"]["lossy"].any()


def test_tune_quantises_when_a_tolerance_allows_it(wide):
    options = {"new_tokens": 8, "engine": "onnxruntime", "threads": 1, "margin": 0.2}
    result = perflab.tune(wide, 0.5, 1, prompts=many_prompts(4), **options)
    assert result.meta["options"]["metric"] == "top1"
    assert result.tables["search"]["lossy"].any()
    assert (result.meta["output"] == wide) == (result.frame["variant"][0] == result.meta["default"])
    assert (
        perflab.check(result, result).frame["variant"].str.endswith(("each token", "first token")).tolist()
        == [True] * 2
    )


@pytest.mark.parametrize(
    ("command", "arguments", "cause"),
    [
        (perflab.quantize, {"prompts": ["w1", "w1"]}, "It got 1 different prompt"),
        (perflab.quantize, {"prompts": PROMPTS, "recipe": "quantize_int8_static"}, "is not for prompts"),
        (perflab.quantize, {"prompts": PROMPTS, "samples": [np.ones(2)]}, "--samples has no effect with --prompts"),
        (perflab.quantize, {"prompts": PROMPTS, "output": "small.xml"}, "End --output in .onnx"),
        (perflab.tune, {"new_tokens": 5}, "--new-tokens has no effect without --prompts"),
        (perflab.sweep, {"prompt_length": 5}, "'prompt_length' has no effect without prompts"),
    ],
)
def test_what_would_be_ignored_is_refused(command, arguments, cause):
    with pytest.raises(PerflabError, match=cause):
        command(decoder(), **arguments)


def test_files_that_are_not_the_models_are_neither_copied_nor_replaced():
    source, options = decoder(), {"prompts": PROMPTS, "new_tokens": 4, "budget": 0.1, "engine": "onnxruntime"}
    Path("lm/config.json").write_text('["a password"]', "utf-8")
    for _ in range(2):
        perflab.tune(source, output="out/model.onnx", **options)
    assert sorted(each.name for each in Path("out").iterdir()) == ["model.onnx", "tokenizer.json"]
    Path("out/tokenizer.json").write_text("another", "utf-8")
    with pytest.raises(PerflabError, match=r"tokenizer.json' is in the way: 'model.onnx' needs a file of that name"):
        perflab.quantize(source, output="out/model.onnx", **options)
    assert Path("out/tokenizer.json").read_text("utf-8") == "another"
