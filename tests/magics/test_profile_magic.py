"""Every spelling of `profile`, in a real kernel."""

import re

import pytest

from tests.support.kernel import Kernel, announced

HEADS = pytest.mark.parametrize(
    "head",
    [
        "%%perflab profile",
        "%%perflab profile cell",
        "\n%%perflab profile --mode calls",
        "%%perflab profile --mode lines",
        pytest.param("%%perflab profile --mode native", marks=pytest.mark.system),
    ],
)


@pytest.fixture(scope="module", autouse=True)
def nap(kernel):
    return kernel.run("def nap():\n    time.sleep(0.15)").count


def rows(kernel, column="function"):
    return set(kernel.value(f"perflab.last().frame[{column!r}].tolist()"))


@pytest.mark.system
@HEADS
def test_the_cell_behaves_as_it_would_without_the_magic(kernel, head, nap):
    body = "a = 1\ns = '''x\n  {a} $a\n%pwd\n'''\nhere = %pwd\nawait asyncio.sleep(0.1)\nnap()\nprint('out')\na + 41"
    reply = kernel.run(f"{head}\n{body}")
    assert (reply.value["text/plain"], reply.printed) == ("42", "out\n")
    assert kernel.value(f"(s, here, Out[{reply.count}])") == ("x\n  {a} $a\n%pwd\n", str(kernel.folder), 42)
    (shown,) = reply.displays
    assert "Flame graph" in shown["text/html"]
    assert f"Cell {nap}:1" in shown["text/plain"]
    assert {"nap", "<awaiting>"} <= rows(kernel)
    assert f"Cell {reply.count}" in rows(kernel, "file")


@HEADS
def test_the_kernels_frames_and_threads_are_hidden(kernel, head):
    kernel.run(
        f"{head}\nt = threading.Thread(target=nap, name='mine'); t.start()\nfor _ in range(3000): print()\nnap()"
    )
    assert kernel.value("perflab.last().tables['threads']['thread'].tolist()") == ["MainThread", "mine"]
    assert not [file for file in rows(kernel, "file") if file.startswith(("ipy", "IPy", "zmq", "perflab", "tornado"))]


@HEADS
def test_an_exception_fails_the_cell_and_keeps_the_profile(kernel, head):
    reply = kernel.attempt(f"{head}\n\nnap()\nbefore = 1\n1 / 0\nafter = 1")
    assert reply.error == "ZeroDivisionError"
    assert "---> 5" in re.sub("\x1b.*?m", "", "".join(reply.traceback))
    assert kernel.value("('before' in globals(), 'after' in globals())") == (True, False)
    assert "nap" in reply.displays[0]["text/plain"]
    assert {file.split()[0] for file in rows(kernel, "file") if file and ".so" not in file} <= {"Cell", "<built-in"}


@pytest.mark.parametrize("wait", ["time.sleep(100)", "while True: await asyncio.sleep(0.01)"])
def test_an_interrupt_fails_the_cell_and_keeps_the_profile(kernel, wait):
    reply = kernel.attempt(f"%%perflab profile\nnap()\n{announced(wait)}", interrupt_on="now")
    assert reply.error in ("KeyboardInterrupt", "CancelledError")
    assert "nap" in rows(kernel)
    assert kernel.value("[t.name for t in threading.enumerate() if 'perflab' in t.name]") == []


def test_out_binds_the_result_and_a_semicolon_hides_the_value(kernel):
    assert kernel.run("%%perflab profile --out p --name 'my cell'\nnap()\n7;").value is None
    assert kernel.value("(p.name, p is perflab.last())") == ("my cell", True)


@pytest.mark.parametrize(
    "cell",
    [
        "%%perflab profile\n%%capture\nnap()",
        "%%capture\n%%perflab profile\nnap()",
        "%%perflab profile\nget_ipython().run_cell('1')\nnap()",
        "%%perflab profile\nget_ipython().run_cell('')\nnap()",
        "%%perflab profile\n%time nap()",
        "get_ipython().run_cell_magic('perflab', 'profile', 'nap()')",
        "x = 1\nget_ipython().run_cell_magic('perflab', 'profile', 'nap()')",
    ],
)
def test_with_other_magics(kernel, cell):
    before = kernel.value("len(perflab.runs())")
    kernel.run(cell)
    assert kernel.value("len(perflab.runs())") == before + 1
    assert "nap" in rows(kernel)


