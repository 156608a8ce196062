"""Whatever `size` is given, it refuses or gives an answer that adds up."""

import functools
import zipfile
from pathlib import Path

import numpy as np
import pytest

from perflab.binary.isolation import IsolatedProcess
from perflab.binary.levels import Inventory
from perflab.binary.reading import Reading
from perflab.binary.subject import read_subject
from perflab.commands.size.models import find_model
from perflab.core.progress import Progress
from tests.support.damage import Cage, damaged
from tests.support.native import cmake_graph, paddle_files, unpacked, weighted_model
from tests.support.soak import count

pytestmark = pytest.mark.system
shared_process = functools.cache(IsolatedProcess)


@pytest.fixture(scope="module")
def cage():
    with Cage() as started:
        yield started


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("native"))


def add_up(path, others):
    """`others` are the bytes of the files that count with it."""
    isolated = shared_process()
    subject = read_subject(path, Reading(isolated, "dwarf" in path.name), Progress(""), None, find_model)
    inventory = Inventory(subject.pieces, isolated)
    assert min(inventory.file_bytes.min(initial=0), inventory.vm_bytes.min(initial=0)) >= 0
    assert others is None or zipfile.is_zipfile(path) or inventory.file_bytes.sum() == path.stat().st_size + others
    for level in ("namespace", "template"):
        inventory.labels(level)


def fuzz(cage, path, rounds, others=0):
    cases = damaged(path.read_bytes(), count(rounds, 10 * rounds), path.name)
    outcomes = cage.feed(functools.partial(add_up, others=others), path, cases)
    assert {each.refusal is None for each in outcomes} == {True, False}


ROUNDS = {"app/bin/rpath.so": 120, "mips.so": 100, "objects/common.o": 100, "gnu.a": 60, "bsd.a": 60, "fat.a": 12}
ROUNDS |= {"arm64.dylib": 50, "program.exe": 50, "dwarf5.so": 25}


@pytest.mark.parametrize(("name", "rounds"), ROUNDS.items())
def test_native_files(cage, native, name, rounds):
    path = Path(Path(name).name)
    path.write_bytes((native / name).read_bytes())
    fuzz(cage, path, rounds)


def test_wheels_graphs_and_models(cage):
    Path("m.onnx").write_bytes(weighted_model(rows=1).SerializeToString())
    fuzz(cage, Path("m.onnx"), 60)
    with zipfile.ZipFile("a.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("a/b.py"), "x = 1\n" * 9)
    fuzz(cage, Path("a.whl"), 60, None)
    fuzz(cage, cmake_graph("a.dot", {"a": "egg", "b": "octagon"}, [("a", "b")]), 60, None)
    for changed, other in (("m.pdiparams", "m.json"), ("m.json", "m.pdiparams")):
        paddle_files("m", {"w": np.zeros((2, 3)), "b": np.ones(3)})
        fuzz(cage, Path(changed), 80, Path(other).stat().st_size)
