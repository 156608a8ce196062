"""perflab as a new user gets it: from a wheel or a git URL, in a new environment outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.kernel import Kernel
from tests.support.soak import count

pytestmark = pytest.mark.system
CHECKOUT = Path(__file__).parents[2]
MODEL = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
PYTHONS = {"this": sys.executable, "other": os.environ.get("OTHER_PYTHON") or sys.executable}
NEEDS = {
    f"run {MODEL}": "hub",
    "run model.onnx --engine openvino": "openvino",
    "convert model.onnx --to openvino": "openvino",
    "run other.pt2": "torch",
    "run other.pdmodel": "paddle",
    "profile --mode lines pass": "profilers",
    "profile --mode memory pass": "profilers",
    "profile --mode native pass": "profilers",
    "view graph": "profilers",
    "export trace.pftrace": "profilers",
    "export report.pdf": "reports",
    "export report.xlsx": "reports",
    "sweep model.onnx --scheduler tcp://HOST:8786": "dask",
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Made of the files that git knows, as they are now."""
    folder = tmp_path_factory.mktemp("sources")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--no-verify", "--message", "All"]):
        subprocess.run([*git, *step], cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "build", "--outdir", "dist"], cwd=folder, check=True)
    return {"wheel": next(folder.glob("dist/*.whl")), "git": f"git+{folder.as_uri()}"}


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(sources):
    folders = [CHECKOUT / "perflab", *(CHECKOUT / "extensions").glob("perflab_*")]
    files = {path.relative_to(folder.parent) for folder in folders for path in folder.rglob("*") if path.is_file()}
    with zipfile.ZipFile(sources["wheel"]) as wheel:
        held = {Path(name) for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {path for path in files if "__pycache__" not in path.parts}


@pytest.mark.parametrize("source", count(["wheel"], ["wheel", "git"]))
@pytest.mark.parametrize("python", count(["other"], list(PYTHONS)))
def test_the_main_job_needs_no_extra_and_the_rest_says_what_to_install(sources, source, python, tmp_path, browser):
    subprocess.run([PYTHONS[python], "-m", "venv", "env"], check=True)
    programs = tmp_path / "env/bin"
    subprocess.run([programs / "pip", "install", "--quiet", sources[source], "ipykernel"], check=True)
    assert subprocess.check_output([programs / "perflab", "example", "model.onnx"], text=True) == "model.onnx\n"
    for name in ("other.pt2", "other.pdmodel"):
        Path(name).touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.defpath)
        kernel = Kernel(tmp_path, programs / "python")
    with kernel:
        kernel.run("%load_ext perflab\nimport perflab, sys")
        print(kernel.value("sys.version"))
        assert Path(kernel.value("perflab.__file__")).is_relative_to(tmp_path)
        kernel.run('r = %perflab run model.onnx --budget 0.2 --vs "--off ReshapeFusion" --vs "--threads 1"')
        kernel.run("slow = sorted(str(i) for i in range(2_000_000))")
        kernel.run("%perflab profile cell")
        assert "too briefly" not in kernel.value("repr(perflab.last())")
        kernel.run("%perflab export report.html")
        assert kernel.value("r.frame['variant'].tolist()") == ["default", "off ReshapeFusion", "threads 1"]
        assert max(kernel.value("r.frame['max_error'].tolist()")) < 1e-4
        kernel.run("%perflab optimize model.onnx\n%perflab trace pass\n%perflab size onnx\n%perflab dashboard")
        advice = {line: "".join(kernel.attempt(f"%perflab {line}").traceback) for line in NEEDS}
        assert {line: re.findall(r'pip install "perflab\[(\w+)\]"', said) for line, said in advice.items()} == {
            line: [extra] for line, extra in NEEDS.items()
        }, advice
        pip, *words = shlex.split(advice[f"run {MODEL}"].partition("Run: ")[2])
        subprocess.run([programs / pip, *words, "--quiet"], check=True)
        assert kernel.value(f"perflab.run({MODEL!r}, budget=0.1).frame['verdict'].tolist()") == ["baseline"]
    page, requests, problems = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / "report.html").as_uri()]
    assert problems == []
    for text in ("run: model.onnx", "changed the executed graph", "<genexpr>", "Cell 5:1"):
        # On a busy machine, warnings fold the other findings away.
        assert text in page.text_content("body")
    assert "<genexpr>" in page.frame_locator("iframe[title='Flame graph']").locator("body").inner_text()
    assert page.evaluate("document.querySelector('img').naturalWidth") > 0
