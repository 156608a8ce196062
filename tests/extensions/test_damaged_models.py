"""Each framework's model files, damaged, in a worker. Any PerflabError will do, but the worker must answer."""

import contextlib
import zipfile
from pathlib import Path

import pytest
import torch

import perflab
from perflab import PerflabError
from perflab.engines.server import WorkerServer
from perflab.models.variants import variants_of
from perflab.runner.context import open_context
from perflab.workloads.inputs.feed import make_feed
from tests.support import paddle_models
from tests.support.damage import damaged
from tests.support.every_kind import SMALL
from tests.support.models import saved
from tests.support.soak import count
from tests.support.traps import Trap

pytestmark = pytest.mark.frameworks


def exported():
    torch.export.save(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)), "m.pt2")


def paddle():
    paddle_models.save(paddle_models.Cnn(), "m", [None, 3, 8, 8])


def openvino():
    perflab.convert(saved(SMALL), "openvino", output="m.xml", check=False)


MODELS = [(exported, "m.pt2", []), (paddle, "m.json", ["m.pdiparams"]), (openvino, "m.xml", ["m.bin"])]


@pytest.mark.parametrize(("make", "main", "others"), MODELS)
def test_each_gives_outputs_or_a_refusal(make, main, others):
    make()
    variant = variants_of(None, main)[0]

    def outcome():
        try:
            file = context.cache.source(variant)
            feed = make_feed(context.pool.started(variant.engine).ask(WorkerServer.inputs, file), None, None)
            context.pool.started(variant.engine).ask(WorkerServer.load, file, variant.settings)
            return context.pool.started(variant.engine).ask(WorkerServer.outputs, feed.values)
        except PerflabError as error:
            return str(error)

    with open_context("test", 120) as context:
        for path in map(Path, (main, *others)):
            assert isinstance(outcome(), dict)
            sound, refusals = path.read_bytes(), []
            for label, data in damaged(sound, count(2, 150), path.name, "json" if path.suffix == ".json" else None):
                path.write_bytes(data)
                refusals += [(label, found)] if isinstance(found := outcome(), str) else []
            path.write_bytes(sound)
            assert refusals
            assert [each for each in refusals if "no answer" in each[1]] == []


def test_a_pickle_inside_an_exported_program_is_not_run():
    exported()
    torch.save((Trap(),), "trap.pt")
    with zipfile.ZipFile("m.pt2") as old, zipfile.ZipFile("trap.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, Path("trap.pt").read_bytes() if "sample_inputs" in name else old.read(name))
    with pytest.raises(PerflabError, match="holds pickled objects"):
        perflab.run("trap.pt2")
    assert not Trap.sprung()
    with contextlib.suppress(Exception):
        torch.export.load("trap.pt2")
    assert Trap.sprung()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("make", "main"), [(paddle, "m.json"), (openvino, "m.xml")])
def test_a_model_as_windows_saves_it_is_not_damaged(make, main, encoding):
    make()
    Path(main).write_text(Path(main).read_text("utf-8"), encoding, newline="\r\n")
    assert perflab.ops(main, runs=1).frame["calls"].all()
