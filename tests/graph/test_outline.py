"""Reading a model without its large weights."""

import numpy as np
import onnx
import pytest

import perflab
from perflab.graph.files import read_outline
from tests.support.models import normal, weighted

TEXT = "g (float[N,200] x) => (float[N,200] y) { a = MatMul(x, u) b = Add(a, s) c = MatMul(b, v) y = MatMul(c, w) }"


def test_the_outline_and_the_places_make_up_the_model():
    path = weighted(TEXT, u=normal(200, 200), s=normal(200), v=normal(200, 200, seed=1), w=normal(200, 200))
    outline, places = read_outline(path)
    assert (list(places), outline.ByteSize() < 2000) == ([0, 2, 3], True)
    for number, (offset, size) in places.items():
        outline.graph.initializer[number].raw_data = path.read_bytes()[offset : offset + size]
    assert outline == onnx.load(path)


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_cut_file_is_named(share):
    path = weighted(TEXT, u=normal(200, 200))
    path.write_bytes((data := path.read_bytes())[: int(len(data) * share)])
    with pytest.raises(perflab.PerflabError, match="cut short"):
        read_outline(path)


@pytest.mark.parametrize("apart", [False, True])
def test_size_tells_a_copy_from_a_weight_that_differs_only_at_its_end(apart):
    same = normal(200, 200)
    late = np.concatenate([same[:-1], -same[-1:]])
    path = weighted(TEXT, u=same, s=normal(200), v=late, w=same)
    onnx.save(onnx.load(path), path, save_as_external_data=apart)
    weights = perflab.size(path).tables["weights"].set_index("weight")
    assert weights["same_as"].dropna().to_dict() == {"w": "u"}
