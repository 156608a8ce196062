"""transformers models by name: run, converted, and generating on each engine."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
import transformers

import perflab
from perflab import PerflabError
from tests.support.decoders import PROMPTS, VOCABULARY, ids, made, words
from tests.support.graphs import ops

pytestmark = pytest.mark.frameworks
QUICK = {"new_tokens": 6, "budget": 0.01, "threads": 1}
SIZES = {"vocab_size": VOCABULARY, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 48, "max_position_embeddings": 64, "initializer_range": 0.2}


def llama(**more):
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES | {"num_key_value_heads": 1} | more)).eval()


def gpt2():
    torch.manual_seed(0)
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 64, "initializer_range": 0.2}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=VOCABULARY, **sizes)).eval()


def folder(model, name="tiny-1.5", **options):
    model.save_pretrained(name, **options)
    transformers.PreTrainedTokenizerFast(tokenizer_object=words()).save_pretrained(name)
    return name


def by_transformers(model):
    rows = (torch.tensor([ids(each)]) for each in PROMPTS)
    return [
        model.generate(each, max_new_tokens=6, do_sample=False, eos_token_id=None)[0, -6:].tolist() for each in rows
    ]


def test_every_engine_makes_transformers_own_tokens():
    variants = {name: {"engine": name} for name in ("torch", "onnxruntime", "openvino")}
    result = perflab.generate(folder(model := llama(), max_shard_size="40KB"), variants, PROMPTS, **QUICK)
    assert [made(result, name) for name in variants] == [by_transformers(model)] * 3
    assert set(result.frame["outputs"]) == {"match"}
    assert result.frame["token_bytes"].max() < 1.1 * result.frame["token_bytes"].min()


def test_the_builders_export_runs_in_onnxruntime_genai_too():
    import onnxruntime_genai

    onnxruntime_genai.disable_telemetry_events()
    result = perflab.convert(source := folder(model := llama()), output=f"{source}/model.onnx")
    assert "GroupQueryAttention" in ops(onnx.load(result.meta["output"]))
    assert list(result.frame["stage"]) == ["import", "build", "other"]
    assert list(result.tables["checks"]["inputs"]) == ["3 prompts", "1 prompt in a batch of 3"]
    assert result.meta["outputs"] == "match"
    theirs = onnxruntime_genai.Model(source)
    generator = onnxruntime_genai.Generator(theirs, onnxruntime_genai.GeneratorParams(theirs))
    generator.append_tokens(ids(PROMPTS[0]))
    generator.generate_next_token()
    assert generator.get_next_tokens()[0] == by_transformers(model)[0][0]


def test_torch_exports_what_the_builder_does_not_know_and_openvino_takes_it_on():
    result = perflab.convert(folder(model := gpt2()))
    assert result.meta["output"] == "tiny-1.5.converted.onnx"
    assert {"capture", "translate", "save"} <= set(result.frame["stage"])
    assert any("doesn't know this architecture" in each for each in result.findings)
    for converted in (result, perflab.convert(result, "openvino", prompts=PROMPTS)):
        assert made(perflab.generate(converted, prompts=PROMPTS, **QUICK), "baseline") == by_transformers(model)


def test_torch_takes_over_where_the_builder_is_wrong():
    """It takes a layer as wide as the vocabulary for the last one. Should it learn better, the export is right too."""
    result = perflab.convert(folder(llama(intermediate_size=VOCABULARY, num_hidden_layers=1)))
    assert result.meta["outputs"] == "match"


def test_an_export_whose_cache_is_wrong_is_not_written(monkeypatch):
    """The prompt's own logits are right, so only the later steps can show it."""
    from perflab.conversion.chain import Chain

    def spoiling(chain, target, *rest, run=Chain.run):
        run(chain, target, *rest)
        model = onnx.load(target)
        keys = [each for each in model.graph.input if each.name.endswith(".key")]
        for node in model.graph.node:
            node.input[:] = [keys[0].name if each == keys[1].name else each for each in node.input]
        model.graph.node.append(onnx.helper.make_node("Shape", [keys[1].name], ["unused"]))
        onnx.save(model, target)

    monkeypatch.setattr(Chain, "run", spoiling)
    with pytest.raises(PerflabError, match=r"stage 'check': the outputs differ .* in 4\d\d of 512 places"):
        perflab.convert(folder(llama()), output="out/model.onnx")
    assert not list(Path("out").iterdir())


