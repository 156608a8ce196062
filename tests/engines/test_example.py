import numpy as np
import pytest

from perflab import PerflabError
from perflab.engines.example import example_of
from perflab.workloads.inputs.feed import take_example

X = np.zeros((1, 2), np.float32)


def model(x, past=None, flag=False, input_ids=None):
    pass


def test_tensors_are_named_in_the_models_order_and_constants_stay():
    example = example_of(model, {"flag": True, "past": [X, X], "x": X})
    assert list(example.arrays) == ["x", "past_0", "past_1"]
    filled = example.renamed(["a", "b", "c"]).fill({"a": 1, "b": 2, "c": 3})
    assert filled == ((), {"x": 1, "past": [2, 3], "flag": True})


def test_shapes_alone_give_floats_or_ids():
    arrays = take_example(model, None, {"": "1x3", "input_ids": (1, 5)}).arrays
    assert [(name, each.dtype.name, each.shape) for name, each in arrays.items()] == [
        ("x", "float32", (1, 3)),
        ("input_ids", "int64", (1, 5)),
    ]


def test_a_json_file_with_a_bom(tmp_path):
    (tmp_path / "in.json").write_text('{"x": [[0.5]],\r\n "input_ids": [[1]]}', "utf-8-sig")
    arrays = take_example(model, tmp_path / "in.json", None).arrays
    assert [each.dtype.name for each in arrays.values()] == ["float32", "int64"]


@pytest.mark.parametrize(
    ("inputs", "cause"), [({"y": X}, "takes x, past"), ((1,), "no tensor"), (None, "Pass --inputs, or each")]
)
def test_faults(inputs, cause):
    with pytest.raises(PerflabError, match=cause):
        take_example(model, inputs, None)
