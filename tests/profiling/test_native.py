import subprocess
import sys
import time

import numpy as np
import pytest

import perflab
from perflab import PerflabError
from tests.support.profiles import finding

pytestmark = pytest.mark.system


def repeat(step, seconds=0.6):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        step()


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True).stdout


def test_python_and_native_frames_stand_in_one_stack():
    values = np.random.default_rng(0).normal(size=200_000)
    result = perflab.profile(lambda: repeat(lambda: np.sort(values)), "native")
    stacks = result.tables["stacks"]
    native = stacks[stacks["file"].str.contains("_multiarray_umath")]
    assert "array_sort" in set(native["function"])
    # py-spy may cut a stack short, which leaves a native frame with no parent.
    assert "sort" in set(stacks["function"].reindex(native["parent"]))
    assert stacks.loc[stacks["function"] == "repeat", "line"].tolist() == [repeat.__code__.co_firstlineno]
    assert not stacks["function"].str.match("0x").any()
    assert result.tables["packages"]["package"][0] == "numpy"


def test_a_stripped_engine_is_one_row_and_points_to_ops(transformer):
    python(
        "import sys, time, numpy, onnxruntime, perflab\n"
        "options = onnxruntime.SessionOptions(); options.intra_op_num_threads = 1\n"
        "session = onnxruntime.InferenceSession(sys.argv[1], options)\n"
        "feed = {each.name: numpy.ones((8, 32), 'int64') for each in session.get_inputs()}\n"
        "with perflab.Profiler('native'):\n"
        "    until = time.thread_time() + 0.6\n"
        "    while time.thread_time() < until: session.run(None, feed)\n",
        str(transformer),
    )
    result = perflab.last()
    assert result.frame["function"][0] == "<onnxruntime_pybind11_state.so>"
    assert "`ops` gives onnxruntime's time by operator" in finding(result, "onnxruntime_pybind11_state.so that")


def test_where_attaching_is_forbidden_the_error_says_how_to_allow_it():
    """The process makes itself unreadable and, if it is root's, denies its children the right to read it anyway."""
    printed = python(
        "import ctypes, perflab\n"
        "prctl = lambda option, value: ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))\n"
        "prctl(24, 19); prctl(4, 0)  # PR_CAPBSET_DROP of CAP_SYS_PTRACE; PR_SET_DUMPABLE\n"
        "try: perflab.profile(lambda: print('ran'), 'native')\n"
        "except perflab.PerflabError as error: print(error)\n"
    )
    assert printed.startswith("py-spy is not allowed to attach")
    assert "--cap-add SYS_PTRACE" in printed
    assert "ptrace_scope" in printed


def test_only_one_can_attach_at_a_time():
    with pytest.raises(PerflabError, match="Another profile with --mode native"):
        perflab.profile(lambda: perflab.profile(int, "native"), "native")


def test_brief_code_says_that_it_was_too_brief():
    result = perflab.profile(int, "native")
    assert ("too few samples" in " ".join(result.findings)) == (result.meta["samples"] < 10)


def test_without_py_spy_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *arguments, **keywords: None)
    with pytest.raises(PerflabError, match="profilers"):
        perflab.profile(int, "native")
