"""perflab's default mode and its peers, each as a function that runs some work and gives seconds by function."""

import cProfile
import os
import pstats
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pyinstrument

import perflab

Work = Callable[[], object]


def with_perflab(work: Work) -> dict[str, float]:
    return perflab.profile(work).frame.groupby("function")["total_s"].sum().to_dict()


def with_cprofile(work: Work) -> dict[str, float]:
    with cProfile.Profile() as profiler:
        work()
    return {name: figures[3] for (_, _, name), figures in pstats.Stats(profiler).stats.items()}


def with_pyinstrument(work: Work) -> dict[str, float]:
    with pyinstrument.Profiler() as profiler:
        work()
    totals, frames = Counter(), [profiler.last_session.root_frame()]
    for frame in frames:
        totals[frame.function] += frame.time
        frames.extend(frame.children)
    return totals


def with_py_spy(work: Work) -> dict[str, float]:
    """Without stopping the process, which is its lightest way."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "stacks")
        command = [Path(sys.executable).with_name("py-spy"), "record", "--idle", "--nonblocking", "--format", "raw"]
        with subprocess.Popen([*command, "--pid", str(os.getpid()), "--output", output], stdout=subprocess.PIPE) as spy:
            spy.stdout.readline()
            time.sleep(0.1)
            work()
            spy.send_signal(signal.SIGINT)
            spy.communicate()
        totals = Counter()
        for line in output.read_text().splitlines():
            stack, _, count = line.rpartition(" ")
            totals.update({frame.partition(" ")[0]: int(count) / 100 for frame in stack.split(";")})
    return totals


PEERS = {"cProfile": with_cprofile, "pyinstrument": with_pyinstrument, "py-spy": with_py_spy}
