import threading

from perflab.core.progress import Progress
from perflab.widgets.jobs import Job
from tests.support.clicking import settle
from tests.support.waiting import wait_until


def test_a_polite_job_makes_way_for_a_cell_that_measures_and_starts_again():
    attempts, said, may_end = [], [], threading.Event()

    def work():
        attempts.append("begun")
        with Progress("passes") as progress:
            while not may_end.wait(0.01):
                progress.tick()
        return len(attempts)

    job = Job(work, lambda done, doing: said.append(doing), lambda job: None, polite=True)
    job.start()
    wait_until(lambda: attempts)
    with Progress("run"):
        wait_until(lambda: "waiting for other work to end" in said)
        may_end.set()
        assert len(attempts) == 1
    settle()
    assert job.value == 2


def test_a_job_that_is_waiting_for_its_turn_can_be_cancelled():
    done, said, finished = [], [], []
    job = Job(lambda: done.append(1), lambda share, doing: said.append(doing), finished.append, polite=False)
    with Progress("run"):
        job.start()
        wait_until(lambda: said)
        job.cancel()
        settle()
    assert (done, finished, job.error) == ([], [job], None)
