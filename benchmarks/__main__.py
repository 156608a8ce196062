"""`python -m benchmarks [NAME ...]` prints each figure beside its target, and writes the page of figures with them."""

import argparse
import importlib
import os
import tempfile
import traceback
from pathlib import Path

from benchmarks.figure import Figure
from benchmarks.page import HEAD, PAGE, names, with_table
from perflab.core.files import write_atomically

page = PAGE.read_text("utf-8")
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names(page))}; all if none is given")
parser.add_argument("--scale", type=float, default=1.0, help="the share of the usual number of trials to run")
parser.add_argument("--output", type=Path, default=Path("build/figures.md"), help="where to write the page")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(names(page)):
    parser.error(f"no benchmark {unknown.pop()!r}")

failed = False
with tempfile.TemporaryDirectory() as store:
    os.environ |= {"PERFLAB_HOME": store, "PERFLAB_CACHE": store, "ORT_DISABLE_TELEMETRY": "1"}
    print(HEAD)
    for name in arguments.names or names(page):
        figures = []
        try:
            for figure in importlib.import_module(f"benchmarks.{name}").measure(arguments.scale):
                print(figure, flush=True)
                figures.append(figure)
        except Exception as error:  # Hours of other parts may be still to come.
            traceback.print_exc()
            figures.append(Figure(f"`{name}` did not finish", type(error).__name__, met=False))
        failed |= any(figure.met is False for figure in figures)
        page = with_table(page, name, figures)
        write_atomically(arguments.output, page.encode())
raise SystemExit(failed)
