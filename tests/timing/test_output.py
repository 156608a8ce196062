"""Code that prints is timed without flooding the cell."""

import logging
import subprocess
import sys

import pytest

import perflab
from perflab.timing.output import RepeatedOutput

NOISY = """
import logging, os, sys, warnings
from IPython.display import display
log = logging.getLogger("noisy")
log.addHandler(logging.StreamHandler())
log.propagate, held, calls = False, sys.stdout, []
warnings.simplefilter("always", UserWarning)

def noisy():
    calls.append(1)
    print("to stdout", flush=True)
    print("to stderr", file=sys.stderr)
    print("to a held stream", file=held)
    log.warning("to the log")
    warnings.warn("a " + "warning")
    display("a display")

def streams():
    fds = [os.fstat(each)[1:3] for each in (1, 2)]
    return [(id(each), sorted({"write", "flush"} & set(vars(each)))) for each in (sys.stdout, sys.stderr)], fds
"""
TEXTS = ("to stdout", "to stderr", "to a held stream", "to the log", "a warning")


def printing(result):
    return [each for each in result.findings if each.kind == "printing"]


@pytest.mark.system
@pytest.mark.parametrize(
    ("cell", "firsts"),
    [
        ("r = %perflab time --budget 0.05 noisy()", 1),
        ("r = perflab.compare({'a': noisy, 'b': lambda: noisy()}, 0.05)", 2),
        ("r = %perflab time --budget 0.05 await asyncio.sleep(0); noisy()", 1),
    ],
)
def test_a_cell_shows_the_first_call_and_counts_the_rest(kernel, cell, firsts):
    kernel.run(f"import logging\nlogging.getLogger('noisy').handlers.clear()\n{NOISY}")
    before = kernel.value("streams()")
    reply = kernel.run(cell)
    assert [reply.printed.count(text) for text in TEXTS] == [firsts] * len(TEXTS)
    assert len(reply.displays) == firsts
    later = kernel.value("len(calls)") - firsts
    # A warning takes two lines.
    assert f"{later * 6:,} lines and {later:,} displays more" in " ".join(kernel.value("repr(r)").split())
    assert kernel.value("streams()") == before
    assert all(text in kernel.run("noisy()").printed for text in TEXTS)


@pytest.mark.system
def test_the_streams_come_back_after_an_error_and_an_interrupt(kernel):
    kernel.run(NOISY)
    before = kernel.value("streams()")
    assert "so far" in kernel.run("%perflab time print('so far'); 1 / 0").printed
    stop = "calls.append(1); len(calls) == 50 and os.kill(os.getpid(), 2)"
    assert kernel.attempt(f"%perflab time --budget 600 --margin 0 print(1); {stop}").error == "KeyboardInterrupt"
    assert kernel.value("streams()") == before


@pytest.mark.system
def test_only_the_first_calls_figure_is_shown(kernel):
    kernel.run("import matplotlib.pyplot as plt")
    assert len(kernel.run("r = %perflab time --budget 0.01 plt.figure().gca()").displays) == 1


@pytest.mark.system
def test_the_program_leaves_out_what_native_code_and_children_write():
    code = "import os, sys; os.write(1, b'raw' + b'\\n'); sys.stdout.buffer.write(b'bytes\\n'); os.system('echo child')"
    program = [sys.executable, "-m", "perflab", "time", "--budget", "0.05", "--name", "n", code]
    lines = subprocess.run(program, check=True, capture_output=True, text=True).stdout.splitlines()
    assert [lines.count(each) for each in ("raw", "bytes", "child")] == [1, 1, 1]
    assert printing(perflab.last())


def test_a_warning_that_only_later_calls_give_is_shown_once(capsys):
    calls = []

    def tiring():
        calls.append(1)
        if len(calls) > 1:
            print("tired", file=sys.stderr)

    assert printing(perflab.time(tiring, 0.01))
    assert capsys.readouterr().err == "tired\n"


def test_a_log_file_gets_every_record_and_quiet_code_no_finding(tmp_path):
    log, calls = logging.Logger("own"), []
    log.addHandler(handler := logging.FileHandler(tmp_path / "log"))
    result = perflab.time(lambda: calls.append(log.warning("x")), 0.01)
    handler.close()
    assert (len((tmp_path / "log").read_text().split()), printing(result)) == (len(calls), [])


def test_no_call_waits_for_its_output_to_be_shown(capsys, monkeypatch):
    output, now = RepeatedOutput(), [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with output.shown():
        print("quick", flush=True)
        assert capsys.readouterr().out == ""
        now[0] = 1
        print("slow")
        assert capsys.readouterr().out == "quick\nslow\n"
