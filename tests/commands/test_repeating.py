"""Each result's command runs in a kernel that has nothing but the extension, or names all that it lacks."""

import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import perflab
from perflab.commands import NAMES, find_command
from perflab.commands.syntax import origins
from perflab.core.repeats import introduction, magic_line
from tests.support.decoders import decoder
from tests.support.every_kind import SMALL
from tests.support.kernel import Kernel
from tests.support.layered import chain, rows
from tests.support.models import model

NOTEBOOK = """
%load_ext perflab
import asyncio, functools, json, os, sys, xml.dom.minidom
import numpy as np, onnx, onnxruntime as ort
import perflab
from math import pi, sqrt as root
sys.path.insert(0, "lib")
import own
N = 50
xs = list(range(N))
feed = {"x": np.ones((1, 2, 3), "float32")}
secret, seen = json.loads('["hush", 31337]'), []
pin = secret[1]
real = {"x": np.full((1, 2, 3), pin, "float32")}
changed = list(range(9))
changed.reverse()
proto, session = onnx.load("small.onnx"), ort.InferenceSession("small.onnx")

@functools.lru_cache(maxsize=0)
def square(x):
    return x * x

def work(count=N):
    with perflab.span("work"):
        return sum(square(x) for x in range(count))

class Job:
    def run(self):
        return root(pi)

async def nap():
    await asyncio.sleep(0)

def peek():
    return len(secret)

def greet():
    return "hush"

def distance(a, b):
    return float(np.abs(a["y"] - b["y"]).max())

def serve():
    return ort.InferenceSession("small.onnx").run(None, feed)

@perflab.graph_pass
def idle(model):
    return 0

job = Job()
a = perflab.profile(work, "calls", name="same")
b = perflab.profile(work, "calls", name="same")
"""
QUICK = "--budget 0.001"
# Each cell, with the names that its result must say it needs.
CELLS = {
    "perflab.time(lambda: xml.dom.minidom.parseString('<a/>'), 0.001)": [],
    f"%perflab time {QUICK} np.sort(xs) * root(pi) + own.ONE": [],
    "perflab.time(nap, 0.001)": [],
    "perflab.time(functools.partial(work, 3), 0.001, sync=np.geterr)": [],
    "perflab.compare({str(n): lambda n=n: work(n) for n in (1, 2)}, 0.001)": [],
    f"%%perflab compare {QUICK} --sync work\n# --- a\nJob().run()\n# --- b\nroot(pi)": [],
    f"%%perflab time {QUICK}\nys = sorted(xs)\nlen(ys)": [],
    "%%perflab profile --mode lines --function work --out kept\n%time work()\nprint('\\n')": [],
    "work()\nwork(2)|%perflab profile --mode calls cell": [],
    "perflab.trace(lambda: [work(), perflab.step(), work()], (0, 1), frameworks=False)": [],
    "%%perflab trace --schedule warmup=1,record=2 --no-frameworks\nwork()": [],
    "%perflab profile os.stat(HOME)": [],
    "%perflab diff a b": [],
    "perflab.diff(a, 'same')": [],
    "%perflab size np --by file": [],
    "%perflab ops session --inputs feed --runs 1": [],
    "p = %perflab profile serve()|%perflab ops p.models[0] --runs 1": [],
    "%perflab view graph p.models[0]": [],
    "%%perflab profile\nserve()\nserve()|perflab.ops(perflab.last().models[0], runs=1)": [],
    "%perflab optimize small.onnx --on idle --metric distance --tolerance 0.1|%perflab view graph": [],
    "perflab.ops('small.onnx', variants={'1': {'threads': 1}, 'own': {'on': [idle]}}, runs=1)": [],
    f"%perflab time {QUICK} (secret, pin, peek(), sorted(changed), np.pi)": ["secret", "pin", "peek", "changed"],
    "perflab.time(job.run, 0.001)": ["job"],
    "perflab.time(greet, 0.001)": ["greet"],
    "%perflab trace --no-frameworks --on-ready seen.append N = N + 0": ["seen", "N"],
    "%perflab ops proto --inputs real --runs 1": ["proto", "real"],
    "q = %perflab profile session.run(None, real)|%perflab ops q.models[0] --runs 1": ["session", "real"],
}
# For every kind, what follows its name on a line, and its Python arguments.
KINDS = {
    "profile": ("--mode calls sum(range(99))", "lambda: sum(range(99)), 'calls'"),
    "trace": ("--no-frameworks sum(range(99))", "lambda: sum(range(99)), frameworks=False"),
    "time": (f"{QUICK} sum(range(99))", "lambda: sum(range(99)), 0.001"),
    "compare": (f"{QUICK} blocks.py", "{'a': dict, 'b': list}, 0.001"),
    "view": ("graph small.onnx", "'graph', 'small.onnx'"),
    "convert": ("small.onnx --to openvino", "'small.onnx', 'openvino'"),
    "doctor": ("", ""),
    "run": (f"small.onnx {QUICK} --name base", "'small.onnx', {'1': {'threads': 1}, 'all': {}}, budget=0.001"),
    "generate": (f"lm/model.onnx --prompts p.txt {QUICK}", "'lm/model.onnx', prompts='p.txt', budget=0.001"),
    "ops": ("small.onnx --runs 1", "'small.onnx', runs=1"),
    "passes": ("small.onnx", "'small.onnx'"),
    "optimize": ("small.onnx", "'small.onnx'"),
    "ablate": ("small.onnx --budget 0.1", "'small.onnx', budget=0.1"),
    "bisect": ("small.onnx", "'small.onnx'"),
    "layers": ("small.onnx --on fuse_reshapes", "'small.onnx', on='fuse_reshapes'"),
    "tune": ("small.onnx --budget 1 --engine onnxruntime", "'small.onnx', budget=1, engine='onnxruntime'"),
    "quantize": (
        "chain.onnx --samples rows --budget 1 --recipe quantize_int8",
        "'chain.onnx', 'rows', budget=1, recipe='quantize_int8'",
    ),
    "sweep": (f"small.onnx --batch 1,2 {QUICK}", "{'models': 'small.onnx', 'batch': [1, 2]}, budget=0.001"),
    "size": ("small.onnx --by dtype", "'small.onnx', 'dtype'"),
    "diff": ("base base", "perflab.load('base'), perflab.load('base')"),
    "check": (f"small.onnx base {QUICK} --threshold 9900%", "perflab.load('base'), perflab.load('base'), budget=0.001"),
    "cache": ("", ""),
}


