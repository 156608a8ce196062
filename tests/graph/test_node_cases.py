"""ONNX's own test cases: what onnxruntime gets right before the pipeline, it gets right after."""

import warnings

import numpy as np
import onnx
import pytest

from tests.support.errors import max_error
from tests.support.graphs import rewritten, session

pytestmark = pytest.mark.system


def is_right(model, case):
    try:
        loaded = session(model)
        for inputs, expected in case.data_sets:
            plain = [np.asarray(value) if isinstance(value, np.generic) else value for value in inputs]
            feed = dict(zip((value.name for value in case.model.graph.input), plain, strict=True))
            feed = {value.name: feed[value.name] for value in loaded.get_inputs()}
            if not max_error(list(expected), loaded.run(None, feed)) <= max(case.rtol, 1e-3):
                return False
    except Exception:
        return False
    return True


def with_constant_operands(case):
    """All inputs but the first become weights, which gives the passes something to work on."""
    (inputs, _), model = case.data_sets[0], onnx.ModelProto()
    model.CopyFrom(case.model)
    if (
        len(case.data_sets) > 1
        or len(inputs) < 2
        or not all(isinstance(each, np.ndarray | np.generic) for each in inputs)
    ):
        return None
    for value, array in list(zip(model.graph.input, inputs, strict=True))[1:]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
    del model.graph.input[1:]
    model.ir_version = max(4, model.ir_version)
    return model


@pytest.mark.soak
def test_no_case_is_broken():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    right, changed, broken = [0, 0], [0, 0], []
    for case in cases:
        for form, model in enumerate((case.model, with_constant_operands(case))):
            if model is not None and is_right(model, case):
                after, report = rewritten(model)
                right[form] += 1
                changed[form] += report.operators_before != report.operators_after
                if not is_right(after, case):
                    broken.append((case.name, form))
    print(f"{len(cases)} cases; right as given and with constant operands: {right}; changed: {changed}")
    assert broken == []
    assert right[0] > 1000
    assert min(changed) > 100
