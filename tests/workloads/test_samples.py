import itertools
import tracemalloc
from collections import UserDict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perflab import PerflabError
from perflab.core import limits, spool
from perflab.engines.protocol import InputSpec
from perflab.workloads.samples.fitting import FileFitter
from perflab.workloads.samples.sources import each_given, replayable

TOKENS = [InputSpec(name, "int64", ("batch", "length")) for name in ("input_ids", "attention_mask")]
FLOATS = [InputSpec("x", "float32", (None, 2))]
COLUMNS = [
    InputSpec("age_years_", "float32", (None, 1)),
    InputSpec("zip", "object", (None, 1)),
    InputSpec("rooms", "int64", (None,)),
]
CSV = "Rooms,label,Age (years),zip\n3,yes,41.5,00123\n4,no,,né\n"
ROWS = [
    {"age_years_": [[41.5]], "zip": [["00123"]], "rooms": [3]},
    {"age_years_": [[-1]], "zip": [["né"]], "rooms": [4]},
]


def read(given, specs):
    return FileFitter(specs).read(each_given(given, Path))


def listed(given, specs):
    samples = read(given, specs)
    for number, spec in itertools.product(range(len(samples)), specs):
        assert samples[number][spec.name].dtype.name == spec.dtype
    return [{name: np.where(v != v, -1, v).tolist() for name, v in samples[n].items()} for n in range(len(samples))]


def encoded(*ids):
    return UserDict(input_ids=list(ids), attention_mask=[1] * len(ids), token_type_ids=[0] * len(ids))


@pytest.mark.parametrize(
    "make",
    [
        lambda: [encoded(5), encoded(6, 7)],
        lambda: (each for each in [encoded(5), encoded(6, 7)]),
        lambda: UserDict(input_ids=[[5], [6, 7]], attention_mask=[[1], [1, 1]]),
        lambda: [(np.int32([ids]), np.ones((1, len(ids)), bool), np.array([0])) for ids in ([5], [6, 7])],
        lambda: [[{key: np.array([each]) for key, each in encoded(*ids).items()}, 0] for ids in ([5], [6, 7])],
    ],
)
def test_tokens_as_tokenizers_and_loaders_give_them(make):
    expected = [{"input_ids": [[5]], "attention_mask": [[1]]}, {"input_ids": [[6, 7]], "attention_mask": [[1, 1]]}]
    assert listed(make(), TOKENS) == expected


def test_what_was_changed_is_said_once():
    assert read([{"x": np.array([0.1, 2]), "label": 1}] * 3, FLOATS).notes == [
        "The model doesn't take 'label', so that was left out of the samples.",
        "The samples have no batch dimension, so each was made a batch of one.",
        "The input 'x' was converted from float64 to the model's float32.",
    ]


def test_files_arrays_and_a_buffer_that_is_filled_again():
    def refilled(buffer=np.zeros((1, 2), "f")):  # noqa: B008
        for number in (1, 2):
            buffer[...] = number
            yield buffer

    Path("real").mkdir()
    np.savez("real/a.npz", x=np.ones((1, 2)))
    Path("real/b.json").write_text("[[2, 2]]")
    Path("real/notes.txt").write_text("not a sample")
    expected = [{"x": [[1, 1]]}, {"x": [[2, 2]]}]
    for given in ("real", "real/*", ["real/a.npz", Path("real/b.json")], np.array([[1.0, 1], [2, 2]]), refilled()):
        assert listed(given, FLOATS) == expected
    assert read("real", FLOATS).title(1) == "samples[1] (b.json)"
    kept = replayable(refilled(), Path)
    assert listed(kept, FLOATS) == listed(kept, FLOATS) == expected


@pytest.mark.parametrize(
    "data",
    [
        CSV.encode(),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace(",", ";").replace(".", ",").encode(),
        CSV.replace(",", " , ").encode() + b"\n,,,\n",
        b',"Rooms",label,"Age (years)",zip\n0,3.0,yes,41.5,"00123"\n1,4,no,NaN,n\xc3\xa9',
    ],
)
def test_a_csv_file_as_people_save_it(data):
    Path("rows.csv").write_bytes(data)
    assert listed("rows.csv", COLUMNS) == ROWS