def test_a_statement(kernel):
    kernel.run("x = 5\nr = %perflab profile --name s y = {'k': max(x, -1)}; nap()")
    assert kernel.value("(y, r.name, r.kind)") == ({"k": 5}, "s", "profile")
    kernel.run("def f(local):\n    %perflab profile seen.append([local for _ in 'a'])\nseen = []\nf(3)")
    assert kernel.value("seen") == [[3]]
    reply = kernel.attempt("%perflab profile nap(); 1 / 0")
    assert (reply.error, "nap" in reply.displays[0]["text/plain"]) == ("ZeroDivisionError", True)


def test_a_statement_awaits_on_the_kernels_loop(kernel):
    kernel.run("loop = asyncio.get_running_loop()\nasync def here():\n    nap()\n    return asyncio.get_running_loop()")
    kernel.run("é = 1\nré = %perflab profile used = await here()")
    assert kernel.value("(used is loop, 'nap' in set(ré.frame['function']))") == (True, True)


def test_an_earlier_cell(kernel):
    kernel.run("count = 0")
    first = kernel.run("count += 1\nawait asyncio.sleep(0)\nnap()\ncount * 100").count
    again = kernel.run("%perflab profile cell")
    assert again.displays[0]["text/plain"] == "200"
    assert f"Cell {first}:3" in again.value["text/plain"]
    kernel.run("%perflab profile cell")
    kernel.run("other = 1")
    kernel.run(f"%perflab profile --mode calls cell {first}")
    assert kernel.value("count") == 4
    assert "no In[9999]" in kernel.attempt("%perflab profile cell 9999").traceback[0]


def test_a_bad_option_stops_the_cell_before_it_runs(kernel):
    reply = kernel.attempt("%%perflab profile --mode exact\nran = True")
    assert reply.traceback == [
        "PerflabError: No profiling mode 'exact'. Choose from: sample, calls, lines, memory, native."
    ]
    assert kernel.value("'ran' in globals()") is False


def test_the_first_profile_of_a_kernel_sees_heavy_imports(tmp_path):
    with Kernel(tmp_path) as fresh:
        fresh.run("%load_ext perflab")
        fresh.run("%%perflab profile --out p\nimport pandas")
        assert "pandas/__init__.py" in fresh.value("p.frame['file'].tolist()")


def test_an_option_after_the_code_is_named_and_the_retry_finds_the_cell(kernel):
    kernel.run("from __future__ import annotations\ndef later(x: Undefined): pass\nlater(1)")
    assert "Options come before" in kernel.attempt("%perflab profile cell --mode calls").traceback[0]
    kernel.run("%perflab profile --mode calls cell")
    assert "later" in rows(kernel)


def test_stop_iteration_stays_itself(kernel):
    assert kernel.attempt("%perflab profile next(iter([]))").error == "StopIteration"


def test_lines_of_the_cell_and_of_what_it_defines_and_names(kernel, nap):
    cell = "def twice(x):\n    return 2 * x\nfor i in range(3):\n    twice(i)\nnap()\n7"
    reply = kernel.run(f"%%perflab profile --mode lines\n{cell}")
    lines = kernel.value("perflab.last().tables['lines'][['function', 'line', 'hits', 'source']].values.tolist()")
    assert ["twice", 3, 3, "    return 2 * x"] in lines
    assert ["<module>", 5, 3, "    twice(i)"] in lines
    assert ["nap", 2, 1, "    time.sleep(0.15)"] in lines
    assert "background-color:rgba(235,90,30,0.65)" in reply.displays[0]["text/html"]
    kernel.run(cell.replace("twice", "plain"))
    assert kernel.value("(twice.__code__.co_code == plain.__code__.co_code, 'run_code' in vars(get_ipython()))") == (
        True,
        False,
    )


def test_lines_of_a_named_function(kernel):
    kernel.run(
        "import json\n%perflab profile --mode lines --function json.dumps --function shlex.quote json.dumps(1); nap()"
    )
    assert kernel.value("set(perflab.last().tables['lines']['function'])") == {"<module>", "dumps"}


