"""What CUDA's provider goes through. All but the last test run it on the CPU.

For that one, set PERFLAB_CUDA_PYTHON to an environment that has onnxruntime-gpu and a GPU.
"""

import os

import numpy as np
import onnxruntime as ort
import pytest

import perflab
from perflab.engines.onnxruntime import providers
from perflab.engines.onnxruntime.session import OrtSession
from perflab.engines.protocol import Settings
from tests.support.models import RELU, normal, saved, weighted

CUDA = "CUDAExecutionProvider"


def on_device(text):
    session = OrtSession(saved(text), Settings())
    assert (session.device, session.figures()) == (None, {})
    session.device = "cpu", 0
    return session


def test_tf32_is_off_unless_asked():
    assert providers.provider_options(CUDA, Settings()) == {"use_tf32": "0"}
    assert providers.provider_options("cuda", Settings(options={"provider.use_tf32": 1})) == {"use_tf32": "1"}
    assert providers.provider_options(providers.CPU, Settings()) == {}


def test_the_device_follows_the_provider():
    assert providers.device_of(Settings(options={"provider": CUDA, "provider.device_id": 1})) == ("cuda", 1)
    assert providers.device_of(Settings(options={"provider": "tensorrt"})) == ("cuda", 0)
    assert providers.device_of(Settings(options={"provider": "openvino"})) is None


def test_pips_libraries_are_loaded_for_cuda_alone(monkeypatch):
    calls = []
    monkeypatch.setattr(ort, "preload_dlls", lambda: calls.append("loaded"))
    providers.prepare_provider.__wrapped__("OpenVINOExecutionProvider")
    assert not calls
    providers.prepare_provider.__wrapped__(CUDA)
    assert calls == ["loaded"]


def test_a_bound_call_computes_and_its_copies_are_timed_apart():
    session, x = on_device(RELU), normal(3, 4)
    call = session.bind({"x": x})
    call()
    call()
    np.testing.assert_array_equal(session._bound.binding.copy_outputs_to_cpu()[0], np.maximum(x, 0))
    assert session.figures().keys() == {"to_device_s", "from_device_s"}


def test_outputs_may_change_size_from_call_to_call():
    text = "g (float[4000] x) => (int64[1,M] y) { r = RandomUniformLike(x) up = Greater(r, x) y = NonZero(up) }"
    session, sizes = on_device(text), set()
    call = session.bind({"x": np.full(4000, 0.5, "float32")})
    for _ in range(8):
        call()
        sizes.add(session._bound.binding.copy_outputs_to_cpu()[0].size)
    assert len(sizes) > 1


def test_bfloat16_is_bound_too():
    session = on_device("g (bfloat16[2] x) => (bfloat16[2] y) { y = Identity(x) }")
    session.bind({"x": np.ones(2, "float32")})()
    assert session.figures().keys() == {"to_device_s"}


def test_a_bound_call_that_fails_says_why():
    with pytest.raises(perflab.PerflabError, match="can't run the model"):
        on_device(RELU).bind({"x": normal(3, 5)})()


@pytest.mark.system
@pytest.mark.skipif(not os.environ.get("PERFLAB_CUDA_PYTHON"), reason="needs a GPU")
def test_on_a_gpu():
    model = weighted("g (float[256,1024] x) => (float[256,1024] y) { y = MatMul(x, w) }", w=normal(1024, 1024))
    variants = {"cuda": {}, "tf32": {"options": {"provider": "cuda", "provider.use_tf32": 1}}}
    python = os.environ["PERFLAB_CUDA_PYTHON"]
    frame = perflab.run(model, variants, python=python, options={"provider": "cuda"}, budget=0.1).frame
    assert frame["outputs"][0] == "match"
    assert frame["max_error"][0] <= frame["max_error"][1]
    assert (frame[["to_device_s", "from_device_s"]] > 0).all(axis=None)
