"""What a kernel, a terminal and the program show."""

import subprocess
import sys

import pytest

import perflab
from perflab.cli import main

WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.mark.system
def test_a_kernel_gets_the_widget_and_a_static_twin_with_the_cells_source(kernel):
    kernel.run("def slow():\n    return sorted(range(9))\nfound = perflab.profile(slow, 'calls')")
    messages = []
    kernel.client.execute_interactive("view = %perflab dashboard found\nview", output_hook=messages.append)
    live, twin = (each["content"]["data"] for each in messages if each["msg_type"] == "display_data")
    assert set(live) == {WIDGET, "text/plain"}
    assert set(twin) == {"text/html", "text/plain"}
    assert "slow" in twin["text/html"]
    assert "slow" in twin["text/plain"]
    kernel.run("view._choose(next(view.frame.query('function == \"slow\"').itertuples()))")
    assert "return sorted(range(9))" in kernel.value("repr(view)")


def test_the_program_gets_text(capsys):
    perflab.profile(lambda: sorted(range(9)), "calls", name="sorting")
    assert main(["dashboard", "sorting"]) == 0
    assert "with callees" in capsys.readouterr().out


@pytest.mark.system
def test_terminal_ipython_gets_text(tmp_path):
    perflab.profile(int, "calls", name="sorting")
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "--simple-prompt", "--ext", "perflab"]
    shown = subprocess.run(command, input="%perflab dashboard\n", capture_output=True, text=True, check=True).stdout
    assert "1 result" in shown
    assert "sorting" in shown
    assert "Box(" not in shown
