"""`generate`, on decoders in ONNX."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy import special

import perflab
from perflab import PerflabError
from perflab.engines.onnx.decoders import read_decoder
from perflab.runner.language import race
from perflab.store.entries import headlines_of
from tests.support import decoders
from tests.support.clicking import text_of
from tests.support.decoders import PROMPTS, configure, decoder, greedy_by_numpy, ids, logits_by_numpy, made, words
from tests.support.models import RELU, normal, saved, weighted

QUICK = {"new_tokens": 6, "budget": 0.01, "threads": 1}


def blurred(weights):
    weights["head"] = weights["head"] + normal(*weights["head"].shape, seed=77) / np.float32(8)


@pytest.mark.parametrize("form", ["plain", "merged", "bare"])
def test_each_form_makes_the_tokens_that_numpy_does(form):
    result = perflab.generate(decoder(form), prompts=PROMPTS, **QUICK)
    assert made(result, "baseline") == [greedy_by_numpy(each, 6) for each in PROMPTS]
    assert list(result.frame)[:8] == [
        *("variant", "ttft_s", "tokens_per_s", "ratio", "ratio_low", "ratio_high", "verdict", "top1_agreement")
    ]
    assert result.frame[["top1_agreement", "outputs"]].values.tolist() == [[1.0, "match"]]
    assert any(each.kind == "no cache" for each in result.findings) == (form == "bare")


def test_a_cache_that_grows_in_place_gives_what_a_copied_one_does():
    source, model = decoder("grouped"), onnx.load("lm/model.onnx")
    # With another reader of the past, the cache must be copied.
    model.graph.node.append(onnx.helper.make_node("Shape", ["past_key_values.0.key"], ["unused"]))
    onnx.save(model, "lm/copying.onnx")
    assert [read_decoder(Path(each)).in_place for each in (source, "lm/copying.onnx")] == [True, False]
    result = perflab.generate(
        "lm/copying.onnx", {"copied": {}, "in place": {"model": source}}, PROMPTS, batch=2, **QUICK
    )
    assert result.frame["outputs"].tolist() == ["match", "match"]
    assert len({token for each in made(result, "in place") for token in each}) > 3


def test_rivals_are_timed_on_the_same_prompts_for_the_same_number_of_tokens():
    result = perflab.generate(decoder(), {"a": {}, "b": {"level": "none"}}, PROMPTS, batch=3, **QUICK)
    samples, frame = result.tables["samples"], result.frame.set_index("variant")
    counts = samples.groupby(["round", "variant", "phase"]).size().unstack()
    assert counts.drop_duplicates().to_dict("records") == [{"decoding": 5, "prompt": 1}]
    assert (samples.groupby("round")["sample"].nunique() == 1).all()
    means = samples.groupby(["variant", "phase", "sample"])["time_s"].mean()
    assert frame.loc["b", "tokens_per_s"] == pytest.approx(3 / means["b", "decoding"].mean())
    firsts = samples.query("variant == 'b' and phase == 'prompt'")["time_s"]
    assert firsts.min() <= frame.loc["b", "ttft_s"] <= firsts.max()
    assert frame["ttft_verdict"].iloc[0] == "baseline"
    assert frame.loc["b", "ttft_ratio_low"] <= frame.loc["b", "ttft_ratio"] <= frame.loc["b", "ttft_ratio_high"]
    assert (frame[["p95_s", "peak_rss_bytes"]] > 0).all(axis=None)


def test_quality_is_measured_with_the_references_tokens_forced():
    variants = {"right": {}, "other": {"model": decoder(name="other.onnx", change=blurred, tokenizer=False)}}
    result = perflab.generate(decoder(), variants, PROMPTS, **QUICK)
    blurred(other := decoders.weights())
    prefixes = [ids(each) + greedy_by_numpy(each, 6)[:step] for each in PROMPTS for step in range(6)]
    ours, theirs = (np.array([logits_by_numpy(each, own) for each in prefixes]) for own in (decoders.weights(), other))
    row, agreement = result.frame.iloc[1], (ours.argmax(1) == theirs.argmax(1)).mean()
    assert 0 < row["top1_agreement"] == pytest.approx(agreement) != 1
    assert row["kl"] == pytest.approx(
        special.rel_entr(special.softmax(ours, 1), special.softmax(theirs, 1)).sum(1).mean(), 1e-3
    )
    assert (row["verdict"], row["ttft_verdict"]) == ("wrong", "wrong")
    assert "'other' is over the accuracy limit" in repr(result)

    first = result.tables["texts"].query("variant == 'other' and same_tokens < 6").iloc[0]
    expected, found = greedy_by_numpy(PROMPTS[first["prompt"]], 6), ids(first["text"])
    assert found[: first["same_tokens"]] == expected[: first["same_tokens"]]
    assert found[first["same_tokens"]] != expected[first["same_tokens"]]
    assert f"\u25ba w{found[first['same_tokens']]}" in result._repr_html_()

    for tolerance, outputs in ((1.01 - agreement, "match"), (0.99 - agreement, "differ")):
        judged = perflab.generate(decoder(), variants, PROMPTS, metric="top1", tolerance=tolerance, **QUICK)
        assert judged.frame["outputs"].iloc[1] == outputs


def test_a_pass_shows_its_effect_and_a_wrong_verdict_offers_layers():
    Path("prompts.txt").write_text("\n".join(PROMPTS), "utf-8")
    result = perflab.generate(decoder(), {"float": {}, "int4": {"on": ["quantize_int4"]}}, "prompts.txt", **QUICK)
    assert "MatMulNBits" in set(result.tables["changes"]["op"])
    assert result.frame["token_bytes"].iloc[1] < result.frame["token_bytes"].iloc[0] / 2
    assert any(
        "`%perflab layers lm/model.onnx --prompts prompts.txt --on quantize_int4" in each for each in result.findings
    )
    assert perflab.layers("lm/model.onnx", prompts="prompts.txt", on="quantize_int4").meta["first"] in (
        "q0",
        "k0",
        "v0",
    )


def test_the_bytes_of_a_token_are_set_against_the_memorys_bandwidth(monkeypatch):
    assert "limit" not in repr(perflab.generate(decoder(), prompts=PROMPTS, check=False, **QUICK))
    monkeypatch.setattr(race, "_CACHED_BYTES", 0)
    monkeypatch.setattr(race, "_READ_BYTES", 2**20)
    row = (result := perflab.generate(decoder(), prompts=["w1 w2 w3"], **QUICK)).frame.iloc[0]
    products, cache = 4 * (5 * 32 * 32 + 32 * 64), 4 * 2 * 32 * (3 + 3)
    assert row["token_bytes"] == pytest.approx(products + cache, abs=200)
    assert row["bandwidth_share"] == pytest.approx(row["token_bytes"] * row["tokens_per_s"] / row["memory_bytes_per_s"])
    assert "of what the memory can deliver" in " ".join(repr(result).split())


@pytest.mark.parametrize("ending", ["html", "md", "json", "xlsx", "tex"])
def test_prompts_and_texts_stay_out_of_reports_unless_asked_for(ending):
    variants = {"right": {}, "other": {"model": decoder(name="other.onnx", change=blurred, tokenizer=False)}}
    result = perflab.generate(decoder(), variants, prompts="w61 w62 w63", **QUICK)

    def exported(**options):
        file = perflab.export(f"report.{ending}", result, **options)
        if ending == "xlsx":
            shutil.unpack_archive(file, "sheets", "zip")
            file = Path("sheets/xl/sharedStrings.xml")
        return file.read_text("utf-8")

    assert "w61 w62" in repr(perflab.load(result.id))
    assert not re.search(r"\bw\d+ w\d+", exported())
    assert len(re.findall(r"\bw\d+ w\d+", exported(texts=True))) > 3


@pytest.mark.parametrize("prompt", ["\u79d8\u5bc6\u306e\u8a08\u753b", "w1 'secret' \"w2\"\nw3"])
def test_a_typed_prompt_is_not_in_the_command(prompt):
    result = perflab.generate(decoder(), prompts=prompt, **QUICK)
    assert "--prompts PROMPTS --new-tokens 6" in result.meta["command"]


def test_a_tokenizer_is_found_beside_the_model_above_its_folder_or_by_name():
    cut = {"direction": "Right", "max_length": 1, "strategy": "LongestFirst", "stride": 0}
    own = type(words()).from_str(json.dumps(json.loads(words().to_str()) | {"truncation": cut}))
    own.save(str(Path(decoder(name="hub/onnx/decoder.onnx", tokenizer=False)).parents[1] / "tokenizer.json"))
    lone, expected = decoder(name="lone.onnx", tokenizer=False), [greedy_by_numpy(PROMPTS[0], 6)]
    Path("built").mkdir()
    Path("built/genai_config.json").write_text(json.dumps({"model": {"decoder": {"filename": "m.onnx"}}}), "utf-8")
    decoder(name="built/m.onnx")
    for model, tokenizer in (("hub/onnx/decoder.onnx", None), ("built", None), (lone, "hub"), (lone, own)):
        assert made(perflab.generate(model, prompts=PROMPTS[:1], tokenizer=tokenizer, **QUICK), "baseline") == expected
    assert json.loads(own.to_str())["truncation"]["max_length"] == 1
    assert made(perflab.generate(lone, prompts=[ids(PROMPTS[0])], **QUICK), "baseline") == expected


def masked_model():
    text = """m (int64[b, n] input_ids) => (float[b, n, 64] logits) {
        e = Gather(table, input_ids) all = ReduceMean(e, second) logits = Add(e, all) }"""
    return weighted(text, "lm/masked.onnx", table=normal(64, 64), second=np.array([1]))


def huge():
    with Path(configure("huge", architectures=["LlamaForCausalLM"]), "model.safetensors").open("wb") as file:
        file.truncate(10**12)
    return "huge"


SEQ2SEQ = "m (int64[b, n] input_ids, float[b, n] encoder_hidden_states) => (int64[b, n] y) { y = Identity(input_ids) }"
REFUSALS = {
    "empty": (decoder, {"prompts": ["w1", " "]}, r"prompts\[1\] is empty"),
    "none": (decoder, {"prompts": None}, "needs prompts"),
    "long": (
        decoder,
        {"prompts": ["w1 " * 43]},
        "43 tokens, and with 6 new ones it is beyond the model's context of 48",
    ),
    "token": (decoder, {"prompts": [[3, 64]]}, "has the token 64, and the model knows only 64"),
    "one token": (decoder, {"new_tokens": 1}, "at least 2"),
    "static": (decoder, {"options": {"static": True}}, "shapes can't be fixed"),
    "no tokenizer": (
        lambda: decoder(name="a.onnx", tokenizer=False),
        {},
        "no tokenizer.json beside 'a.onnx'. Name one",
    ),
    "bad tokenizer": (decoder, {"tokenizer": __file__}, "is no tokenizer"),
    "no tokens": (lambda: saved(RELU), {"prompts": [[1]]}, "causal language model that takes input_ids"),
    "encoder": (masked_model, {}, "no causal language model"),
    "half": (lambda: saved(SEQ2SEQ), {"prompts": [[1]]}, "half of an encoder-decoder"),
    "t5": (lambda: configure("t5", is_encoder_decoder=True), {}, "is an encoder-decoder"),
    "bert": (lambda: configure("bert", architectures=["BertModel"]), {}, "BertModel is no causal language model"),
    "pickle": (lambda: configure("old", architectures=["LlamaForCausalLM"]), {"prompts": [[1]]}, "only as safetensors"),
    "huge": (huge, {"prompts": [[1]]}, "too large for memory: its weights take 1000 GB"),
    "batch": (decoder, {"batch": 10**6}, "over the limit"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_cannot_generate_is_refused_with_the_cause(case):
    decoder()
    model, arguments, cause = REFUSALS[case]
    with pytest.raises(PerflabError, match=cause):
        perflab.generate(model(), **{"prompts": PROMPTS} | QUICK | arguments)


def test_what_all_logits_share_hides_no_error():
    def shifted(name, change):
        model = onnx.load(decoder(name=name, change=change))
        model.graph.node[-1].output[0] = "plain"
        model.graph.node.append(onnx.helper.make_node("Add", ["plain", "shared"], ["logits"]))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(5000, "float32"), "shared"))
        onnx.save(model, name)
        return name

    other = shifted("other.onnx", lambda weights: weights.update(head=weights["head"] * np.float32(1.02)))
    variants = {"same": {}, "other": {"model": other}}
    frame = perflab.generate(shifted("model.onnx", lambda weights: None), variants, PROMPTS, **QUICK).frame
    assert frame["outputs"].tolist() == ["match", "differ"]
    assert "of its top tokens agree" in frame["reason"][1]


def test_texts_are_shown_where_a_variant_lacks_some():
    variants = {"right": {}, "other": {"model": decoder(name="other.onnx", change=blurred, tokenizer=False)}}
    result = perflab.generate(decoder(), variants, PROMPTS, **QUICK)
    texts = result.tables["texts"]
    result.tables["texts"] = texts.drop(texts.query("variant == 'other'").nlargest(1, "same_tokens").index)
    assert repr(result).count("\u25ba w") >= 1


def test_the_dashboard_and_the_history_show_both_phases():
    result = perflab.generate(decoder(), prompts=PROMPTS, **QUICK)
    assert all(words in text_of(perflab.dashboard(result)) for words in ("first token", "tokens/s", "The texts"))
    assert [(each.label, each.value) for each in headlines_of(result)] == [
        ("baseline: each token", result.frame["median_s"][0]),
        ("baseline: first token", result.frame["ttft_s"][0]),
    ]
