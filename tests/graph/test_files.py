import pickle
from pathlib import Path

import onnx
import pytest

from perflab import PerflabError
from perflab.graph.census import fingerprint
from perflab.graph.example import example_transformer
from perflab.graph.files import may_have_external_weights, read_model
from perflab.graph.transform import write_model
from tests.support.models import model


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (example_transformer().SerializeToString()[:5000], "cut short"),
        (b"<html>404</html>", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (pickle.dumps([1]), "pickle"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named_for_what_it_is(content, cause):
    Path("bad.onnx").write_bytes(content)
    with pytest.raises(PerflabError, match=f"'bad.onnx' .*{cause}"):
        read_model(Path("bad.onnx"))


@pytest.mark.parametrize(("location", "cause"), [("gone", "not beside it"), ("../weights", "outside its own folder")])
def test_external_weights_must_lie_beside_the_model(location, cause):
    proto = example_transformer()
    proto.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    proto.graph.initializer[0].external_data.add(key="location", value=location)
    Path("model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(PerflabError, match=cause):
        read_model(Path("model.onnx"))


def test_the_example_is_valid_and_always_the_same():
    onnx.checker.check_model(example_transformer(), full_check=True)
    assert example_transformer() == example_transformer()


def test_a_fingerprint_ignores_names_and_order_but_not_wiring():
    def of(body):
        return fingerprint(model(f"g (float[2] x) => (float[2] y) {{ {body} }}").graph)

    original = of("a = Relu(x) b = Elu(x) y = Sub(a, b)")
    assert of("q = Elu(x) p = Relu(x) y = Sub(p, q)") == original
    assert of("a = Relu(x) b = Elu(x) y = Sub(b, a)") != original
    assert of("a = Relu(x) b = Elu <alpha = 2.0> (x) y = Sub(a, b)") != original


@pytest.mark.parametrize("sizes", [(), range(110, 135), range(16_365, 16_390), (2**21,)], ids=range(4))
def test_a_model_written_a_weight_at_a_time_is_the_same_model(sizes):
    """The sizes lie around those at which a length takes another byte."""
    original = example_transformer()
    original.graph.ClearField("initializer")
    for size in sizes:
        original.graph.initializer.add(name="w", raw_data=b"\xff" * size)
    onnx.helper.set_model_props(original, {"after": "the graph"})
    whole = original.SerializeToString()
    write_model(original, Path("written.onnx"))
    assert onnx.load("written.onnx").SerializeToString() == whole
    assert Path("written.onnx").stat().st_size == len(whole)


@pytest.mark.parametrize("before", [0, 2**20 - 9, 2**20 - 8, 2**20 - 1, 2**20])
def test_the_key_of_external_weights_is_found_across_blocks(before):
    Path("with.onnx").write_bytes(bytes(before) + b"\x08location")
    Path("without.onnx").write_bytes(bytes(before) + b"\x08locatio")
    assert may_have_external_weights(Path("with.onnx"))
    assert not may_have_external_weights(Path("without.onnx"))
