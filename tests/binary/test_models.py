from pathlib import Path

import numpy as np
import onnx
import pytest

import perflab
from tests.support.native import check_whole, paddle_files, rows, weighted_model


@pytest.mark.parametrize("external", [False, True])
def test_onnx_by_weight_dtype_and_module(external):
    onnx.save(weighted_model(), "m.onnx", save_as_external_data=external, location="m.data", size_threshold=100)
    result = perflab.size("m.onnx", by="module,dtype,weight")
    check_whole(result, sum(path.stat().st_size for path in Path().glob("m.*")))
    weights = result.frame[result.frame["symbols"] > 0]
    assert set(weights[["module", "dtype", "weight", "file_bytes"]].itertuples(False, None)) == {
        ("encoder/layer.0", "float32", "onnx::MatMul_1", 2400),
        ("encoder/layer.0", "float16", "encoder.layer.0.bias", 60),
        ("head", "float32", "head.weight", 2400),
        ("[top level]", "float32", "other", 2400),
        ("[top level]", "int8", "inner", 50),
        ("[top level]", "int64", "c", 32),
    }
    assert result.tables["weights"].dropna()[["weight", "same_as"]].to_numpy().tolist() == [
        ["head.weight", "onnx::MatMul_1"]
    ]
    assert result.findings[0].startswith("Duplicate weights take 2.40 kB")


def test_weights_that_share_their_bytes_count_once():
    onnx.save(weighted_model(), "m.onnx", save_as_external_data=True, location="m.data", size_threshold=100)
    tied = onnx.load("m.onnx", load_external_data=False)
    first, second = tied.graph.initializer[:2]
    del second.external_data[:]
    second.external_data.extend(first.external_data)
    Path("m.onnx").write_bytes(tied.SerializeToString())
    result = perflab.size("m.onnx", by="dtype")
    check_whole(result, Path("m.onnx").stat().st_size + 7200)
    assert rows(result)["float32"] == 4800
    assert result.tables["savings"].empty

    Path("m.data").write_bytes(bytes(3000))
    with pytest.raises(perflab.PerflabError, match=r"the weight 'other' in 'm\.data' would end at byte 7,200 of 3,000"):
        perflab.size("m.onnx")


def test_a_model_in_memory_and_groups_of_weights():
    result = perflab.size(weighted_model(), groups={"biases": r"\.bias$"})
    check_whole(result, weighted_model().ByteSize())
    assert rows(result)["biases"] == 60


def test_a_cut_model_is_refused():
    Path("m.onnx").write_bytes(weighted_model().SerializeToString()[:3000])
    with pytest.raises(perflab.PerflabError, match="cut short"):
        perflab.size("m.onnx")


@pytest.mark.parametrize("name", ["net/m", "net/m.json", "net/m.pdiparams", "net"])
def test_a_paddle_model_by_any_of_its_names(name):
    Path("net").mkdir()
    paddle_files("net/m", {"linear_1.w_0": np.ones((8, 9)), "linear_0.w_0": np.ones((8, 9)), "conv.b": np.ones(3)})
    result = perflab.size(name, by="module")
    check_whole(result, sum(path.stat().st_size for path in Path("net").iterdir()))
    assert rows(result).items() >= {"Net/Head": 288, "linear_0": 288, "conv": 12}.items()
    assert result.tables["savings"].iloc[0].tolist() == ["duplicate weights", 288, 1, False]


def test_paddle_weights_that_do_not_match_their_program_get_no_names():
    paddle_files("m", {"a": np.ones(3)})
    paddle_files("other", {"a": np.ones(4)})
    Path("other.pdiparams").replace("m.pdiparams")
    result = perflab.size("m.json", by="weight")
    assert rows(result)["weight 0"] == 16
    assert "don't match" in result.findings[0]
    assert "no .pdiparams file beside it" in perflab.size("other.json").findings[0]
