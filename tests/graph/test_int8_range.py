"""Whether weights may use all 8 bits."""

import numpy as np
import onnx
import onnxruntime as ort

from perflab.graph.quantizers.int8 import dynamic_ways, full_range_is_safe
from tests.support.models import weighted


def test_the_full_range_is_called_safe_only_where_it_does_not_saturate():
    source = weighted("m (float[8,256] x) => (float[8,256] y) { y = MatMul(x, w) }", w=np.ones((256, 256), "float32"))

    def is_right(full_range):
        ((_, model),) = dynamic_ways(onnx.load(source), (), full_range)
        (found,) = ort.InferenceSession(model.SerializeToString()).run(None, {"x": np.ones((8, 256), "float32")})
        return np.allclose(found, 256, rtol=0.02)

    assert is_right(False)
    assert is_right(True) == full_range_is_safe()
