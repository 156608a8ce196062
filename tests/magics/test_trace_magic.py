import subprocess
import sys
from pathlib import Path

import pytest

import perflab

LOOP = "for n in range(6):\n    with perflab.span('work'): pass\n    perflab.step(samples=2)\n"


def test_a_cell_is_traced_and_keeps_its_value(kernel):
    for _ in range(2):
        reply = kernel.run("%%perflab trace --out r\nwith perflab.span('work'): x = 6\nx * 7")
        assert reply.value["text/plain"] == "42"
        assert "perflab-result" in reply.displays[0]["text/html"]
        assert kernel.value("(r.kind, list(r.frame['name']))") == ("trace", ["work"])


def test_a_cell_takes_a_schedule_in_each_spelling(kernel):
    kernel.run("plan = perflab.schedule(skip=2, record=2, repeat=1)")
    for spelling in ("2:4", "skip=1,warmup=1,record=2,repeat=1", "plan"):
        kernel.run("seen = []")
        kernel.run(f"%%perflab trace --schedule {spelling} --on-ready seen.append\n{LOOP}")
        assert kernel.value("[each.tables['events']['step'].tolist() for each in seen]") == [[2, 3]]
    kernel.run(f"%%perflab trace --timer-only --out r\n{LOOP}")
    assert kernel.value("(len(r.frame), len(r.tables['steps']))") == (0, 6)
    assert "--schedule takes START:END" in kernel.attempt("%%perflab trace --schedule soon\n1").traceback[0]


def test_tasks_on_the_kernels_loop_get_lanes_and_the_cell_keeps_its_thread(kernel):
    kernel.run("@perflab.span('job')\nasync def job(): await asyncio.sleep(0.01)")
    kernel.run("%%perflab trace --out r\nwith perflab.span('all'): await asyncio.gather(job(), job())")
    rows = kernel.value("perflab.summary(r, by_thread=True)[['thread', 'name']].values.tolist()")
    assert rows == [["MainThread", "all"], ["MainThread, lane 2", "job"], ["MainThread, lane 3", "job"]]


def test_a_failing_cell_still_shows_its_trace(kernel):
    reply = kernel.attempt("%%perflab trace\nwith perflab.span('work'): 1 / 0")
    assert reply.error == "ZeroDivisionError"
    assert "'work' raised ZeroDivisionError" in reply.displays[0]["text/plain"]
    assert "total_ms" in kernel.run("%perflab summary --view spans --unit ms").value["text/plain"]


@pytest.mark.system
def test_the_program_traces_a_script():
    Path("train.py").write_text(f"import perflab\n{LOOP}")
    command = [sys.executable, "-m", "perflab", "trace", "--schedule", "1:3", "train.py"]
    assert "2 events" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert perflab.load("train.py").frame["calls"].tolist() == [2]
