import threading

import pytest

from perflab.core.progress import Progress
from perflab.widgets.jobs import Job
from tests.support.clicking import settle
from tests.support.kernel import announced
from tests.support.waiting import wait_until


def test_a_polite_job_makes_way_for_a_cell_that_measures_and_starts_again():
    attempts, may_end = [], threading.Event()

    def work():
        attempts.append("begun")
        with Progress("passes") as progress:
            while not may_end.wait(0.01):
                progress.tick()
        return len(attempts)

    job = Job("Listing", work, polite=True)
    job.start()
    wait_until(lambda: attempts)
    with Progress("run"):
        wait_until(lambda: job.doing == "waiting for other work to end")
        may_end.set()
        assert len(attempts) == 1
    settle()
    assert job.value == 2


def test_a_job_that_is_waiting_for_its_turn_can_be_cancelled():
    done, heard = [], []
    job = Job("Running", lambda: done.append(1))
    job.listeners.append(lambda: heard.append(job.ended))
    with Progress("run"):
        job.start()
        wait_until(lambda: heard)
        job.cancel()
        settle()
    assert (done, heard.count(True), job.error) == ([], 1, None)


ENDLESS = """
import asyncio, signal, time
from perflab.core.progress import Progress
from perflab.widgets.jobs import Job

def endless():
    with Progress("run") as progress:
        while True:
            progress.tick()
            time.sleep(0.01)

def hooks():
    return get_ipython().kernel.saved_sigint_handler, list(get_ipython().events.callbacks["post_run_cell"])

before = hooks()
"""


@pytest.mark.system
@pytest.mark.parametrize("cell", [None, "time.sleep(600)", "while True: await asyncio.sleep(0.05)"])
def test_an_interrupt_ends_a_job_whatever_the_kernel_is_doing_and_leaves_no_hook(kernel, cell):
    kernel.run(ENDLESS)
    kernel.run("job = Job('Running', endless)\njob.listeners.append(lambda: job.ended and open('ended', 'w').close())")
    kernel.run("job.start()")
    wait_until(lambda: kernel.value("hooks()[0] != before[0]"))
    if cell:
        kernel.attempt(announced(cell), interrupt_on="now")
    else:
        kernel.manager.interrupt_kernel()
    wait_until((kernel.folder / "ended").exists)
    wait_until(lambda: kernel.value("hooks() == before"))
    (kernel.folder / "ended").unlink()
    assert kernel.value("job.cancelled")
