"""The account of stages and the hooks that feed it, on a fake clock and a small framework of the test's own."""

import importlib
import sys
import threading

import pytest

from perflab.commands.convert.result import conversion_result
from perflab.conversion.stages import StageLog
from perflab.conversion.watching import watching
from tests.support.simulation import Clock

FRAMEWORK = """
import builtins
builtins.clock.now += 5
def parse():
    builtins.clock.now += 1
class Exporter:
    @classmethod
    def export(cls):
        builtins.clock.now += 2
        parse()
        return cls
"""


@pytest.fixture
def clock(tmp_path, monkeypatch):
    (tmp_path / "framework.py").write_text(FRAMEWORK)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("builtins.clock", made := Clock(), raising=False)
    monkeypatch.setattr("perflab.commands.convert.result._timed_before", set())
    yield made
    sys.modules.pop("framework", None)


def export(clock):
    with watching(clock=clock) as probe:
        probe.time_calls("framework:Exporter.export", "export")
        probe.time_calls("framework:parse", "parse")
        framework = importlib.import_module("framework")
        assert framework.Exporter.export() is framework.Exporter
        clock.now += 0.5
    return conversion_result(probe, "test")


def test_stages_are_self_times_that_add_up_to_the_wall_time(clock):
    result = export(clock)
    assert result.frame.set_index("stage")["seconds"].to_dict() == {"import": 5, "export": 2, "parse": 1, "other": 0.5}
    assert result.frame["share"].sum() == pytest.approx(1)
    assert (result.meta["wall_s"], result.meta["import_s"]) == (8.5, 5)
    events = result.tables["events"]
    assert list(events["start_s"] + events["duration_s"])[:-1] == list(events["start_s"])[1:]
    assert "'export' takes 57% of the time, imports apart" in result.findings[0]


def test_a_second_conversion_is_warm(clock):
    assert [export(clock).meta["start"] for _ in range(2)] == ["cold", "warm"]


def test_hooks_are_taken_out_again(clock):
    importer = importlib._bootstrap._find_and_load
    export(clock)
    assert importlib._bootstrap._find_and_load is importer
    assert not hasattr(sys.modules["framework"].parse, "__wrapped__")


def test_a_hook_that_a_version_lacks_is_reported(clock):
    with watching(clock=clock) as probe:
        probe.time_calls("framework:Importer.read", "read")
        importlib.import_module("framework")
    assert "no framework:Importer.read" in probe.findings[0]


def test_other_threads_and_later_calls_are_not_counted():
    log = StageLog(Clock())

    def work():
        with log.stage("elsewhere"):
            pass

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    log.close()
    work()
    assert [stretch.stage for stretch in log.stretches] == ["other"]


def test_a_failure_belongs_to_the_stage_where_it_arose_and_not_to_one_that_recovered():
    log = StageLog(Clock())

    def fail(stage):
        with log.stage(stage):
            raise ValueError(stage)

    def convert():
        with log.stage("outer"):
            with pytest.raises(ValueError, match="tried"):
                fail("tried")
            try:
                fail("inner")
            except ValueError as error:
                raise RuntimeError from error

    with pytest.raises(RuntimeError):
        convert()
    assert log.failed == "inner"
    with log.stage("again"):
        pass
    assert log.failed is None
