"""`python -m benchmarks [NAME ...] [--scale SHARE]` prints each figure beside its target, as Markdown rows."""

import argparse
import importlib
import os
import tempfile

NAMES = (
    "startup",
    "latency",
    "scaling",
    "timeline",
    "optimisers",
    "conversion",
    "paddle_views",
    "model_verdicts",
    "code_verdicts",
    "profile_slowdown",
    "profile_split",
    "profile_output",
    "size",
    "experiments",
    "history",
    "interrupts",
    "growth",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all if none is given")
parser.add_argument("--scale", type=float, default=1.0, help="the share of the usual number of trials to run")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"no benchmark {unknown.pop()!r}")

missed = False
with tempfile.TemporaryDirectory() as store:
    os.environ |= {"PERFLAB_HOME": store, "ORT_DISABLE_TELEMETRY": "1"}
    print("| measure | measured | target | |\n| --- | --- | --- | --- |")
    for name in arguments.names or NAMES:
        for figure in importlib.import_module(f"benchmarks.{name}").measure(arguments.scale):
            print(figure, flush=True)
            missed |= figure.met is False
raise SystemExit(missed)
