"""The sampler's arithmetic, with a fake clock and samples taken by hand."""

import random
import sys
import threading
import time
import types
from unittest import mock

import pytest

import perflab
from perflab.profiling import tally
from perflab.profiling.launch import launch, prepare
from perflab.profiling.record import Site, ThreadRecord
from perflab.profiling.sampler import Sampler, pause_after
from perflab.profiling.summary import summarise
from tests.support.profiles import by_function, finding
from tests.support.simulation import Clock


class Readings:
    def __init__(self):
        self.ran = self.in_line = 0.0

    def running(self):
        return self.ran

    def queued(self):
        return self.in_line


class ByHand(Sampler):
    def __init__(self):
        self.clock, self.code, self.own = Clock(), Readings(), Readings()
        me = threading.get_native_id()
        super().__init__(self.clock, lambda id: self.code if id == me else self.own)

    def _watch(self):
        pass

    def spend(self, seconds, late=0.0, waiting=0.0, in_line=0.0, starved=0.0):
        """Take one sample of the caller, which is held in a C call meanwhile."""
        self.clock.now += seconds
        self._due = self.clock.now - late
        self.code.ran += seconds - waiting - in_line
        self.code.in_line += in_line
        self.own.in_line += starved
        done = threading.Lock()
        done.acquire()
        go = threading.Lock()
        go.acquire()
        helper = threading.Thread(target=lambda: (go.acquire(), self._sample(), done.release()))
        helper.start()
        go.release()
        done.acquire()
        helper.join()


def profile(work):
    sampler = ByHand()
    sampler.start()
    launch(work, sampler)
    return summarise(sampler.stop(), "test", "sample", "It distorts.")


def long_once(sampler):
    sampler.spend(0.75)


def short_often(sampler):
    for _ in range(25):
        sampler.spend(0.01)


def recursive(sampler, depth=3):
    return recursive(sampler, depth - 1) if depth else sampler.spend(1.0)


def spend_at(frame, sampler, seconds):
    """A sample whose thread was at `frame`, and has moved on before the stack is read."""
    me = threading.get_ident()
    with mock.patch.object(sys, "_current_frames", side_effect=lambda: {me: frame, threading.get_ident(): None}):
        sampler.spend(seconds)


@pytest.mark.parametrize(("seen_before", "gets_it", "seconds"), [(True, "work", 1), (False, "<unattributed>", 0.25)])
def test_a_generator_that_yields_while_its_stack_is_read_is_no_root(seen_before, gets_it, seconds):
    def numbers():
        yield 1

    def work(sampler):
        if seen_before:
            long_once(sampler)
        next(paused := numbers())
        spend_at(paused.gi_frame, sampler, 0.25)

    totals = by_function(profile(work).frame, "total_s")
    assert "numbers" not in totals
    assert totals[gets_it] == pytest.approx(seconds)


def test_code_that_ends_while_its_stack_is_read_keeps_its_time():
    def last():
        return sys._getframe()

    def work(sampler):
        with pytest.raises(StopIteration) as end:
            prepare(last)(None).send(None)
        spend_at(end.value.value, sampler, 0.25)

    assert by_function(profile(work).frame, "self_s") == {"last": 0.25}


def test_samples_are_weighted_by_time_not_counted():
    result = profile(lambda sampler: (long_once(sampler), short_often(sampler)))
    totals = result.frame.set_index("function")["total_s"]
    assert totals[["long_once", "short_often", "<lambda>"]].tolist() == pytest.approx([0.75, 0.25, 1])
    assert result.frame["self_s"].sum() == pytest.approx(result.meta["wall_s"]) == pytest.approx(1)
    assert result.frame["calls"].isna().all()
    assert not [each for each in result.findings if "no sample" in each or "waiting" in each]


def test_recursion_counts_once_in_a_total():
    assert profile(recursive).frame.set_index("function").loc["recursive", "total_s"] == 1


def test_too_brief_a_run_names_the_mode_to_use():
    assert "--mode calls" in profile(lambda sampler: sampler.spend(0.003)).findings[0]
    assert "too briefly" in profile(lambda sampler: None).findings[0]


@pytest.mark.parametrize(
    ("starved", "cause", "mode"), [(0.0, "held the GIL", "--mode native"), (0.4, "got no core", "--mode calls")]
)
def test_time_that_no_sample_saw_is_reported_with_its_cause(starved, cause, mode):
    result = profile(lambda sampler: sampler.spend(1, late=0.4, starved=starved))
    assert all(words in result.findings[0] for words in ("For 40% of the time (400 ms)", cause, mode))
    assert result.meta["late_s"] == pytest.approx(0.4)


def test_a_late_sample_hides_nothing_of_a_thread_that_stood_still():
    assert profile(lambda sampler: sampler.spend(1, late=0.4, waiting=1)).meta["late_s"] == 0


def test_a_real_call_that_holds_the_gil_is_reported():
    """Which cause is named depends on the machine's load, so only the fake clock's test pins that."""
    result = perflab.profile(lambda: sum(range(30_000_000)))
    assert result.meta["late_s"] > result.meta["wall_s"] / 4
    assert "no sample could be taken" in result.findings[0]