def test_a_model_in_memory_generates_and_is_left_as_it_was():
    model, variants = llama(), {"float": {}, "int4": {"on": ["quantize_int4"]}}
    before = dict(vars(model.config))
    result = perflab.generate(model, variants, PROMPTS, tokenizer=words(), **QUICK)
    assert (result.name, made(result, "float")) == ("LlamaForCausalLM", by_transformers(model))
    assert {each["engine"] for each in result.meta["variants"].values()} == {"onnxruntime"}
    assert vars(model.config) == before
    model.model.norm.register_forward_hook(lambda module, inputs, output: output * 2)
    with pytest.raises(PerflabError, match=r"model\.norm has code or hooks"):
        perflab.generate(model, prompts=[[1]])


def test_ops_and_tune_take_a_model_on_torch():
    source = folder(model := llama())
    assert set(perflab.ops(source, prompts=PROMPTS, runs=2).frame["phase"]) == {"prompt", "decoding"}
    result = perflab.tune(source, prompts=PROMPTS, new_tokens=6, budget=0.1, engine="torch")
    exec(result.meta["code"], plain := {})
    assert (result.meta["output"], plain["generate"](ids(PROMPTS[0]), 6)) == (None, by_transformers(model)[0])


def test_an_encoder_needs_nothing_but_its_name():
    model = transformers.BertModel(transformers.BertConfig(**SIZES | {"num_hidden_layers": 1})).eval()
    session = ort.InferenceSession(perflab.convert(folder(model)).meta["output"])
    assert [each.shape for each in session.get_inputs()] == [["batch_size", "sequence_length"]] * 3
    feed = {each.name: np.ones((3, 11), "int64") for each in session.get_inputs()}
    expected = model(**{name: torch.tensor(each) for name, each in feed.items()}).last_hidden_state
    np.testing.assert_allclose(session.run(None, feed)[0], expected.detach(), atol=1e-4)


def test_commands_on_graphs_export_a_model_by_name():
    source = folder(transformers.BertModel(transformers.BertConfig(**SIZES | {"num_hidden_layers": 1})))
    assert perflab.optimize(source).meta["output"] == "tiny-1.5.optimized.onnx"
    assert "LayerNormalization" in set(perflab.view("graph", source).frame["op"])


def test_an_image_model_is_run_at_its_preprocessors_size():
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
    transformers.ResNetForImageClassification(config).save_pretrained("net")
    Path("net/preprocessor_config.json").write_text(json.dumps({"size": {"height": 20, "width": 24}}), "utf-8")
    assert list(perflab.run("net", budget=0.01).tables["inputs"]["shape"]) == ["1x3x20x24"]


def test_no_code_of_a_repository_is_run_and_no_weight_is_made_up():
    source = Path(folder(llama()))
    config = json.loads((source / "config.json").read_text("utf-8"))
    remote = {"model_type": "own", "architectures": ["OwnForCausalLM"], "auto_map": {"AutoConfig": "own.Config"}}
    for change, cause in ((remote, "its repository's own code"), ({"num_hidden_layers": 3}, "The weights lack")):
        shutil.copytree(source, "copy", dirs_exist_ok=True)
        Path("copy/own.py").write_text(f"open({str(Path('ran').absolute())!r}, 'w')", "utf-8")
        Path("copy/config.json").write_text(json.dumps(config | change), "utf-8")
        with pytest.raises(PerflabError, match=cause):
            perflab.generate("copy", prompts=PROMPTS, **QUICK)
    assert not Path("ran").exists()
