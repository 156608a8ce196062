"""Help, completion and the other commands, in a real kernel and a real terminal."""

import os
import sys

import pexpect
import pytest

from perflab.commands import NAMES
from tests.support.kernel import PATIENCE_S, Kernel


def test_alone_it_lists_the_commands_on_one_screen(kernel):
    listing = kernel.run("%perflab").printed
    assert all(f"%perflab {name}" in listing for name in NAMES)
    assert len(listing.splitlines()) <= 24
    assert max(map(len, listing.splitlines())) <= 80
    assert "Time a piece of code." in kernel.run("%perflab help").printed
    assert "--shape NAME=SIZES" in kernel.run("%perflab run --help").printed == kernel.run("%perflab help run").printed


@pytest.mark.parametrize(
    ("line", "endings"),
    [
        ("%perflab pr", ["ofile"]),
        ("%perflab help qu", ["antize"]),
        ("%perflab view gr", ["aph"]),
        ("%perflab profile --mode calls ce", ["ll"]),
        ("%perflab tune ce", ["ll"]),
        ("r = %perflab ru", ["n", "ns"]),
        ("%%perflab profile --mo", ["de"]),
        ("%%perflab profile --mode ", ["calls", "lines", "memory", "native", "sample"]),
        ("%perflab run m.onnx --th", ["reads"]),
        ("%perflab run m.onnx --no-", ["check"]),
        ("%perflab run m.onnx --off ConvBN", ["Fusion"]),
        ("%perflab run m.onnx --off=Pad_Fusion,Constant", ["Folding", "Sharing"]),
        ('%perflab run m.onnx --vs "--threads 1" --vs "--off Reshape', ["Fusion"]),
        ('%perflab run m.onnx --vs "--le', ["vel"]),
        ("%perflab time --budget 1 threading.enumer", ["ate"]),
    ],
)
def test_completion(kernel, line, endings):
    assert sorted(kernel.complete(line)) == [line + ending for ending in endings]


def test_the_names_of_results_complete(kernel):
    kernel.run("%perflab time --budget 0.01 --name earlier_one pass")
    for start in ("diff", "diff a", "view graph", "export a.html b", "load", "callers f", "check m.onnx", "dashboard"):
        assert f"%perflab {start} earlier_one" in kernel.complete(f"%perflab {start} earli")
    kernel.run("%perflab time --budget 0.01 --name 'two words' pass")
    for line in ("%perflab diff tw", '%perflab diff "two w'):
        assert '%perflab diff "two words"' in kernel.complete(line)


def test_paths_complete_too(kernel):
    (kernel.folder / "network.onnx").touch()
    assert "%perflab run network.onnx" in kernel.complete("%perflab run netw")


@pytest.mark.parametrize(
    "cell",
    [
        "%perflab run absent.onnx",
        "%perflab run nothing",
        "%%perflab run x.onnx\n1",
        "%perflab time",
        "perflab.load('?')",
    ],
)
def test_an_error_is_one_line_and_fails_the_cell(kernel, cell):
    reply = kernel.attempt(cell)
    assert (reply.error, len(reply.traceback)) == ("PerflabError", 1)
    assert "\n" not in reply.traceback[0]


def test_a_model_and_its_inputs_from_variables(kernel, transformer):
    kernel.run(f"import onnx, numpy as np\nm = onnx.load({str(transformer)!r})\nfeed = (np.ones((1, 4), int),) * 2")
    reply = kernel.run('%perflab run m --inputs feed --budget 0.01 --vs "--threads 1" --out r')
    assert {"text/html", "text/plain"} == set(reply.value)
    assert kernel.value("r.frame['variant'].tolist()") == ["default", "threads 1"]
    assert "image/png" in kernel.run("r.plot()").value
    kernel.run("%perflab export 'a report.md' r")
    assert "threads 1" in (kernel.folder / "a report.md").read_text("utf-8")


