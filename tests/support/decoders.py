"""Tiny seeded language models in ONNX, in the forms that exporters give them, and a tokenizer of plain words."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support.models import normal

VOCABULARY, CONTEXT = 64, 48
PROMPTS = ["w5 w9 w2", "w7", "w11 w3 w3 w40 w21 w8 w13"]
_HEAD = '<ir_version: 8, opset_import: ["" : 18, "com.microsoft" : 1]> decoder'
_START = "e = Gather(embedding, input_ids) p = Gather(places, position_ids) x = Add(e, p)"
_SPLIT = "{0}0 = MatMul(x, w{0}) {0}1 = Reshape({0}0, heads) {0} = Transpose<perm = [0, 2, 1, 3]>({0}1)"
_JOIN = "keys{0} = Concat<axis = 2>(past_key, k) values{0} = Concat<axis = 2>(past_value, v)"
_ATTEND = """kt = Transpose<perm = [0, 1, 3, 2]>(keys) s = MatMul(q, kt)
    total = Shape<start = 1>(attention_mask) count = Squeeze(total) all = Range(zero, count, one)
    own = Unsqueeze(position_ids, axes) later = Greater(all, own) masked = Where(later, never, s) a = Softmax(masked)
    o0 = MatMul(a, values) o1 = Transpose<perm = [0, 2, 1, 3]>(o0) o = Reshape(o1, flat)"""
_GROUPED = """x = Gather(embedding, input_ids) q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
    sums = ReduceSum<keepdims = 0>(attention_mask, second) less = Sub(sums, one) lengths = Cast<to = 6>(less)
    total = Shape<start = 1>(attention_mask) count = Squeeze(total) most = Cast<to = 6>(count)
    o, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
        q, k, v, past_key, past_value, lengths, most)"""
_END = "y = Add(x, o) h0 = MatMul(y, up) h1 = Tanh(h0) h2 = MatMul(h1, down) z = Add(y, h2) logits = MatMul(z, head)"
_NAMES = {"past_key": "past_key_values.0.key", "past_value": "past_key_values.0.value"}
_NAMES |= {"keys": "present.0.key", "values": "present.0.value"}


def weights(width=32, seed=0):
    shapes = {"embedding": (VOCABULARY, width), "places": (CONTEXT, width), "head": (width, VOCABULARY)}
    shapes |= dict.fromkeys(("wq", "wk", "wv", "up", "down"), (width, width))
    return {
        name: normal(*shape, seed=100 * seed + n) / np.float32(1 if n < 2 else width**0.5)
        for n, (name, shape) in enumerate(shapes.items())
    }


def decoder(form="plain", name="lm/model.onnx", width=32, change=lambda weights: None, tokenizer=True):
    """`plain` has a cache, `merged` a branch for the first call, `bare` none, `grouped` the builder's attention."""
    past = f"float[batch, 2, past, {width // 2}] past_key, float[batch, 2, past, {width // 2}] past_value"
    inputs = ["int64[batch, new] input_ids", "int64[batch, total] attention_mask"]
    inputs += ["int64[batch, new] position_ids"] * (form != "grouped") + [past] * (form != "bare")
    inputs += ["bool[1] use_cache_branch"] * (form == "merged")
    presents = "".join(f", float[batch, 2, total, {width // 2}] {each}" for each in ("keys", "values")) * (
        form != "bare"
    )
    first = "keys{0} = Identity(k) values{0} = Identity(v)"
    join = {"plain": _JOIN.format(""), "bare": first.format("")}.get(
        form,
        f"""keys, values = If(use_cache_branch) <
            then_branch = later () => (keys1, values1) {{ {_JOIN.format(1)} }},
            else_branch = first () => (keys2, values2) {{ {first.format(2)} }}>""",
    )
    body = _GROUPED if form == "grouped" else " ".join([_START, *map(_SPLIT.format, "qkv"), join, _ATTEND])
    model = onnx.parser.parse_model(
        f"{_HEAD} ({', '.join(inputs)}) => (float[batch, new, {VOCABULARY}] logits{presents}) {{ {body} {_END} }}"
    )
    change(arrays := weights(width))
    constants = {"heads": [0, 0, 2, -1], "flat": [0, 0, -1], "zero": 0, "one": 1, "axes": [1, 3], "second": [1]}
    arrays |= {name: np.array(value) for name, value in constants.items()} | {"never": np.float32(-1e9)}
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(arrays[name]), name) for name in arrays if name in used
    )
    _rename(model.graph)
    (file := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, file)
    if tokenizer:
        words().save(str(file.with_name("tokenizer.json")))
    return name


def _rename(graph):
    for value in (*graph.input, *graph.output):
        value.name = _NAMES.get(value.name, value.name)
    for node in graph.node:
        node.input[:], node.output[:] = (
            [_NAMES.get(each, each) for each in side] for side in (node.input, node.output)
        )
        for body in (each.g for each in node.attribute if each.HasField("g")):
            _rename(body)


def words():
    tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(VOCABULARY)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer


def ids(prompt):
    return [int(word[1:]) for word in prompt.split()]


def logits_by_numpy(tokens, arrays):
    """Of the token after these, in the forms that have positions."""
    x = arrays["embedding"][tokens] + arrays["places"][: len(tokens)]
    q, k, v = ((x @ arrays[f"w{each}"]).reshape(len(x), 2, -1) for each in "qkv")
    scores = np.einsum("hd,thd->ht", q[-1], k)
    shares = np.exp(scores - scores.max(1, keepdims=True))
    y = x[-1] + np.einsum("ht,thd->hd", shares / shares.sum(1, keepdims=True), v).ravel()
    return (y + np.tanh(y @ arrays["up"]) @ arrays["down"]) @ arrays["head"]


def greedy_by_numpy(prompt, count):
    tokens = ids(prompt)
    for _ in range(count):
        tokens.append(int(logits_by_numpy(tokens, weights()).argmax()))
    return tokens[-count:]


def made(result, variant):
    """The tokens, by prompt."""
    texts = result.tables["texts"]
    return [list(map(int, each.split())) for each in texts.loc[texts["variant"] == variant, "tokens"]]


def many_prompts(count):
    rng = np.random.default_rng(0)
    return [" ".join(f"w{n}" for n in rng.integers(VOCABULARY, size=4)) for _ in range(count)]


def configure(folder, **config):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "config.json").write_text(json.dumps({"model_type": "llama", **config}), "utf-8")
    return folder
