"""A kernel in which every command has something to work on, and a count of what the commands leave in it."""

import contextlib
import os
from unittest import mock

from tests.support.decoders import decoder
from tests.support.kernel import Kernel, announced

CENSUS = """
%load_ext perflab
import gc, os, signal, sys, tempfile, threading, time
import perflab, psutil

def work(count=20_000):
    with perflab.span("work"):
        return sorted(str(number) for number in range(count))

def steps(count):
    for _ in range(count):
        work()
        perflab.step()

def draw(shown):
    for method in ("__repr__", "_repr_html_", "_ipython_display_"):
        getattr(shown, method, str)()

def leftovers():
    # Sweeps share one folder for good, which holds their lock.
    scratch = [name for name in os.listdir(tempfile.gettempdir()) if not name.startswith("perflab-sweeps-")]
    hooks = sys.getprofile(), sys.gettrace(), threading.getprofile(), signal.getsignal(signal.SIGINT)
    hooks += (sys.unraisablehook,)
    # The kernel's zmq starts a thread for good with the first large message that it sends.
    threads = [thread for thread in threading.enumerate() if not type(thread).__module__.startswith("zmq.")]
    ready, children = sys.modules.get("perflab.workers.ready"), psutil.Process().children(recursive=True)
    servers = [server._process.pid for server in ready._every_server() if server.usable] if ready else []
    return {
        "processes": [each.as_dict(["name", "cmdline"]) for each in children if each.pid not in servers],
        "threads": sorted(thread.name for thread in threads),
        "hooks": repr(hooks),
        "settings": (round(sys.getswitchinterval(), 5), gc.isenabled(), repr(sys.stdout), len(sys.meta_path)),
        "tracing": perflab.step() is not None,
        "scratch": scratch + [name for name in os.listdir() if name.startswith((".perflab-", "perflab_"))],
        "drafts": [name for name in os.listdir() if name.endswith(".tmp")],
    }
"""
MATERIAL = """
import glob, importlib.util, shutil
%perflab example model.onnx
rows = [{"input_ids": [[n] * 8], "attention_mask": [[1] * 8]} for n in range(12)]
%perflab profile --name before steps(20)
%perflab profile --name after steps(30)
%perflab trace --name traced steps(200)
%perflab run model.onnx --budget 0.1 --name base
%perflab export big.trace.json traced
folder = importlib.util.find_spec("onnxruntime").submodule_search_locations[0]
library = glob.glob(folder + "/capi/onnxruntime_pybind11_state*")[0]
"""
# Each line, and about how many seconds of it are worth interrupting.
LINES = {
    "profile steps(100)": 0.5,
    "profile --mode calls steps(10)": 0.5,
    "profile --mode lines steps(10)": 0.5,
    "profile --mode memory steps(10)": 0.5,
    "profile --mode native steps(50)": 1,
    "trace steps(100)": 0.5,
    "summary traced": 0.05,
    "view graph before": 0.2,
    "callers work before": 0.05,
    "callees work before": 0.05,
    "time --budget 0.3 work()": 0.5,
    "compare --budget 0.3 cell 2": 0.5,
    "convert model.onnx --to openvino": 4,
    "doctor": 5,
    'run model.onnx --budget 0.5 --vs "--off ReshapeFusion"': 5,
    'generate lm/model.onnx --prompts "w1 w2" --budget 0.5 --vs "--on quantize_int4"': 5,
    "ops model.onnx": 2,
    "passes model.onnx": 3,
    "optimize model.onnx": 4,
    "ablate model.onnx --budget 5": 10,
    "bisect model.onnx --on quantize_int8": 6,
    "tune model.onnx --budget 8 --engine onnxruntime --tolerance 0.2": 10,
    "quantize model.onnx --samples rows --budget 8 --engine onnxruntime --tolerance 0.2": 8,
    "layers model.onnx --on quantize_int8": 3,
    "sweep model.onnx --batch 1,2 --budget 0.2 --fresh": 6,
    "size library --by namespace": 1,
    "runs": 0.02,
    "load big.trace.json": 0.2,
    "last": 0.1,
    "diff before after": 0.1,
    "check model.onnx base --budget 0.2": 5,
    "annotate base noted": 0.1,
    "delete doomed": 0.02,
    "dashboard before": 0.5,
    "export report.html before base traced": 1,
    "export report.pdf before base": 1.5,
    "cache": 0.05,
    "example again.onnx": 0.1,
}


@contextlib.contextmanager
def workbench(folder, material=True):
    (scratch := folder / "temporary").mkdir(exist_ok=True)
    with mock.patch.dict(os.environ, TMPDIR=str(scratch)), Kernel(folder) as kernel:
        kernel.run(CENSUS)
        kernel.attempt("# --- a\nsum(range(99))\n# --- b\nsum(range(999))")
        if material:
            decoder(name=folder / "lm/model.onnx")
            kernel.run(MATERIAL)
        yield kernel


def cell_for(kernel, line, show="display"):
    """The line as a cell that shows its result."""
    if line.startswith("delete"):
        kernel.run("doomed = %perflab profile pass")
    return f"shown = %perflab {line}\n{show}(shown)"


def interrupt(kernel, line, delay):
    """The cell waits at its end, so that the interrupt can't miss it.

    It draws the result without `display`. With or without perflab, an interrupt in there now and then wedges
    ipykernel, or becomes an IndexError in IPython's pretty printer.
    """
    cell = cell_for(kernel, line, show="draw")
    return kernel.attempt(announced(f"{cell}\ntime.sleep(60)", "begun"), "begun", delay)
