"""Every command, interrupted at seeded moments in a real kernel. benchmarks/interrupts.py times the same."""

import random

import pytest

from perflab.commands import NAMES
from tests.support.soak import count
from tests.support.workbench import LINES, cell_for, interrupt, workbench

pytestmark = pytest.mark.system

# The kernel asks this of its output thread before each message.
TRAP = """
import signal, threading
armed, ended = [], []
def is_alive():
    if armed and not ended and threading.current_thread() is threading.main_thread():
        ended.append(False)
        signal.raise_signal(signal.SIGINT)
        ended[0] = True
    return True
"""


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with workbench(tmp_path_factory.mktemp("interrupts")) as kernel:
        yield kernel


def test_no_command_is_left_out():
    assert {line.split()[0] for line in LINES} == set(NAMES)


@pytest.mark.parametrize(("line", "seconds"), LINES.items())
def test_nothing_is_left_behind(bench, line, seconds):
    rng, before = random.Random(line), bench.value("leftovers()")
    for _ in range(count(1 if seconds > 1 else 3, 20)):
        delay = rng.uniform(0, seconds)
        reply = interrupt(bench, line, delay)
        assert reply.error == "KeyboardInterrupt", (delay, reply.traceback)
        assert bench.value("leftovers()") == before, (delay, reply.traceback)
    assert bench.value("perflab.load('base').kind") == "run"


@pytest.mark.parametrize("delay", [random.Random(seed).uniform(0, 1) for seed in range(count(3, 40))])
def test_an_interrupt_in_the_first_command_breaks_no_import(tmp_path, delay):
    with workbench(tmp_path, material=False) as kernel:
        assert interrupt(kernel, "time --budget 0.05 work()", delay).error == "KeyboardInterrupt"
        kernel.run(cell_for(kernel, "time --budget 0.05 work()") + "\nshown.plot()")
        assert kernel.value("perflab.load(shown.id).frame.equals(shown.frame)")


@pytest.mark.parametrize("command", ["profile", "trace", "time --budget 600 --margin 0"])
def test_what_was_measured_is_kept(bench, command):
    bench.run("calls = iter(range(10**9))\ndef step(): work(); next(calls) == 50 and print('far enough', flush=True)")
    code = "step()" if command.startswith("time") else "while True: step()"
    reply = bench.attempt(f"%perflab {command} --name partial {code}", "far enough")
    assert reply.error == "KeyboardInterrupt"
    assert "partial" in reply.displays[0]["text/plain"]
    assert bench.value("perflab.load('partial').kind") == command.split()[0]
    assert bench.value("len(perflab.load('partial').frame)")


@pytest.mark.parametrize("command", ["profile", "time --budget 0.05"])
def test_a_message_to_the_notebook_is_not_broken_off(tmp_path, command):
    with workbench(tmp_path, material=False) as kernel:
        kernel.run(f"trap = type(sys)('trap')\nexec({TRAP!r}, vars(trap))")
        kernel.run("get_ipython().kernel.iopub_thread.thread.is_alive = trap.is_alive")
        kernel.attempt(f"%%perflab {command}\ntrap.armed[:] = [True]")
        assert kernel.value("trap.ended") == [True]
