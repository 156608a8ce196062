"""A model of over 2 GB goes through the passes without its weights being loaded."""

import numpy as np
import onnx
import pytest

import perflab
from perflab.engines.registry import find_engine
from perflab.engines.server import WorkerServer
from perflab.graph.passes.catalogue import catalogue
from perflab.models.rewriting import Rewriter
from perflab.workers.worker import Worker
from tests.support.graphs import ops
from tests.support.models import model

pytestmark = pytest.mark.system
ROWS, WIDTH = 280_000, 1024
BYTES = ROWS * WIDTH * 4


@pytest.mark.soak
def test_a_model_of_over_two_gigabytes(tmp_path):
    big = model(
        "g (int64[N] i) => (float[N,1024] y) { p = Gather(a, i) q = Gather(b, i) s = Sub(p, q) y = Identity(s) }"
    )
    with open("weights", "wb") as weights:
        weights.truncate(2 * BYTES)
        for index, name in enumerate("ab"):
            weights.seek(index * BYTES)
            weights.write(np.random.default_rng(index).random((1000, WIDTH), np.float32).tobytes())
            tensor = big.graph.initializer.add(name=name, data_type=1, dims=[ROWS, WIDTH], data_location=1)
            for key, value in {"location": "weights", "offset": index * BYTES, "length": BYTES}.items():
                tensor.external_data.add(key=key, value=str(value))
    (tmp_path / "big.onnx").write_bytes(big.SerializeToString())
    try:
        with Worker(600) as worker:
            specs = [spec for spec in catalogue().values() if spec.standard]
            rewriter = Rewriter(worker, find_engine(), tmp_path / "big.onnx", tmp_path)
            rewriter.rewrite(specs, tmp_path / "out.onnx", {})
            assert worker.ask(WorkerServer.peak_memory) < BYTES / 3
        result = perflab.optimize("big.onnx", output="out.onnx", inputs={"i": [1, 999]})
        assert result.meta["max_error"] == 0
        assert (tmp_path / "out.onnx.data").stat().st_size >= 2 * BYTES > 2**31
        assert ops(onnx.load("out.onnx", load_external_data=False)) == ["Gather", "Gather", "Sub"]
    finally:
        (tmp_path / "out.onnx.data").unlink(missing_ok=True)
