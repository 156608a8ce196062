"""Generated inputs whose sizes and values depend on each other."""

import pytest

from perflab import PerflabError
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.feed import make_feed
from perflab.workloads.inputs.formulas import read_formula
from perflab.workloads.inputs.shapes import cached_step_shapes, other_shapes, shapes_of


def decoder(total="total_sequence_length"):
    return [
        InputSpec("input_ids", "int64", ("batch_size", "sequence_length")),
        InputSpec("attention_mask", "int64", ("batch_size", total)),
        InputSpec("position_ids", "int64", ("batch_size", "sequence_length")),
        InputSpec("past_key_values.0.key", "float32", ("batch_size", 2, "past_sequence_length", 8)),
    ]


def lengths(shapes):
    return shapes["input_ids"][1], shapes["past_key_values.0.key"][2], shapes["attention_mask"][1]


@pytest.mark.parametrize(
    ("dims", "shape", "time"),
    [
        (("batch", "time", 80), (2, 50, 80), 50),
        (("batch", 80, "time"), (2, 80, 50), 50),
        (("time", "batch", 16), (50, 2, 16), 50),
        (("batch", "frames", "features"), (2, 50, 120), 50),
        (("batch", None), (2, 50), 50),
    ],
)
def test_a_lengths_input_follows_the_time_axis(dims, shape, time):
    specs = [InputSpec("x", "float32", dims), InputSpec("x_lens", "int64", ("batch",))]
    assert make_feed(specs, None, {"x": shape}).values["x_lens"].tolist() == [time, time]


def test_each_lengths_input_follows_its_own_sequence():
    specs = [InputSpec(name, "int64", (1, f"{name}_size")) for name in ("source", "target")]
    specs += [InputSpec(f"{name}_length", "int64", (1,)) for name in ("target", "source")]
    values = make_feed(specs, None, {"source": (1, 9), "target": (1, 4)}).values
    assert (values["source_length"][0], values["target_length"][0]) == (9, 4)


@pytest.mark.parametrize(
    "total", ["total_sequence_length", "past_sequence_length + 1", "past_sequence_length + sequence_length", None]
)
def test_a_mask_covers_the_past_and_the_new_tokens_at_every_size(total):
    specs = decoder(total)
    values = make_feed(specs, None, {"sequence_length": 3, "past_sequence_length": 5}).values
    assert lengths(shapes_of(values)) == (3, 5, 8)
    assert values["position_ids"].tolist() == [[5, 6, 7]]
    first = shapes_of(make_feed(specs, None, None).values)
    assert lengths(first) == (128, 0, 128)
    assert lengths(cached_step_shapes(specs, first)) == (1, 7, 8)
    new, past, whole = lengths(other_shapes(specs, first))
    assert new + past == whole != 128


def test_a_dimension_that_is_arithmetic_is_worked_out_in_either_direction():
    specs = [InputSpec("a", "float32", ("n",)), InputSpec("b", "float32", ("2*n + 1",))]
    assert shapes_of(make_feed(specs, None, {"n": 4}).values)["b"] == (9,)
    assert shapes_of(make_feed(specs, None, {"b": (7,)}).values)["a"] == (3,)
    with pytest.raises(PerflabError, match="No size fits '2\\*n \\+ 1'"):
        make_feed(specs, None, {"b": (8,)})


@pytest.mark.parametrize("name", ["open('x')", "a.b", "a[0]", "(", "lambda: 1"])
def test_a_name_that_is_no_arithmetic_stays_a_name(name):
    assert read_formula(name) is None
