import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import perflab
from perflab import PerflabError
from perflab.engines.protocol import Settings
from perflab.engines.registry import find_engine
from perflab.engines.server import WorkerServer
from perflab.workers.worker import Worker
from tests.support.models import saved

pytestmark = pytest.mark.frameworks


@pytest.fixture(scope="module")
def ir(transformer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ir")
    command = [sys.executable, "-m", "perflab", "convert", transformer, "--to", "openvino", "--output", "mon modèle"]
    assert "to openvino" in subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return folder / "mon modèle.xml"


@pytest.fixture(scope="module")
def worker():
    with Worker(300) as started:
        started.ask(WorkerServer.start, find_engine("openvino"))
        yield started


def test_it_races_onnxruntime_in_float32_with_static_shapes_and_our_passes(transformer):
    variants = {
        "ort": {},
        "dynamic": {"engine": "openvino", "threads": 1},
        "static": {"engine": "openvino", "options": {"static": True, "performance_hint": "LATENCY"}},
        "ours": {"engine": "openvino", "on": ["fold_shapes"]},
    }
    result = perflab.run(transformer, variants, off=["ReshapeFusion"], shapes={"input_ids": (1, 16)}, budget=0.05)
    assert (result.frame["max_error"] < 1e-4).all()
    assert result.frame["threads"][1] == 1
    changes = result.tables["changes"].set_index(["variant", "op"])
    assert changes.loc[("static", "ShapeOf"), "after"] == 0


def test_an_ir_model_lists_passes_that_have_no_switch(ir):
    result = perflab.passes(ir)
    assert (set(result.frame["owner"]), result.frame["switchable"].any()) == ({"openvino"}, False)
    assert result.frame.set_index("pass").loc["ConvertMatMulToFC", "fired"]
    assert "no switch for any" in result.findings[0]
    assert perflab.run(ir, budget=0.01).frame["max_error"][0] == 0


def test_its_telemetry_is_off(worker):
    assert worker.call(lambda: sys.modules["openvino_telemetry"].Telemetry.opted_out_by_env())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"off": ("ConstantFolding",)}, "no switch for 'ConstantFolding'"),
        ({"options": {"NUM_STREAM": 1}}, "Did you mean 'NUM_STREAMS'"),
        ({"options": {"PERFORMANCE_HINT": "QUICK"}}, "can't be 'QUICK'"),
        ({"options": {"inference_num_threads": 1}}, "--threads"),
        ({"options": {"device": "TPU"}}, "finds no device"),
    ],
)
def test_what_it_would_ignore_is_refused(worker, ir, settings, cause):
    with pytest.raises(PerflabError, match=cause):
        worker.ask(WorkerServer.check, Settings(**settings), ir)


def test_bad_files_and_impossible_wishes(worker, ir, tmp_path):
    model = tmp_path / shutil.copy(ir, tmp_path)
    with pytest.raises(PerflabError, match=r"\.bin', which is not beside it"):
        worker.ask(WorkerServer.inputs, model)
    model.write_text("<net")
    with pytest.raises(PerflabError, match="OpenVINO can't read"):
        worker.ask(WorkerServer.inputs, model)
    with pytest.raises(PerflabError, match="no optimisation levels"):
        perflab.run(ir, level="none")
    with pytest.raises(PerflabError, match="no conversion from openvino to onnx"):
        perflab.run(ir, engine="onnxruntime")
    with pytest.raises(PerflabError, match="can't rewrite this kind"):
        perflab.run(ir, on=["fuse_reshapes"])


def test_bfloat16_is_not_taken_for_float16():
    model = "g (float[2] x) => (bfloat16[2] y) { y = Cast <to = 16> (x) }"
    perflab.convert(saved(model), "openvino", output="out.xml", check=False)
    model = "g (bfloat16[2] x) => (float[2] y) { y = Cast <to = 1> (x) }"
    perflab.convert(saved(model), "openvino", output="in.xml", check=False)
    with Worker(300) as worker:
        worker.ask(WorkerServer.start, engine := find_engine("openvino"))
        assert worker.ask(WorkerServer.inputs, Path("in.xml").absolute())[0].dtype == "bfloat16"
        worker.ask(WorkerServer.load, Path("out.xml").absolute(), engine.unoptimised)
        assert worker.ask(WorkerServer.outputs, {"x": np.array([1.5, -300], "float32")})["y"].tolist() == [1.5, -300]
