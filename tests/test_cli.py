import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab.commands import NAMES


def program(*arguments):
    command = [Path(sys.executable).with_name("perflab"), *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_alone_it_lists_the_commands():
    listing = program().stdout
    assert all(f"\nperflab {name}  " in listing for name in NAMES)
    assert program("--version").stdout.strip() == f"perflab {perflab.__version__}"


def test_the_main_job_over_several_calls():
    program("example", "mon modèle.onnx")
    race = program("run", "mon modèle.onnx", "--budget", "50ms", "--vs", "--off ReshapeFusion", "--name=a race")
    assert (race.returncode, race.stderr) == (0, "")
    assert "changed the executed graph" in race.stdout
    assert "a race" in program("runs").stdout
    program("export", "table.csv")
    assert list(pd.read_csv("table.csv")["variant"]) == ["default", "off ReshapeFusion"]
    assert program("delete", "a race").returncode == 0
    assert program("runs").stdout == "No results.\n"


def test_an_error_is_one_line_and_a_status():
    done = program("run", "absent.onnx")
    assert done.returncode == 2
    assert done.stderr.startswith("perflab: There is no model file 'absent.onnx'.")
    assert done.stderr.count("\n") == 1


def test_a_script_is_profiled_as_python_would_run_it():
    Path("neighbour.py").write_text("def work(): pass")
    source = "import sys, neighbour\nif __name__ == '__main__':\n    neighbour.work()\n    print(sys.argv)\n"
    Path("job.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    done = program("profile", "--mode", "calls", "job.py", "--fast", "é")
    assert done.stdout.startswith("['job.py', '--fast', 'é']")
    assert perflab.last().frame.set_index("function").loc["work", "calls"] == 1


def test_blocks_in_a_script_are_compared():
    Path("blocks.py").write_text("n = 3\n# --- a\nn + 1\n# --- b\nn + 2\n")
    assert "return different values" in program("compare", "--budget", "0.02", "blocks.py").stdout


@pytest.mark.system
def test_a_module_is_profiled_as_python_would_run_it():
    Path("tool").mkdir()
    Path("tool/__init__.py").write_text("def prepare(): pass\nprepare()")
    Path("tool/work.py").write_text("def work():\n    return 1")
    Path("tool/__main__.py").write_text(
        "import sys\nfrom .work import work\nwork()\nprint(__name__, __package__, sys.argv[1:])\nsys.exit(3)"
    )
    done = program("profile", "--mode", "calls", "-m", "tool", "--mode", "x")
    assert (done.returncode, done.stdout.splitlines()[0]) == (3, "__main__ tool ['--mode', 'x']")
    assert {"prepare", "work"} <= set(perflab.last().frame["function"])
    assert "tool/__main__.py" in program("callers", "work").stdout
    program("profile", "--mode", "lines", "-m", "tool")
    assert "return 1" in program("view", "lines").stdout
    assert program("profile", "-m", "absent.x").stderr == "perflab: There is no module called 'absent.x'.\n"