def run_afresh(kernel, result):
    """Everything that the cell names must be its own, and it must give a result of the same kind."""
    reply = kernel.attempt(result.meta["command"])
    assert reply.error is None, "\n".join([result.meta["command"], *reply.traceback])
    again = latest()
    assert (again.id != result.id, again.kind, again.meta.get("raised")) == (True, result.kind, None)
    assert "NameError" not in repr(again), result.meta["command"]
    return again


def latest():
    return perflab.load(perflab.runs().sort_values("created")["id"].iloc[-1])


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    onnx.save(model(SMALL), "small.onnx")
    return tmp_path


@pytest.mark.system
def test_a_notebooks_commands_run_in_another_kernel_or_say_what_they_need(home):
    Path("lib").mkdir()
    Path("lib/own.py").write_text("ONE = 1")
    results = {}
    with Kernel(home) as kernel:
        kernel.run(NOTEBOOK)
        for cells, needs in CELLS.items():
            for cell in cells.replace("HOME", repr(str(home / "lib"))).split("|"):
                kernel.run(cell)
            results[cells] = result = latest()
            assert list(result.meta["needs"]) == needs, cells
            assert not re.search(rf"hush|31337|{home}", str([result.meta["command"], result.meta["needs"]]))
        first, second = kernel.value("(a.id, b.id)")
    assert results["perflab.diff(a, 'same')"].meta["command"] == f"%perflab diff {first} {second}"
    assert results["%perflab size np --by file"].meta["command"] == "%perflab size numpy --by file"
    assert results["%perflab ops proto --inputs real --runs 1"].meta["needs"] == {
        "proto": "a ModelProto",
        "real": "a dict of 1 item",
    }
    with Kernel(home) as kernel:
        kernel.run("%load_ext perflab")
        for result in filter(lambda each: not each.meta["needs"], results.values()):
            kernel.run("%reset -f")
            again = run_afresh(kernel, result)
            assert again.meta["needs"] == {}


@pytest.mark.system
def test_the_programs_line_runs_in_a_kernel_and_leaves_it_as_it_was(home):
    Path("my job.py").write_text("import sys\nassert __name__ == '__main__' and sys.argv[1:] == ['-v', 'a b']")
    Path("job.py").write_text("import sys\nassert sys.argv[1:] == ['-v']")
    with Kernel(home) as kernel:
        kernel.run("%load_ext perflab")
        state = "[(s.argv, s.path, id(s.modules['__main__'])) for s in [__import__('sys')]]"
        before = kernel.value(state)
        for code in ([str(home / "my job.py"), "-v", "a b"], ["-m", "job", "-v"]):
            subprocess.run([sys.executable, "-m", "perflab", "profile", "--mode", "calls", *code], check=True)
            result = latest()
            assert str(home) not in result.meta["command"]
            assert run_afresh(kernel, result).meta["command"] == result.meta["command"]
        assert kernel.value(state) == before


