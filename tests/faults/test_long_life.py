"""A kernel that lives long, and one that is killed."""

import os

import psutil
import pytest

from tests.support.soak import SOAKING, count
from tests.support.waiting import wait_until
from tests.support.workbench import LINES, cell_for, workbench

pytestmark = pytest.mark.system
READING = """
def reading():
    # IPython saves each cell from a thread, which holds a journal open meanwhile. This waits for it.
    get_ipython().history_manager.writeout_cache()
    gc.collect()
    own = psutil.Process()
    return len(gc.get_objects()), own.memory_info().rss, own.num_fds()
"""


def test_many_commands_keep_memory_descriptors_and_threads_flat(tmp_path):
    lines = [line for line, seconds in LINES.items() if SOAKING or seconds <= 0.5 or line.startswith("ops")]
    readings, done = [], 0
    with workbench(tmp_path) as kernel:
        kernel.run(READING)
        kernel.run("for _ in range(10): perflab.dashboard('before')")
        before = kernel.value("leftovers()")
        while done < count(4 * len(lines), 500):
            for line in lines:
                kernel.run(cell_for(kernel, line))
            done += len(lines)
            kernel.run("%reload_ext perflab")
            assert kernel.value("leftovers()") == before
            readings.append(kernel.value("reading()"))
        registered = "ip.input_transformers_post, ip.Completer.custom_matchers"
        assert kernel.value(f"(ip := get_ipython()) and [len(each) for each in ({registered})]") == [1, 1]
    print(f"{done} commands; objects, bytes and descriptors after each {len(lines)}: {readings}")
    # The first rounds import, and fill caches.
    (objects, memory, descriptors), last = readings[max(1, len(readings) // 3)], readings[-1]
    assert last[0] - objects < 0.02 * objects
    assert last[1] - memory < 0.15 * memory
    assert last[2] == descriptors


def status_of(process):
    """Where nothing reaps orphans, a dead process stays listed as a zombie."""
    try:
        return process.status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("attempt", range(count(1, 10)))
def test_a_killed_kernel_leaves_no_worker_and_the_next_clears_its_files(tmp_path, attempt):
    with workbench(tmp_path, material=False) as kernel:
        process = psutil.Process(kernel.value("os.getpid()"))
        kernel.run("%perflab example m.onnx")
        kernel.client.execute('%perflab run m.onnx --budget 600 --margin 0 --vs "" --vs --threads=1')

        def racing():
            workers = process.children(recursive=True)
            return workers if sum(status_of(each) == psutil.STATUS_STOPPED for each in workers) > 1 else None

        workers = wait_until(racing)
        process.kill()
        wait_until(lambda: set(map(status_of, workers)) == {psutil.STATUS_ZOMBIE})
    assert os.listdir(tmp_path / "temporary")
    with workbench(tmp_path, material=False) as kernel:
        kernel.run("%perflab size m.onnx")
        assert kernel.value("leftovers()")["scratch"] == []
