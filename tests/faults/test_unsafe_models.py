"""Models that would have perflab read another file, or run code."""

import os
import pickle
from pathlib import Path

import onnx
import pytest

import perflab
from perflab import PerflabError
from perflab.graph.files import read_model
from tests.support.models import RELU, model
from tests.support.traps import Trap


def hidden(place, location):
    proto, tensor = model(RELU), onnx.TensorProto(name="w", dims=[1], data_type=1, data_location=1)
    tensor.external_data.add(key="location", value=location)
    holders = {
        "weight": lambda: proto.graph.initializer.add(),
        "sparse": lambda: proto.graph.sparse_initializer.add().values,
        "list": lambda: proto.graph.node[0].attribute.add().tensors.add(),
        "body": lambda: proto.graph.node[0].attribute.add().g.node.add().attribute.add().sparse_tensor.indices,
        "function": lambda: proto.functions.add().node.add().attribute.add().t,
        "default": lambda: proto.functions.add().attribute_proto.add().t,
    }
    holders[place]().CopyFrom(tensor)
    Path("folder").mkdir()
    Path("secret").write_bytes(b"1234")
    Path("folder/link").symlink_to("../secret")
    Path("folder/up").symlink_to("..")
    (path := Path("folder/model.onnx")).write_bytes(proto.SerializeToString())
    return path


@pytest.mark.parametrize("place", ["weight", "sparse", "list", "body", "function", "default"])
@pytest.mark.parametrize("location", ["../secret", "..\\secret", "{here}/secret", "C:secret", "link", "up/secret"])
def test_weights_outside_the_folder_are_refused_wherever_they_hide(place, location, tmp_path):
    with pytest.raises(PerflabError, match="outside its own folder"):
        read_model(hidden(place, location.format(here=tmp_path)))


@pytest.mark.system
@pytest.mark.parametrize("command", ["run", "ops", "passes", "optimize", "ablate", "bisect", "tune", "sweep", "size"])
def test_every_command_refuses_them_and_a_pickle(command):
    with pytest.raises(PerflabError, match="outside its own folder"):
        getattr(perflab, command)(hidden("weight", "link"))
    Path("pickled.onnx").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(PerflabError, match="pickle"):
        getattr(perflab, command)("pickled.onnx")
    assert not Trap.sprung()


@pytest.mark.system
@pytest.mark.parametrize("name", ["m.pkl", "m.pt", "m.pt2", "m.pdmodel", "m.json", "m.xml"])
def test_a_pickle_is_refused_under_any_name(name):
    Path(name).write_bytes(pickle.dumps(Trap()))
    with pytest.raises(PerflabError, match=name):
        perflab.run(name)
    assert not Trap.sprung()


@pytest.mark.system
def test_the_hubs_shared_blobs_work_and_stay_as_they_are(transformer):
    onnx.save(onnx.load(transformer), "model.onnx", save_as_external_data=True, location="weights")
    Path("hub/snapshot").mkdir(parents=True)
    for name, blob in (("model.onnx", "ab"), ("weights", "cd")):
        os.renames(name, f"hub/blobs/{blob}/0")
        Path("hub/snapshot", name).symlink_to(f"../blobs/{blob}/0")
    path = "hub/snapshot/model.onnx"
    assert perflab.optimize(path, only=["fuse_reshapes"]).meta["max_error"] == 0
    with pytest.raises(PerflabError, match="is the model itself"):
        perflab.optimize(path, output=path)


def test_a_model_as_text_is_not_written_over():
    Path("m.onnxtxt").write_text(onnx.printer.to_text(model(RELU)))
    with pytest.raises(PerflabError, match="is the model itself"):
        perflab.optimize("m.onnxtxt", output="m.onnxtxt")
