import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from perflab.conversion.quiet import quietly


def test_everything_printed_is_kept_and_the_streams_work_afterwards(capfd):
    logger = logging.getLogger("test_quiet")
    logger.propagate, logger.handlers = False, [logging.StreamHandler(sys.stderr)]
    with quietly() as printed:
        print("python")
        os.write(2, b"\x1b[1mnative\x1b[0m\n")
        logger.warning("logged")
        remembered = sys.stderr
    assert sorted(printed.text.split()) == ["logged", "native", "python"]
    assert capfd.readouterr() == ("", "")
    logger.warning("after")
    print("too", file=remembered)
    assert capfd.readouterr().err.split() == ["after", "too"]


def test_a_conversion_on_another_thread_leaves_the_main_threads_prints_alone(capsys):
    block = quietly()
    with ThreadPoolExecutor(1) as other:
        printed = other.submit(block.__enter__).result()
        other.submit(print, "framework").result()
        print("cell")
        other.submit(block.__exit__, None, None, None).result()
    assert (printed.text, capsys.readouterr().out) == ("framework\n", "cell\n")
