import numpy as np
import pytest
import torch

import perflab
from perflab import PerflabError
from perflab.engines.example import Bound, example_of
from perflab.engines.protocol import Settings
from perflab.timing.turns import transfer_seconds
from perflab_torch.device import cuda_in_use
from perflab_torch.engine import Torch
from tests.support.simulation import Clock

pytestmark = pytest.mark.frameworks
X = np.ones((2, 8), "float32")


def small():
    return torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.GELU(), torch.nn.Linear(8, 2))


def test_a_module_from_a_cell_races_on_three_engines(kernel):
    kernel.run("""import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.drop = torch.nn.Linear(8, 4), torch.nn.Dropout()
    def forward(self, x, unused, double=False):
        return {"y": self.drop(self.linear(x)) * (2 if double else 1), "sum": x.sum(1)}
net, inputs = Net(), {"double": True, "unused": torch.zeros(1), "x": torch.randn(2, 8)}""")
    rivals = '--vs "--engine onnxruntime" --vs "--engine openvino --threads 1"'
    reply = kernel.run(f"r = %perflab run net --inputs inputs --level exported {rivals} --budget 0.05")
    assert reply.printed == ""
    assert kernel.value("[v['engine'] for v in r.meta['variants'].values()]") == ["torch", "onnxruntime", "openvino"]
    assert kernel.value("bool((r.frame['max_error'] < 1e-5).all() and r.frame['threads'].notna().all())")
    assert kernel.value("sum('converted to onnx' in each for each in r.findings)") == 1
    assert kernel.value("net.training")


def test_an_exported_program_with_a_dynamic_batch():
    shapes = ({0: torch.export.Dim("batch")},)
    torch.export.save(torch.export.export(small().eval(), (torch.ones(2, 8),), dynamic_shapes=shapes), "a model.pt2")
    result = perflab.run("a model.pt2", shapes={"input": (5, 8)}, threads=1, budget=0.01)
    assert (result.frame["max_error"][0], result.frame["threads"][0]) == (0, 1)
    assert list(result.tables["inputs"]["shape"]) == ["5x8"]


def test_an_inductor_switch_changes_the_kernels():
    result = perflab.passes(small(), inputs=X, level="compile", on=["freezing"])
    assert "changed the executed graph" in result.findings[0]
    assert result.frame.set_index("pass").loc["freezing", "enabled"]
    assert any(op.startswith("cpp_fused") for op in result.tables["operators"]["op"])
    assert "keep no count" in repr(result)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"on": ("freezing",)}, "Add --level compile"),
        ({"options": {"max_autotune": True}}, "Add --level compile"),
        ({"off": ("freezin",), "level": "compile"}, "Did you mean 'freezing'"),
        ({"options": {"max_autotun": True}, "level": "compile"}, "Did you mean 'max_autotune'"),
        ({"options": {"max_autotune": "yes"}, "level": "compile"}, "true or false"),
        ({"options": {"mode": "max-autotun"}, "level": "compile"}, "Did you mean 'max-autotune'"),
        ({"options": {"device": "cuda:99"}}, "finds no device"),
        ({"options": {"device": "gpu"}}, "cpu, cuda or"),
        ({"options": {"mode": "reduce-overhead"}, "level": "compile"}, "no effect on the CPU"),
        ({"level": "eager"}, "no eager form"),
    ],
)
def test_what_torch_would_ignore_is_refused(tmp_path, settings, cause):
    with pytest.raises(PerflabError, match=cause):
        Torch().check(Settings(**settings), tmp_path / "model.pt2")


def test_pickles_and_broken_programs_are_refused(tmp_path):
    torch.save(small(), "model.pt")
    with pytest.raises(PerflabError, match="opens no pickle"):
        perflab.run("model.pt", engine="torch")
    (tmp_path / "cut.pt2").write_bytes(b"PK\x03\x04")
    with pytest.raises(PerflabError, match="cut short"):
        Torch().inputs(tmp_path / "cut.pt2")


def test_transfers_are_timed_apart_and_wait_for_the_device(tmp_path):
    clock, pending = Clock(), []

    def wait():
        clock.now += sum(pending)
        pending.clear()

    assert transfer_seconds(lambda: pending.append(3), wait, clock) == 3
    module = small()
    session = Torch().load(Torch().stage(Bound(module, example_of(module, X)), tmp_path), Settings())
    session.bind({"input": X})
    assert list(session.transfers(wait)) == ["to_device_s", "from_device_s"]
    assert session.figures() == {}
    assert (cuda_in_use() is not None) == torch.cuda.is_initialized()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu():
    row = perflab.run(small(), inputs=X, options={"device": "cuda"}, budget=0.1).frame.iloc[0]
    assert row["max_error"] < 1e-4
    assert min(row["to_device_s"], row["from_device_s"], row["device_peak_bytes"]) > 0
