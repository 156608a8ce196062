"""The sampler's arithmetic, with a fake clock and samples taken by hand."""

import threading

import pytest

from perflab.profiling.launch import launch
from perflab.profiling.sampler import Sampler, pause_after
from perflab.profiling.summary import summarise
from tests.support.simulation import Clock


class ByHand(Sampler):
    def __init__(self):
        self.clock = Clock()
        super().__init__(self.clock)

    def _watch(self):
        pass

    def spend(self, seconds, late=0.0):
        """Take one sample of the caller, which is held in a C call meanwhile."""
        self.clock.now += seconds
        self._due = self.clock.now - late
        done = threading.Lock()
        done.acquire()
        go = threading.Event()
        threading.Thread(target=lambda: (go.wait(), self._sample(), done.release())).start()
        go.set()
        done.acquire()


def profile(work):
    sampler = ByHand()
    sampler.start()
    launch(work, sampler)
    return summarise(sampler.stop(), "test", "sample")


def long_once(sampler):
    sampler.spend(0.75)


def short_often(sampler):
    for _ in range(25):
        sampler.spend(0.01)


def recursive(sampler, depth=3):
    return recursive(sampler, depth - 1) if depth else sampler.spend(1.0)


def test_samples_are_weighted_by_time_not_counted():
    result = profile(lambda sampler: (long_once(sampler), short_often(sampler)))
    totals = result.frame.set_index("function")["total_s"]
    assert totals[["long_once", "short_often", "<lambda>"]].tolist() == pytest.approx([0.75, 0.25, 1])
    assert result.frame["self_s"].sum() == pytest.approx(result.meta["wall_s"]) == pytest.approx(1)
    assert result.frame["calls"].isna().all()
    assert result.findings == []


def test_recursion_counts_once_in_a_total():
    assert profile(recursive).frame.set_index("function").loc["recursive", "total_s"] == 1


def test_too_brief_a_run_names_the_mode_to_use():
    assert "--mode calls" in profile(lambda sampler: sampler.spend(0.003)).findings[0]
    assert "too briefly" in profile(lambda sampler: None).findings[0]


def test_time_that_no_sample_saw_is_reported():
    assert "For 40% of the time" in profile(lambda sampler: sampler.spend(1, late=0.4)).findings[0]


def test_a_last_stretch_with_no_sample_is_unattributed_not_lost():
    def work(sampler):
        sampler.spend(0.25)
        sampler.clock.now += 0.75

    assert profile(work).frame.set_index("function").loc["<unattributed>", "share"] == 0.75


def test_one_dear_sample_does_not_silence_the_sampler():
    assert pause_after([1e-5, 1e-5, 0.05]) == 1e-3
    assert pause_after([2e-4] * 3) == pytest.approx(4e-3)
    assert pause_after([1.0] * 3) == 0.02