def test_memory_of_a_cell(kernel):
    kernel.run("def grow():\n    return len(bytearray(50_000_000))")
    reply = kernel.run("%%perflab profile --mode memory\nkept = bytearray(20_000_000)\ngrow()")
    assert reply.value["text/plain"] == "50000000"
    top = kernel.value("perflab.last().frame[['function', 'source', 'self_bytes']].values.tolist()[:2]")
    assert [(name, source, round(size, -6)) for name, source, size in top] == [
        ("grow", "", 50e6),
        ("<module>", "kept = bytearray(20_000_000)", 20e6),
    ]
    assert "PerflabMagics" not in reply.displays[0]["text/html"]


def test_a_diff_matches_functions_across_cells_that_were_run_again(kernel):
    kernel.run("def load():\n    time.sleep(0.3)\ndef main():\n    load()")
    kernel.run("%%perflab profile --mode calls --out old\nmain()")
    second = kernel.run("x = 1\n\ndef main():\n    load()\ndef load():\n    time.sleep(0); time.sleep(0)").count
    kernel.run("%%perflab profile --mode calls --name new\n\nmain()")
    kernel.run("d = %perflab diff old new")
    table = kernel.value("d.frame[['function', 'file', 'line', 'calls_before', 'calls_after']].values.tolist()")
    assert len(table) == 4
    assert ["sleep", "<built-in time>", 0, 1, 2] in table
    assert ["load", f"Cell {second}", 5, 1, 1] in table
    kernel.run("up = %perflab callers load")
    assert kernel.value("up['function'].tolist()") == ["main"]


def plain(reply):
    return re.sub("\x1b.*?m", "", "\n".join(reply.traceback))


def lead(shown):
    return " ".join(shown["text/plain"].split("\n\n")[1].split())


def test_the_cell_is_shown_with_its_slow_line_and_named_after_it(kernel):
    body = "import json\nnumbers = list('ab')\n\nfor _ in range(2):\n    json.dumps(numbers)\n    time.sleep(0.1)"
    number = kernel.run(body).count
    shown = kernel.run("%perflab profile cell").value
    assert re.fullmatch(rf"`time.sleep\(0.1\)` \(Cell {number}, line 6\) takes \d+% of the time.", lead(shown))
    assert kernel.value("perflab.last().name") == "time.sleep(0.1)"
    assert kernel.value("perflab.last().tables['lines'].query('function == \"<module>\"')['source'].tolist()") == [
        line for line in body.splitlines() if line
    ]
    assert kernel.run(f"%%perflab trace\n{body}").displays[0]["text/plain"].startswith("trace: numbers = list")


def test_cells_that_do_no_work_are_skipped(kernel):
    number = kernel.run("nap()").count
    for cell in ("%load_ext perflab\n# a remark\nimport perflab", "p = %perflab profile pass", "p", "%perflab runs"):
        kernel.run(cell)
    for _ in range(2):
        shown = kernel.run("%perflab profile cell").value["text/plain"]
        assert shown.startswith("profile: nap()")
        assert f"Cell {number}:1" in shown


@pytest.mark.parametrize(
    "cell",
    [
        "%%perflab profile\nnap()\nfail()",
        "%perflab profile nap(); fail()",
        "%perflab profile await asyncio.sleep(0.1); fail()",
    ],
)
def test_a_cell_that_raised_is_marked_and_its_traceback_is_the_users(kernel, cell):
    kernel.run("def fail():\n    return {}['a secret key']")
    reply = kernel.attempt(cell)
    assert reply.error == "KeyError"
    assert "return {}['a secret key']" in plain(reply)
    assert not re.search(r"PerflabMagics|perflab/\w+/\w+\.py", plain(reply))
    assert lead(reply.displays[0]).startswith("The code raised KeyError, so this is only the part that ran.")
    # The very first sample may catch a generator that has just yielded, and have no place for it.
    shares = dict(kernel.value("perflab.last().frame[['function', 'share']].values.tolist()"))
    assert shares.get("<unattributed>", 0) < 0.5
    kernel.run("failed = perflab.load(perflab.last().id)\nfailed.export('failed.md')")
    assert "raised KeyError" in (kernel.folder / "failed.md").read_text("utf-8")
    assert kernel.value("perflab.runs()['ended'].tolist()[-1]") == "raised KeyError"
    assert "raised KeyError" in kernel.value("repr(perflab.view('table', failed))")
    assert "raised KeyError, so these are not two whole runs" in kernel.value(
        "' '.join(repr(perflab.diff(failed, failed)).split())"
    )
    assert kernel.value("'showtraceback' in vars(get_ipython())") is False


