import threading

import pytest

from perflab.workloads.workload import LoadGenerator


def test_all_clients_are_under_way_at_once():
    together, met = threading.Barrier(3), threading.Event()

    def call():
        if not met.is_set():
            together.wait(60)
            met.set()

    times, _ = LoadGenerator([call] * 3, lambda: None).turn()
    assert met.is_set()
    assert len(times) >= 6


def test_a_client_that_fails_stops_the_others():
    with pytest.raises(ZeroDivisionError):
        LoadGenerator([lambda: None, lambda: 1 / 0], lambda: None).turn()
