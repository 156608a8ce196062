import itertools
import os
import sys
import tempfile

import pytest

import perflab
from perflab.commands.doctor import machine
from perflab.commands.doctor.examination import check_engines
from perflab.commands.doctor.machine import check_noise, check_threads
from perflab.core.machine import CpuReading
from perflab.engines.onnxruntime import OnnxRuntime
from perflab.engines.server import WorkerServer
from perflab.workers.worker import Worker
from tests.support.simulation import Clock


def ticking(*steps):
    return itertools.accumulate(itertools.cycle(steps)).__next__


@pytest.mark.system
def test_a_crowded_folder_on_the_path_is_named_and_a_clean_one_passes(tmp_path, monkeypatch):
    (crowded := tmp_path / "crowded é").mkdir()
    (clean := tmp_path / "clean").mkdir()
    for number in range(50_000):
        os.close(os.open(crowded / f"{number}.py", os.O_CREAT))
    assert [each.status for each in machine.check_search_path([str(clean), "missing", None], Clock())] == ["ok"]
    monkeypatch.setattr(sys, "path", [*sys.path, str(crowded), str(clean)])
    result = perflab.doctor()
    frame = result.frame
    assert list(frame.columns) == ["check", "status", "detail", "advice"]
    (row,) = frame[frame["detail"].str.contains("Crowded")].itertuples()
    assert row.status == "warn"
    assert "crowded é has 50,000 entries" in row.detail
    assert {"temporary folder", "threads", "machine noise", "native profiling"} <= set(frame["check"])
    assert result.meta["versions"]["onnxruntime"] in frame.set_index("check").loc["engine onnxruntime", "detail"]
    assert "checks are fine" in result._repr_html_()


def test_a_folder_that_is_slow_to_list(tmp_path):
    (check,) = machine.check_search_path([str(tmp_path)], ticking(0.1))
    assert (check.status, check.detail[:5]) == ("warn", "Slow:")


def test_writing_is_timed_against_a_clean_folder_and_leaves_nothing(tmp_path, monkeypatch):
    clock, make = Clock(), tempfile.mkstemp
    places = {name: tmp_path / name for name in ("quick", "slow", "full")}
    for place in places.values():
        place.mkdir()

    def slowed(suffix, prefix, folder):
        if folder.name == "full":
            raise OSError(28, "No space left on device")
        clock.now += 0.005 if folder.name == "slow" else 0.0002
        return make(suffix, prefix, folder)

    monkeypatch.setattr(tempfile, "mkstemp", slowed)
    checks = list(machine.check_writing(places | {"unmade": tmp_path / "quick" / "a" / "b"}, clock))
    assert [each.status for each in checks] == ["ok", "warn", "fail", "ok"]
    assert "5.0 ms, against 200 µs" in checks[1].detail
    assert sorted(tmp_path.rglob("*")) == sorted(places.values())


@pytest.mark.parametrize(
    ("environment", "usable", "visible", "advice"),
    [
        ({}, 4, 4, ""),
        ({"OMP_NUM_THREADS": "2"}, 2, 64, ""),
        ({}, 2.5, 64, "Set OMP_NUM_THREADS=2"),
        ({"MKL_NUM_THREADS": "8"}, 4, 4, "Set MKL_NUM_THREADS=4"),
        ({"OMP_NUM_THREADS": "many"}, 4, 4, "Set OMP_NUM_THREADS=4"),
        ({"OMP_NUM_THREADS": "1"}, 4, 4, "Importing Paddle"),
    ],
)
def test_threads(environment, usable, visible, advice):
    check = check_threads(environment, usable, visible)
    assert advice in check.advice
    assert check.status == ("warn" if advice else "ok")


@pytest.mark.parametrize(
    ("steps", "busy", "status"), [((0.01,), 0, "ok"), ((0.01, 0.02), 0, "warn"), ((0.01,), 9, "warn")]
)
def test_noise(steps, busy, status):
    readings = iter([CpuReading(0, 0, 0), CpuReading(1000, busy * 100, 0)])
    assert check_noise(2, ticking(*steps), readings.__next__).status == status


def test_an_engine_that_is_missing_or_broken():
    class Missing(OnnxRuntime):
        name, package, extra = "missing", "no_such_package", "paddle"

    class Broken(OnnxRuntime):
        def start(self):
            os.abort()

    missing, broken = check_engines([Missing(), Broken()], lambda: Worker(60), {})
    assert (missing.status, broken.status) == ("warn", "fail")
    assert 'pip install "perflab[paddle]"' in missing.advice
    with Worker(60) as worker, pytest.raises(perflab.PerflabError, match=r"\[paddle\]"):
        worker.ask(WorkerServer.start, Missing())
