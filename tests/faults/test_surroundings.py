"""The user's settings, the files beside their code and the state of their folder change nothing for perflab."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import perflab
from perflab import PerflabError, PerflabWarning
from tests.support.every_kind import stored_results
from tests.support.results import work
from tests.support.workbench import LINES, MATERIAL, cell_for, workbench

STYLE = {
    "text.usetex": True,
    "font.family": "No Such Font",
    "font.size": 40,
    "figure.dpi": 17,
    "figure.facecolor": "black",
    "xtick.labelcolor": "red",
    "savefig.bbox": "tight",
    "savefig.transparent": True,
    "savefig.format": "pdf",
}
NAMESAKES = ["secrets", "statistics", "random", "json", "signal", "inspect", "queue", "numpy", "pandas", "onnx"]


def shown(results):
    pages = [(repr(each), each._repr_html_()) for each in results]
    perflab.export("report.md", results)
    return pages, {file.name: file.read_bytes() for file in Path().rglob("*.png")}


@pytest.mark.system
def test_every_kind_looks_the_same_under_any_settings():
    results = stored_results()
    expected = shown(results)
    with (
        matplotlib.rc_context(STYLE),
        np.errstate(all="raise"),
        np.printoptions(precision=1, legacy="1.13", formatter={"all": lambda value: "?"}),
        warnings.catch_warnings(action="error"),
    ):

        def settings():
            return dict(matplotlib.rcParams.copy().items()), np.geterr(), np.get_printoptions(), [*warnings.filters]

        before = settings()
        assert shown(results) == expected
        assert settings() == before
    assert len(expected[1]) > 10


def test_a_plot_is_saved_whatever_the_style_and_at_the_users_resolution():
    result = perflab.time(work, 0.01)
    expected = result.plot()._repr_png_()
    with matplotlib.rc_context(STYLE | {"savefig.dpi": 10, "savefig.bbox": None}):
        assert result.plot()._repr_png_() == expected
        result.plot().savefig("small.png")
    assert int.from_bytes(Path("small.png").read_bytes()[16:20]) == 96


@pytest.mark.parametrize("command", ["profile", "trace", "time"])
def test_the_users_code_runs_under_the_users_settings_and_may_change_them(command):
    seen = set()

    def look():
        with pytest.raises(UserWarning):
            warnings.warn("mine", stacklevel=1)
        seen.add((np.geterr()["under"], np.get_printoptions()["precision"]))
        np.seterr(over="ignore")

    with np.errstate(all="raise"), np.printoptions(precision=1), warnings.catch_warnings(action="error"):
        getattr(perflab, command)(look, **{"budget": 0.01} if command == "time" else {})
        assert np.geterr()["over"] == "ignore"
    assert seen == {("raise", 1)}


def test_perflabs_warning_is_raised_only_by_a_filter_that_names_it():
    def overflow():
        perflab.trace(lambda: [work(1) for _ in range(3) if perflab.span("a")(int)() == 0], limit=1)

    with warnings.catch_warnings(action="error", record=True) as caught:
        overflow()
    assert [each.category for each in caught] == [PerflabWarning]
    with warnings.catch_warnings(action="error", category=PerflabWarning), pytest.raises(PerflabWarning):
        overflow()


def delete_working_folder():
    os.mkdir("gone")
    os.chdir("gone")
    os.rmdir("../gone")


def test_without_a_working_folder_results_stay_in_memory_until_there_is_one(tmp_path):
    delete_working_folder()
    with pytest.warns(PerflabWarning, match="working folder has been deleted"):
        result = perflab.profile(work, "calls")
    assert list(perflab.runs()["id"]) == [result.id]
    with pytest.raises(PerflabError, match="working folder has been deleted"):
        result.export("report.html")
    assert result.export(tmp_path / "report.html").exists()
    os.chdir(tmp_path)
    perflab.time(work, 0.01)
    listed = subprocess.run([sys.executable, "-m", "perflab", "runs"], capture_output=True, text=True)
    assert result.id in listed.stdout


def plant(names, folder=Path()):
    for name in names:
        (folder / f"{name}.py").write_text("MINE = True\n")


@pytest.mark.system
@pytest.mark.parametrize("line", ["profile app/main.py", "trace app/main.py", "time --budget 0.01 app/main.py"])
def test_a_script_imports_its_neighbours_and_perflab_does_not(line):
    Path("app").mkdir()
    plant(NAMESAKES, Path("app"))
    imports = "".join(f"import {name}\nassert {name}.MINE\n" for name in NAMESAKES)
    Path("app/main.py").write_text(imports + "open('ran', 'w').close()\n")
    done = subprocess.run([sys.executable, "-m", "perflab", *line.split()], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert Path("ran").exists()


@pytest.mark.system
def test_functions_and_workers_pass_the_namesakes_by(transformer):
    plant(NAMESAKES)
    Path("main.py").write_text(
        f"import secrets\nimport perflab\nr = perflab.run({str(transformer)!r}, budget=0.1)\nr.export('r.html')\n"
        "assert 'failed' not in repr(r)\nimport numpy, random, secrets as again\n"
        "assert numpy.MINE and random.MINE and again is secrets\n"
    )
    done = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.system
@pytest.mark.soak
def test_every_command_works_under_strict_settings_with_no_working_folder(tmp_path):
    with workbench(tmp_path, material=False) as kernel:
        kernel.run(
            "import warnings, matplotlib, numpy\nos.mkdir('gone'); os.chdir('gone'); "
            f"os.rmdir('../gone')\nmatplotlib.rcParams.update({STYLE}); numpy.seterr(all='raise')\n"
            "os.environ['PYTHONWARNINGS'] = 'error'; warnings.simplefilter('error')"
        )

        def placed(text):
            for name in ("model.onnx", "big.trace.json", "report.", "again.onnx"):
                text = text.replace(f" {name}", f" {tmp_path}/{name}")
            return text

        kernel.run(placed(MATERIAL))
        errors = {}
        for line in LINES:
            more = f" --output {tmp_path}/written" * line.startswith(("convert", "optimize"))
            reply = kernel.attempt(cell_for(kernel, placed(line) + more, show="draw"))
            errors |= {line: "".join(reply.traceback)[-600:]} if reply.error else {}
        for line in ("profile --mode lines steps(10)", "export report.pdf before base"):
            assert "working folder has been deleted" in errors.pop(line)
        assert not errors, "\n".join(f"{line}: {error}" for line, error in errors.items())