def test_compare_in_a_cell(kernel):
    kernel.run("x, seen = 1, set()")
    cell = "# --- setup\nhere = %pwd\n# --- a\nx = x + 1\nseen.add(x)\n# --- b\nseen.add(f'{x}')\n# --- c\nmissing"
    reply = kernel.run(f"%%perflab compare --budget 0.02 --out r\n{cell}")
    assert reply.value is None
    assert f'File "Cell {reply.count}", line 10' in reply.displays[0]["text/plain"]
    assert kernel.value("(x, seen, r.frame['verdict'][2])") == (1, {2, "1"}, "failed")


@pytest.mark.parametrize(
    "cell",
    [
        "r = %perflab time --budget 0.02 await visit()",
        "%%perflab time --budget 0.02 --out r\nawait visit()",
        "%%perflab compare --budget 0.02 --out r" + "".join(f"\n# --- {n}\nawait visit()" for n in ("setup", 1, 2)),
    ],
)
def test_timed_code_awaits_on_the_kernels_loop(kernel, cell):
    kernel.run(
        "loops = set()\nasync def visit():\n    await asyncio.sleep(0)\n    loops.add(asyncio.get_running_loop())"
    )
    kernel.run(cell)
    assert kernel.value("(loops == {asyncio.get_running_loop()}, bool(r.frame['samples'].all()))") == (True, True)


@pytest.mark.parametrize(
    "pause",
    ["time.sleep(0.001)", "await asyncio.sleep(0.001)", "await asyncio.sleep(0)\n# --- after an awaited set-up"],
)
def test_an_interrupt_shows_the_samples_so_far(kernel, pause):
    body = f"{pause}\ncalls.append(1)\nif len(calls) == 20: print('now', flush=True)"
    kernel.run("calls = []")
    reply = kernel.attempt(f"%%perflab time --budget 1000 --margin 0\n{body}", interrupt_on="now")
    assert reply.error in ("KeyboardInterrupt", "CancelledError")
    assert "Interrupted" in reply.displays[0]["text/plain"]


def test_reloading_leaves_one_set_of_hooks(kernel):
    hooks = "(len(get_ipython().input_transformers_post), len(get_ipython().Completer.custom_matchers))"
    before = kernel.value(hooks)
    kernel.run("%unload_ext perflab")
    assert kernel.attempt("%perflab").error == "UsageError"
    kernel.run("%load_ext perflab\n%reload_ext perflab")
    assert kernel.value(hooks) == before
    assert len(kernel.run("%%perflab profile\n1").displays) == 1


@pytest.mark.system
def test_results_outlive_the_kernel(tmp_path):
    with Kernel(tmp_path) as first:
        shown = first.run("%load_ext perflab\n%perflab time --budget 0.01 --name kept 1 + 1").value
    with Kernel(tmp_path) as second:
        assert second.run("%load_ext perflab\n%perflab load kept").value == shown
        assert "kept" in second.run("%perflab runs").value["text/html"]
        assert "kept" not in second.run("%perflab delete kept\n%perflab runs").value["text/html"]


def test_terminal_ipython(tmp_path):
    arguments = ["-m", "IPython", "--simple-prompt", "--no-banner", "--colors=nocolor"]
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    with pexpect.spawn(sys.executable, arguments, env=environment, encoding="utf-8", timeout=PATIENCE_S) as terminal:
        terminal.sendline("%load_ext perflab")
        terminal.sendline(
            "%%perflab profile\nimport asyncio, time\nawait asyncio.sleep(0.01)\ntime.sleep(0.2)\n6 * 7\n\n"
        )
        terminal.expect_exact("Out[2]: 42")
        terminal.expect(r"time.sleep\(0.2\) +Cell 2:4")
        terminal.sendline("%perflab time --budget 0.01 await asyncio.sleep(0)")
        terminal.expect("variant +median")
        terminal.sendline("%perflab run absent.onnx")
        terminal.expect_exact("PerflabError: There is no model file")
