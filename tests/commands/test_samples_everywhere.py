"""Samples, metrics and loads through each command, on onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import perflab
from perflab import PerflabError
from perflab.commands.tune import moves, search
from perflab.graph.passes import catalogue
from tests.support.models import normal, saved, weighted

BRIEF = 0.01
PLAIN = "g (float[N,4] x) => (float[N,4] y) { y = Neg(x) }"
# The same, but for large values.
CLIPPED = "g (float[N,4] x) => (float[N,4] y) <float k = {50}> { c = Min(x, k)\n y = Neg(c) }"
PRODUCT = "g (float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }"


def feeds(count=12, odd=7):
    made = [{"x": normal(1 + number % 5, 4, seed=number)} for number in range(count)]
    made[odd]["x"][0] = [1000, 50, 40, 30]
    return made


def rivals():
    return saved(PLAIN), {"plain": {}, "clipped": {"model": saved(CLIPPED, "clipped.onnx")}}


def wide(count=12):
    return [normal(1 + number % 3, 64, seed=number) for number in range(count)]


def product():
    return weighted(PRODUCT, w=normal(64, 64))


@pytest.fixture(autouse=True)
def no_own_passes(monkeypatch):
    monkeypatch.setattr(catalogue, "_own", {})


def test_the_mix_is_timed_in_pairs_and_every_sample_is_judged():
    result = perflab.run(*rivals(), samples=iter(feeds()), metric="cosine", tolerance=0.1, budget=BRIEF)
    assert result.frame["verdict"].tolist() == ["baseline", "wrong"]
    table = result.tables["accuracy"]
    assert (list(table), len(table)) == (["variant", "sample", "output", "error"], 24)
    assert table.loc[table["error"] > 1e-6, ["variant", "sample"]].to_numpy().tolist() == [["clipped", 7]]
    shown = " ".join(repr(result).split())
    assert "the cosine distance is over the limit of 0.1 on 1 of 12 samples; the worst is samples[7]" in shown
    assert "x 1x4 to 5x4 · a mix of 12 samples" in shown
    calls = result.tables["samples"].groupby(["round", "variant"])["sample"].agg(tuple).unstack()
    assert (calls["plain"] == calls["clipped"]).all()
    assert result.plot().axes[0].get_xlabel() == "values in x"
    assert "Time against the input" in result._repr_html_()
    assert "1000" not in perflab.export("run.json", result).read_text("utf-8").replace("1000.", "1000 ").split()


def test_the_mean_lets_one_bad_sample_pass_and_says_that_they_are_few():
    result = perflab.run(*rivals(), samples=feeds(), metric="cosine", aggregate="mean", tolerance=0.02, budget=BRIEF)
    errors = result.tables["accuracy"].query("variant == 'clipped'")["error"]
    assert (result.frame["outputs"][1], result.frame["metric"][1]) == ("match", pytest.approx(errors.mean()))
    assert "too few samples to support that limit" in " ".join(repr(result).split())
    assert any("12 samples are too few" in each for each in result.findings)


def test_with_no_metric_the_worst_sample_decides_and_given_inputs_are_what_is_timed():
    result = perflab.run(*rivals(), shapes={"x": (9, 4)}, samples=feeds(), budget=BRIEF)
    assert result.frame["reason"][1].startswith("on samples[7], the output 'y' differs")
    assert (result.tables["inputs"]["shape"][0], "mix" in result.tables) == ("9x4", False)


def test_a_sample_that_a_variant_or_the_model_cannot_take():
    fixed = saved(
        PLAIN.replace("y = Neg(x)", "s = Constant <value_ints = [1, 4]> ()\n r = Reshape(x, s)\n y = Neg(r)"), "f.onnx"
    )
    samples = [normal(1, 4, seed=seed) for seed in range(3)] + [normal(2, 4)]
    result = perflab.run(saved(PLAIN), {"a": {}, "b": {"model": fixed}}, samples=samples, budget=BRIEF)
    assert result.frame["verdict"][1] in ("failed", "wrong")
    assert "samples[3]" in result.findings[0]
    with pytest.raises(PerflabError, match=r"The model itself fails on samples\[3\]"):
        perflab.run(fixed, samples=samples, budget=BRIEF)


def test_a_table_feeds_a_model_by_its_columns():
    model = saved("g (float[N,1] a, float[N,1] b) => (float[N,1] y) { y = Sub(a, b) }")
    pd.DataFrame({"b": [1.0, 2, 3], "a": [5, 7, 9]}).to_csv("rows.csv")
    seen = []
    perflab.run(model, samples="rows.csv", metric=lambda a, b: seen.append(b["y"].item()) or 0, budget=BRIEF)
    assert set(seen) == {4, 5, 6}


def test_a_rate_counts_the_queue_and_check_repeats_the_load():
    model = saved(PLAIN)
    result = perflab.run(model, samples=feeds(), rate=1e8, concurrency=2, budget=BRIEF, name="loaded")
    calls = result.tables["samples"]
    assert (calls["time_s"] > calls["wait_s"]).all()
    assert (result.meta["options"]["goal"], result.frame["utilisation"][0] > 1) == ("p95", True)
    assert "can't keep up" in repr(result).partition("variant")[0]
    with pytest.raises(PerflabError, match="Pass them again with --samples"):
        perflab.check(model, "loaded")
    checked = perflab.check(model, "loaded", samples=iter(feeds()), budget=BRIEF)
    assert (checked.meta["passed"], checked.meta["options"]["rate"], checked.frame["paired"][0]) == (True, 1e8, True)
    assert "times are p95s" in repr(checked)
    with pytest.raises(PerflabError, match="different loads"):
        perflab.diff("loaded", perflab.run(model, samples=feeds(), budget=BRIEF))


def test_check_holds_a_new_model_to_the_baselines_metric():
    model, new = saved(PLAIN), saved(CLIPPED, "new.onnx")
    perflab.run(model, samples=feeds(), metric="cosine", tolerance=0.1, budget=BRIEF).export("base.json")

    def checked(**more):
        return perflab.check(new, "base.json", "9900%", samples=feeds(), budget=BRIEF, **more)

    failed = checked()
    assert not failed.meta["passed"]
    assert "cosine distance is over the limit of 0.1" in failed.frame["reason"][0]
    assert checked(aggregate="mean").frame["outputs"][0] == "match"
    model.unlink()
    assert not checked().meta["passed"]


def test_optimize_takes_the_pass_that_a_metric_allows():
    how = {"only": ["quantize_int8"], "samples": wide(), "metric": "cosine"}
    result = perflab.optimize(product(), tolerance=0.01, **how)
    assert 0 < result.meta["metric"] == result.tables["accuracy"]["error"].max() < 0.01
    assert "the cosine distance is at most" in " ".join(repr(result).split())
    with pytest.raises(PerflabError, match=r"'quantize_int8' breaks the model: the cosine .* on 12 of 12 samples"):
        perflab.optimize(product(), tolerance=1e-9, output="strict.onnx", **how)
    assert not Path("strict.onnx").exists()


def test_ops_spreads_its_runs_over_the_samples():
    result = perflab.ops(product(), samples=wide(), runs=6)
    assert result.tables["nodes"]["shapes"][0].endswith("…")
    assert result.tables["types"]["flops"][0] == pytest.approx(2 * 2 * 64 * 64)


@pytest.mark.system
def test_bisect_and_ablate_meet_the_fault_of_one_sample():
    @perflab.graph_pass
    def clip(model):
        return saved_model

    saved_model = onnx.load(saved(CLIPPED, "clipped.onnx"))
    model = saved(PLAIN)
    assert perflab.bisect(model, on=["clip"]).frame.empty
    assert perflab.bisect(model, on=["clip"], samples=feeds(), metric="cosine").frame["pass"].tolist() == ["clip"]
    ablated = perflab.ablate(model, on=["clip"], samples=feeds(), budget=1)
    assert ablated.tables["variants"]["verdict"][0] == "wrong"


@pytest.mark.system
def test_tune_judges_its_winner_on_every_sample(monkeypatch):
    """The search sees a few, and is made to favour a set-up that is wrong on one of the others."""

    clipped = onnx.load(saved(CLIPPED, "clipped.onnx"))
    perflab.graph_pass(lambda model: clipped, name="clip")
    stage = property(lambda self: [lambda leader: [self._with_passes(leader.variant, ["clip"])]])
    for name, value in {"opening": stage, "later": [], "last": []}.items():
        monkeypatch.setattr(moves.Moves, name, value)
    monkeypatch.setattr(search.Search, "_merit", lambda self, prepared: -len(prepared.variant.passes))
    monkeypatch.setattr(search, "_MOST_FINAL_RUNS", 0)
    monkeypatch.setattr(search, "_CHECKING_S", 0)
    result = perflab.tune(saved(PLAIN), samples=feeds(), budget=3600, goal="p95", engine="onnxruntime", threads=1)
    tried = result.tables["search"].set_index("variant")["outcome"]
    assert (tried["onnxruntime, threads 1, on clip"], result.meta["best"]["on"]) == ("wrong", [])
    assert set(result.tables["samples"]["sample"]) == set(range(12))
    assert perflab.check("model.onnx", result, samples=feeds(), budget=BRIEF).meta["passed"]


@pytest.mark.system
def test_a_sweep_over_loads_draws_latency_against_throughput():
    result = perflab.sweep(saved(PLAIN), samples=iter(feeds()), concurrency=[1, 2], rate="500,1000", budget=BRIEF)
    assert result.frame[["concurrency", "rate"]].to_numpy().tolist() == [[1, 500], [1, 1000], [2, 500], [2, 1000]]
    assert (len(result.tables["accuracy"]), result.meta["axes"]) == (48, ["concurrency", "rate"])
    assert result.plot().axes[1].get_xlabel().startswith("requests served a second")
    assert len(perflab.diff(result, result).frame) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "cosin"}, "No metric 'cosin'. Did you mean 'cosine'"),
        ({"aggregate": "median"}, "No aggregate"),
        ({"metric": "kl", "check": False}, "--metric has no use"),
        ({"samples": [1], "shapes": {"N": 2}, "check": False}, "--samples has no use"),
        ({"rate": 0}, "rate must be a positive"),
        ({"rate": 5, "goal": "throughput"}, "the throughput is the rate"),
        ({"metric": "top5"}, "top5 needs a score for each of over 5"),
        ({"metric": lambda a, b: 1}, "gives 1 for outputs that are equal"),
    ],
)
def test_options_that_are_refused(options, message):
    with pytest.raises(PerflabError, match=message):
        perflab.run(saved(PLAIN), **options)


def test_an_input_that_converts_without_harm_is_converted():
    result = perflab.run(saved(PLAIN), inputs=np.full((1, 4), 0.1), budget=BRIEF)
    assert "The input 'x' was converted from float64 to the model's float32." in result.findings
