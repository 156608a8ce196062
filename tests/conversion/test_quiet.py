import logging
import os
import sys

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