@pytest.mark.parametrize("command", ["profile", "trace"])
def test_an_interrupted_cell_is_marked(kernel, command):
    reply = kernel.attempt(f"%%perflab {command}\n{announced('time.sleep(100)')}", interrupt_on="now")
    assert lead(reply.displays[0]).startswith("The code was interrupted")
    assert kernel.value("perflab.runs()['ended'].tolist()[-1]") == "interrupted"


def test_an_error_that_a_nested_cell_shows_does_not_end_the_profile(kernel):
    kernel.attempt("%%perflab profile\nget_ipython().run_cell('1 / 0')\nnap()")
    assert "nap" in rows(kernel)
    assert kernel.value("'raised' in perflab.last().meta") is False


@pytest.mark.parametrize("command", ["profile", "trace"])
@pytest.mark.parametrize(
    "statement", ["x = 1", "x += 1", "a, b = 1, 2", "print(y := 1)", "for x in [1]: pass", "import os as x"]
)
def test_an_assignment_inside_a_function_is_refused_before_it_runs(kernel, command, statement):
    reply = kernel.attempt(f"def f(x):\n    %perflab {command} {statement}\n    return x\nf(0)")
    assert "a magic can't assign to" in plain(reply)
    assert not reply.printed


def test_inside_a_function_what_would_not_be_lost_runs(kernel):
    kernel.run("box = {}\ndef f(x):\n    %perflab profile for i in [1, 2]: box[i] = [j for j in [x]]\nf(3)")
    assert kernel.value("box") == {1: [3], 2: [3]}
    number = kernel.run("again = globals().get('again', 0) + 1").count
    kernel.run(f"def f():\n    get_ipython().run_line_magic('perflab', 'profile cell {number}')\nf()")
    assert kernel.value("again") == 2


def test_the_line_that_the_display_offers_gives_the_operators(kernel, transformer):
    kernel.run("import numpy as np, onnxruntime as ort")
    kernel.run(f"import types\napp = types.SimpleNamespace(session=ort.InferenceSession({str(transformer)!r}))")
    cell = "app.session.run(None, dict.fromkeys(['input_ids', 'attention_mask'], np.ones((3, 11), 'int64')));"
    (shown,) = kernel.run(f"%%perflab profile\n{cell}").displays
    offered = re.search(r"`(%perflab ops \w{12}\.models\[0\])`", " ".join(shown["text/plain"].split()))[1]
    for _ in range(2):
        assert "MatMul" in kernel.run(f"{offered} --runs 1").value["text/plain"]
    assert "are gone" in plain(kernel.attempt("%perflab ops earlier.models[0]"))
    assert "%perflab ops p.models[0]" in kernel.run(f"p = %perflab profile {cell}\np").value["text/html"]
    for line in ("%perflab ops p.models[0]", '%perflab ops p.models["transformer"]'):
        kernel.run(f"o = {line} --runs 1")
        facts = "set(o.tables['inputs']['shape']), o.meta['command'].splitlines()[-2:], [*o.meta['needs']]"
        assert kernel.value(f"({facts})") == (
            {"3x11"},
            ["p = %perflab last", "%perflab ops p.models[0] --runs 1"],
            ["app"],
        )
    kernel.run("o = %perflab ops app.session --runs 1")
    assert kernel.value("o.name") == "transformer.onnx"


def test_other_magics_are_shown_as_they_were_typed(kernel):
    kernel.run("%%perflab profile\nhere = %pwd\n%time nap()")
    assert kernel.value("perflab.last().name") == "%time nap()"
    assert "here = %pwd" in kernel.value("perflab.last().tables['lines']['source'].tolist()")