@pytest.mark.parametrize(("away", "still"), [(0.01, True), (0.2, False)])
def test_a_thread_that_was_caught_in_a_brief_waking_stood_still(away, still):
    record = ThreadRecord("watchdog")
    record.root.child(Site("run")).child(Site("wait")).own = 1 - away
    record.root.child(Site("run")).child(Site("look")).own = away
    assert record.stood_still() == still


def waiting_by_thread(work):
    return profile(work).tables["threads"]["waiting_s"].tolist()


def test_waiting_is_told_from_computing():
    result = profile(lambda sampler: (sampler.spend(0.75, waiting=0.75), sampler.spend(0.25)))
    assert result.frame["waiting_s"].sum() == result.tables["threads"]["waiting_s"].sum() == 0.75
    assert "75% of the time is spent waiting" in finding(result, "waiting")


def test_standing_in_line_for_a_core_is_not_waiting():
    assert waiting_by_thread(lambda sampler: sampler.spend(1, in_line=0.5)) == [0]

    def told_afterwards(sampler):
        sampler.spend(1, waiting=1)
        sampler.code.in_line += 1
        sampler.spend(1)

    assert waiting_by_thread(told_afterwards) == [0]


def test_a_real_sleep_waits_more_than_a_real_loop():
    def rest():
        time.sleep(0.2)

    def spin():
        until = time.thread_time() + 0.2
        while time.thread_time() < until:
            sum(range(1000))

    frame = perflab.profile(lambda: (rest(), spin())).frame.set_index("function")
    waiting = frame["waiting_s"] / frame["self_s"]
    assert waiting["rest"] > waiting["spin"]


def test_work_that_starved_the_sampler_does_not_count_for_the_sleep_after_it():
    def rest(sampler, *arguments, **keywords):
        sampler.spend(*arguments, **keywords)

    def work(sampler):
        rest(sampler, 1, waiting=1)
        long_once(sampler)
        rest(sampler, 2, late=1.5, starved=1.5, waiting=1)

    assert by_function(profile(work).frame, "total_s")["long_once"] == 1.75


def test_ever_new_stacks_take_bounded_memory_and_lose_no_time(monkeypatch):
    monkeypatch.setattr(tally, "MOST_NODES", 100)
    rng, sizes = random.Random(0), []

    def left(sampler, depth):
        return rng.choice([left, right])(sampler, depth - 1) if depth else sampler.spend(1)

    def right(sampler, depth):
        return left(sampler, depth)

    def work(sampler):
        for _ in range(300):
            left(sampler, 20)
            sizes.append(sum(each.record.size for each in sampler._threads.values()) + sampler._tally._size)

    result = profile(work)
    assert max(sizes) <= 300
    assert by_function(result.frame, "total_s")["left"] == result.tables["stacks"]["self_s"].sum() == 300
    assert "<small branches>" in finding(result, "too many different stacks")


def test_a_last_stretch_with_no_sample_is_unattributed_not_lost():
    def work(sampler):
        sampler.spend(0.25)
        sampler.clock.now += 0.75

    assert profile(work).frame.set_index("function").loc["<unattributed>", "share"] == 0.75


def test_one_dear_sample_does_not_silence_the_sampler():
    assert pause_after([1e-5, 1e-5, 0.05], busy=0) == 1e-3
    assert pause_after([1e-5], busy=1) == 8e-3
    assert pause_after([1e-5], busy=0.5) == 2e-3
    assert pause_after([2e-4] * 3, busy=0) == pytest.approx(4e-3)
    assert pause_after([1.0] * 3, busy=0) == 0.02


def test_the_pause_grows_with_the_models_share_but_stays_short_beside_the_run():
    assert pause_after([0], busy=1, in_models=1, age=10) == 0.05
    assert pause_after([0], busy=1, in_models=0.1, age=10) == 8e-3
    assert pause_after([0], busy=1, in_models=1, age=0.025) == pytest.approx(0.01)


def test_the_end_of_a_long_pause_counts_for_the_last_stack():
    def work(sampler):
        long_once(sampler)
        sampler.clock.now += 0.02
        sampler._due = sampler.clock.now + 0.005

    assert by_function(profile(work).frame, "total_s")["long_once"] == pytest.approx(0.77)


def test_samples_in_models_add_up_to_the_models_own_time():
    class Models:
        seconds = 0.0

        def share(self):
            return 0.0

        def own_seconds(self):
            return self.seconds

    def step(sampler):
        models.seconds += 0.9
        sampler.spend(1)

    def work(sampler):
        for _ in range(5):
            in_model(sampler)
            step(sampler)

    models, sampler = Models(), ByHand()
    in_model = types.FunctionType(
        step.__code__.replace(co_name="net", co_filename="<toy model>"), globals(), closure=step.__closure__
    )
    sampler.heed_models(models)
    sampler.start()
    launch(work, sampler)
    result = summarise(sampler.stop(), "test", "sample", "")
    totals = by_function(result.frame, "total_s")
    assert [totals[name] for name in ("net", "step", "work")] == pytest.approx([9, 1, 10])
    assert result.tables["lines"].query("function == 'work'")["total_s"].tolist() == pytest.approx([9, 1])