def test_a_frame_and_its_parquet_file():
    frame = pd.DataFrame({"zip": ["00123", "né"], "rooms": [3, 4], "Age (years)": [41.5, None]}, index=[7, 9])
    frame.to_parquet("rows.parquet")
    assert listed(frame, COLUMNS) == listed("rows.parquet", COLUMNS) == ROWS
    features = read(frame[["rooms", "Age (years)"]][:1], FLOATS)
    assert features[0]["x"].tolist() == [[3, 41.5]]
    assert "in their order" in features.notes[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CSV.replace("Rooms", "room"), "no column for the model's input 'rooms'. Did you mean 'room'"),
        (CSV.replace("41.5", "old"), r"'Age \(years\)' has something that is no number, in 1 of 2"),
        (CSV.replace("3,yes", "3.5,yes"), "'Rooms' has a number that int64 can't hold"),
        (CSV.replace("3,yes", ",yes"), "'Rooms' has no value"),
        (CSV.replace(",", ";").replace("41.5", "1,234"), "decimals or thousands"),
        (CSV.replace("label", "ZIP!").replace(",zip", ",Zip"), "both fit the input 'zip'"),
        (CSV.splitlines()[0], "There are no samples"),
        ("", "is empty"),
    ],
)
def test_a_table_that_does_not_fit(data, message):
    Path("rows.csv").write_text(data, "utf-8")
    with pytest.raises(PerflabError, match=message):
        read("rows.csv", COLUMNS)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([np.ones((1, 2)), np.ones((1, 3))], r"In samples\[1\]: The input 'x' must be \? x 2, not 1x3"),
        ([np.array([[1e39, 0.5]])], "would change 1 of its values"),
        ([np.array([[2.0**24 + 1, 3]])], "would change 1 of its values"),
        ([np.ones((1, 2), "u1")], "must be float32, not uint8"),
        ([{"y": np.ones((1, 2))}], "no input 'y'"),
        (["A sentence to encode."], "Pass what your tokenizer makes"),
        (pd.DataFrame(np.ones((2, 3))), "takes 2 features as one input"),
        ([], "There are no samples"),
        (7, "not int"),
        ("nowhere", "There is no .npz"),
        (map(int, ["x"]), "Reading the samples failed: ValueError"),
        (range(limits.SAMPLES.most + 1), "over the limit of 100,000 samples"),
    ],
)
def test_samples_that_are_refused(given, message):
    with pytest.raises(PerflabError, match=message):
        read(given, FLOATS)


def test_a_generator_without_an_end_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLES", limits.Limit("a command", 50, "samples", ""))
    with pytest.raises(PerflabError, match="over the limit of 50"):
        read(itertools.repeat(np.ones((1, 2), "f")), FLOATS)


def test_a_large_set_is_not_held_in_memory(monkeypatch):
    monkeypatch.setattr(spool, "_MOST_IN_MEMORY", 10**6)
    tracemalloc.start()
    try:
        samples = read((np.full((50_000, 2), number, "f") for number in range(100)), FLOATS)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < samples.size / 8
    assert samples[73]["x"][-1, -1] == 73


def test_any_stretch_of_the_order_has_every_size():
    samples = read([encoded(*range(1 + number)) for number in range(200)], TOKENS)
    assert sorted(samples.order) == list(range(200))
    for start in range(0, 180, 7):
        assert np.mean(samples.sizes[samples.order[start : start + 21]]) == pytest.approx(100, abs=10)
    assert ({0, 199} <= set(samples.few), samples.shown_shape("input_ids")) == (True, "1x1 to 1x200")
    assert samples.free_axes == {"input_ids": {1: "size_0"}, "attention_mask": {1: "size_0"}}
