"""Profiles with figures that are known exactly."""

import textwrap

from perflab.profiling.counter import CallCounter
from perflab.profiling.launch import launch
from perflab.profiling.modes import MODES
from perflab.profiling.summary import summarise
from tests.support.simulation import Clock

# main takes 16 s: 1 of its own, 6 in two calls of leaf, and 9 in Model.step, which has 3 of its own.
PROGRAM = """
def leaf():
    clock.now += 3

class Model:
    def step(self):
        clock.now += 3
        leaf(); leaf()

def main():
    clock.now += 1
    leaf(); leaf()
    Model().step()
"""


def counted(source=PROGRAM, file="program.py", name="program"):
    """The profile of `main` in `source`, where time passes only by `clock.now += seconds`."""
    variables = {"clock": Clock(), "__name__": "program"}
    exec(compile(textwrap.dedent(source), file, "exec"), variables)
    counter = CallCounter(variables["clock"])
    # Frames of perflab's are hidden, so that `main` is the root.
    scope = {"__name__": "perflab", "counter": counter, "launch": launch, "main": variables["main"]}
    exec("counter.start()\ntry: launch(main)\nfinally: recording = counter.stop()", scope)
    return summarise(scope["recording"], name, "calls", MODES["calls"].distortion)


def by_function(frame, column):
    return frame.groupby("function")[column].sum().to_dict()


def finding(result, words):
    (found,) = [each for each in result.findings if words in each]
    return found
