import json
from pathlib import Path

import numpy as np
import pytest

from perflab import PerflabError
from perflab.engines.onnx.inputs import read_inputs
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.feed import make_feed

BERT = [
    InputSpec("input_ids", "int64", ("batch", "sequence"), limit=7),
    InputSpec("attention_mask", "int32", ("batch", "sequence")),
    InputSpec("token_type_ids", "int64", (None, None)),
]
PAIR = [InputSpec("x", "float32", ("n", 2)), InputSpec("k", "int64", ())]
X, K = np.array([[1, 2.5]], np.float32), np.array(3)


def shapes_of(feed):
    return [value.shape for value in feed.values.values()]


def test_generated_inputs_suit_a_bert_model_and_are_seeded():
    ids, mask, types = make_feed(BERT, None, None).values.values()
    assert (ids.dtype, mask.dtype, ids.shape) == (np.int64, np.int32, (1, 128))
    assert (set(ids.flat), set(mask.flat), set(types.flat)) == (set(range(7)), {1}, {0})
    assert np.array_equal(make_feed(BERT, None, None).values["input_ids"], ids)


def test_the_vocabulary_is_read_from_the_graph(transformer):
    assert [spec.limit for spec in read_inputs(transformer)] == [1000, None]


@pytest.mark.parametrize("shape", [(2, 16), [2, 16], "2x16", "2X16", "(2, 16)"])
def test_one_shape_settles_the_inputs_that_go_with_it(shape):
    feed = make_feed(BERT, None, {"input_ids": shape})
    assert (shapes_of(feed), feed.assumed) == ([(2, 16)] * 3, {})


def test_a_dimension_can_be_set_by_name_and_the_rest_is_assumed():
    image = [InputSpec("pixels", "float16", ("batch", "channels", "height", None))]
    feed = make_feed(image, None, {"batch": 4})
    assert (shapes_of(feed), feed.values["pixels"].dtype) == ([(4, 3, 224, 224)], np.float16)
    assert feed.assumed == {"channels": 3, "height": 224, "pixels[3]": 224}


def test_an_input_with_a_default_keeps_it():
    assert list(make_feed([*PAIR, InputSpec("w", "float32", (3,), optional=True)], None, None).values) == ["x", "k"]


def saved_json(encoding, content=None):
    text = json.dumps(content or {"x": [[1, 2.5]], "k": 3}, indent=1)
    Path("données.JSON").write_text(text, encoding, newline="\r\n")
    return Path("données.JSON")


@pytest.mark.parametrize(
    "given",
    [
        lambda: {"k": K, "x": X},
        lambda: (X, K),
        lambda: [X, 3],
        lambda: {"x": np.asfortranarray(X.astype(">f4")), "k": np.int64(3)},
        lambda: np.savez("in.npz", x=X, k=K) or Path("in.npz"),
        lambda: np.savez_compressed("in.npz", X, K) or Path("in.npz"),
        lambda: saved_json("utf-8"),
        lambda: saved_json("utf-8-sig"),
        lambda: saved_json("utf-16"),
        lambda: saved_json("utf-8", {"x": [["1", "2.5"]], "k": "3"}),
    ],
)
def test_inputs_in_any_form_come_out_alike(given):
    feed = make_feed(PAIR, given(), None)
    assert (feed.values["x"].tolist(), feed.values["k"].tolist(), feed.generated) == ([[1, 2.5]], 3, ())
    assert (feed.values["x"].dtype, feed.values["k"].dtype) == (np.float32, np.int64)


def test_a_single_input_needs_no_name():
    np.save("x.npy", X)
    for given in (Path("x.npy"), X, [[1, 2.5]]):
        assert make_feed(PAIR[:1], given, None).values["x"].tolist() == [[1, 2.5]]


def test_an_input_named_in_shapes_is_generated_beside_the_given_ones():
    feed = make_feed(PAIR, {"k": K}, {"x": "5x2"})
    assert (feed.generated, feed.values["x"].shape) == (("x",), (5, 2))


@pytest.mark.parametrize(
    ("inputs", "shapes", "message"),
    [
        ({"xx": X, "k": K}, None, "no input 'xx'. Did you mean 'x'"),
        ({"x": X}, None, "also needs 'k'"),
        ({"x": X.T, "k": K}, None, "must be n x 2, not 2x1"),
        ({"x": X, "k": 1.5}, None, "can't hold 1.5"),
        ({"x": [[1], [1, 2]], "k": 1}, None, "not an array of float32"),
        ({"x": [[1, None]], "k": 1}, None, "other than numbers"),
        (X, None, "2 in all, but 1 came"),
        ((X, K), {"x": "3x2"}, "in --inputs it is 1x2"),
        (None, {"y": "1x2"}, "no input or dimension 'y'"),
        (None, {"x": "1x3"}, "must be n x 2, not 1x3"),
        (None, {"x": "-1x2"}, "Can't read the shape"),
        (None, {"x": (-1, 2)}, "whole number"),
        (None, {"n": "1x2"}, "one size"),
        (None, {"n": 10**13}, "too much to generate"),
    ],
)
def test_a_wrong_input_is_named(inputs, shapes, message):
    with pytest.raises(PerflabError, match=message):
        make_feed(PAIR, inputs, shapes)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.npz", b"", "is empty"),
        ("in.npz", b"PK\x03\x04cut", "Can't read 'in.npz'"),
        ("in.npy", b"\x80\x04K\x01.", "pickled"),
        ("in.json", b'{"x":\n [1,', "line 2"),
        ("in.csv", b"1,2", ".npz, .npy or .json"),
    ],
)
def test_a_bad_input_file_is_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(PerflabError, match=message):
        make_feed(PAIR, Path(name), None)


@pytest.mark.parametrize("spec", [InputSpec("text", "object", (1,)), InputSpec("x", "float32", None)])
def test_what_cannot_be_generated_asks_for_inputs(spec):
    with pytest.raises(PerflabError, match="--inputs"):
        make_feed([spec], None, None)


def test_an_image_may_have_its_channels_last():
    assert shapes_of(make_feed([InputSpec("x", "uint8", ("a", "b", "c", 3))], None, None)) == [(1, 224, 224, 3)]
