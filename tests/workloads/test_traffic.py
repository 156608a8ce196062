import threading

import numpy as np
import pytest

from perflab import PerflabError
from perflab.timing.turns import Timing
from perflab.workloads.traffic import Requests, Servers, Traffic


class Clock:
    now = 100.0

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def served(requests, seconds, clock=None):
    clock = clock or Clock()
    calls = [lambda each=each: clock.sleep(each) for each in seconds]
    return Servers([lambda: None], lambda: None, clock, clock.sleep).serve(requests, [calls])


def test_a_request_is_timed_from_when_it_was_due():
    timing = served(Requests(4, gaps=[1, 1, 1, 10]), [3, 3, 1, 2])
    assert (timing.times, timing.waits) == ([3, 5, 5, 2], [0, 2, 4, 0])


def test_a_queue_outlasts_the_turn():
    clock, gaps, seconds = Clock(), [1, 1, 1, 1, 1, 9], [3, 3, 1, 2, 2, 1]
    first = served(Requests(2, gaps=gaps[:2]), seconds[:2], clock)
    clock.sleep(1000)
    second = served(Requests(4, gaps=gaps[2:], backlog=first.backlog), seconds[2:], clock)
    assert [*first.times, *second.times] == served(Requests(6, gaps=gaps), seconds).times


def test_without_a_schedule_each_request_follows_an_answer():
    timing = served(Requests(3, samples=[7, 1, 4]), [3, 1, 2])
    assert (timing.times, timing.samples, timing.waits) == ([3, 1, 2], [7, 1, 4], ())


@pytest.mark.parametrize("gaps", [(), [0] * 6])
def test_all_servers_are_at_work_at_once(gaps):
    together, met = threading.Barrier(3), threading.Event()

    def call():
        if not met.is_set():
            together.wait(60)
            met.set()

    timing = Servers([call] * 3, lambda: None).serve(Requests(6, gaps=gaps), [[call] * 6] * 3)
    assert met.is_set()
    assert len(timing.times) == 6


def test_a_failure_names_its_sample_and_stops_the_others():
    def fail():
        raise PerflabError("it broke.")

    with pytest.raises(PerflabError, match=r"On samples\[9\], it broke"):
        Servers([int, int], lambda: None).serve(Requests(2, samples=[4, 9]), [[int, int], [fail, fail]])


def test_rivals_get_the_same_requests_and_keep_their_own_queue():
    traffic = Traffic(1, 50.0, [2, 0, 1], lambda number: {"x": number, "unread": 0})
    traffic.begin_process_run()
    first = traffic.requests("a", ["x"])
    traffic.served("a", Timing([0.001], 0, waits=[0], backlog=[0.5]))
    second, others = traffic.requests("a", ["x"]), [traffic.requests("b", ["x"]) for _ in range(2)]
    assert [(each.samples, each.gaps) for each in others] == [(each.samples, each.gaps) for each in (first, second)]
    assert (first.feeds, second.samples[:4], second.total) == ([{"x": 2}], [0, 1, 2, 0], 10)
    assert (second.backlog, others[1].backlog) == ([0.5], ())
    traffic.begin_process_run()
    assert traffic.requests("b", ["x"]).samples[0] == (second.samples[-1] + 1) % 3


def test_a_new_shape_is_paid_for_once_in_a_race():
    traffic = Traffic(1, None, range(5), lambda number: {"x": np.ones([3, 4, 3, 3, 5][number])})
    rehearsed = []
    for count in (2, 3):
        traffic.begin_process_run()
        rehearsed += [[traffic.requests(name, ["x"]).rehearsed for name in "ab"] for _ in range(count)]
    assert rehearsed == [[[], []], [[], []], [[0], [0]], [[], []], [[], []]]