def test_the_table_has_every_kind():
    assert set(KINDS) == {name for name in NAMES if find_command(name).kind}


@pytest.mark.system
@pytest.mark.soak
@pytest.mark.parametrize("door", ["magic", "function", "program"])
def test_every_kind_through_every_door_runs_in_a_fresh_kernel(home, door):
    import numpy as np

    decoder(name=home / "lm/model.onnx")
    Path("p.txt").write_text("w1 w2\n")
    Path("blocks.py").write_text("# --- a\ndict()\n# --- b\nlist()\n")
    assert Path(chain(2, 32)).name == "chain.onnx"
    Path("rows").mkdir()
    for number, row in enumerate(rows(12, 32)):
        np.savez(f"rows/{number}.npz", **row)
    perflab.run("small.onnx", budget=0.001, name="base")
    with Kernel(home) as kernel:
        kernel.run("%load_ext perflab\nimport perflab")
        for kind, (line, arguments) in KINDS.items():
            if door == "program":
                subprocess.run([sys.executable, "-m", "perflab", kind, *shlex.split(line)], check=True)
            else:
                kernel.run(f"%perflab {kind} {line}" if door == "magic" else f"perflab.{kind}({arguments})")
            result = latest()
            assert (result.kind, result.meta["needs"]) == (kind, {})
            with Kernel(home) as fresh:
                fresh.run("%load_ext perflab")
                run_afresh(fresh, result)


def test_a_command_is_called_a_way_to_repeat_only_if_it_is_one():
    assert "%load_ext" in introduction({"needs": {}})
    assert "`xs` (a list) and `net` (a Net)" in introduction({"needs": {"xs": "a list", "net": "a Net"}})
    assert "repeat" not in introduction({"command": "%perflab time f()"})
    assert magic_line({"command": "import numpy as np\nx = np.ones(3)\n%perflab run m --inputs x"}).endswith("x")
    assert magic_line({"command": "%%perflab profile\n%perflab runs"}) == ""


def test_lambdas_of_one_text_keep_their_own_values():
    command = perflab.compare({str(n): lambda n=n: sum(range(n)) for n in (3, 40)}, 0.001).meta["command"]
    assert command.endswith("# --- setup\nn = 3\nn_2 = 40\n# --- 3\nsum(range(n))\n# --- 40\nsum(range(n_2))")


def test_an_offered_line_names_what_it_needs():
    from perflab.commands.syntax.repeating import offer

    layers = find_command("layers")
    assert offer(layers, {"a": "m.onnx"}) == ": `%perflab layers m.onnx`"
    assert offer(layers, {"a": "m.onnx", "inputs": {"x": [31337]}}) == (
        ", with your `INPUTS` (a dict of 1 item): `%perflab layers m.onnx --inputs INPUTS`"
    )
    assert offer(layers, {"a": "--"}) == ": `import perflab; perflab.layers(a='--')`"


def test_an_object_that_raises_when_looked_at_is_named_as_a_need():
    class Touchy:
        def __getattr__(self, name):
            raise RuntimeError(name)

    touchy = Touchy()
    meta = perflab.time(lambda: id(touchy), 0.001).meta
    assert (meta["command"], meta["needs"]) == ("%perflab time --budget 0.001 id(touchy)", {"touchy": "a Touchy"})


@pytest.mark.parametrize(
    ("formula", "has_values"),
    [
        ("{'x': [[0.123456] * 64]}", True),
        ("[[4711] * 8]", True),
        ("[pin] * N", True),
        ("np.ones((1, 8)) * pin", True),
        ("np.zeros(8) + 0.37", True),
        ("np.arange(0.37, 9)", True),
        ("{'x': [[1] * N]}", False),
        ("np.random.default_rng(7).standard_normal((N, 64)).reshape(-1, 8)", False),
    ],
)
def test_a_formula_with_a_value_in_it_is_data(formula, has_values):
    assert origins._has_values(ast.parse(formula, mode="eval").body, {"pin": 31337, "N": 8}) == has_values


def test_a_report_holds_no_input_that_was_written_as_a_formula(tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext perflab\n%perflab example m.onnx")
        kernel.run("feed = {'input_ids': [[777] * 8], 'attention_mask': [[1] * 8]}")
        kernel.run("r = %perflab ops m.onnx --inputs feed --runs 1")
        assert kernel.value("(r.meta['command'], list(r.meta['needs']))") == (
            "%perflab ops m.onnx --inputs feed --runs 1",
            ["feed"],
        )
