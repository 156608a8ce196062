"""The main job as a new user meets it: a built wheel, a new environment, a fresh kernel, a real model."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.kernel import Kernel

pytestmark = pytest.mark.system
CHECKOUT = Path(__file__).parents[2]
MODEL = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def test_the_main_job_from_a_wheel(tmp_path, browser):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", "dist", CHECKOUT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    (wheel,), python = tmp_path.glob("dist/*.whl"), tmp_path / "env/bin/python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", f"{wheel}[hub]", "ipykernel"], check=True)
    with Kernel(tmp_path, python) as kernel:
        kernel.run("%load_ext perflab")
        kernel.run(f'r = %perflab run {MODEL} --vs "--off ReshapeFusion" --vs "--threads 1"')
        kernel.run("slow = sorted(str(i) for i in range(2_000_000))")
        kernel.run("%perflab profile cell")
        kernel.run("%perflab export report.html")
        kernel.run("import perflab")
        package = Path(kernel.value("perflab.__file__")).parent
        assert package.is_relative_to(tmp_path)
        assert (package / "py.typed").exists()
        assert kernel.value("r.frame['variant'].tolist()") == ["default", "off ReshapeFusion", "threads 1"]
        assert max(kernel.value("r.frame['max_error'].tolist()")) < 1e-4
        assert "too briefly" not in kernel.value("repr(perflab.last())")
        assert kernel.value("len(slow)") == 2_000_000
    page, requests, problems = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / "report.html").as_uri()]
    assert problems == []
    for text in ("run: all-MiniLM-L6-v2", "changed the executed graph", "<genexpr>", "Cell 3:1"):
        assert text in page.inner_text("body")
    assert "<genexpr>" in page.frame_locator("iframe.perflab-live").locator("body").inner_text()
    assert page.evaluate("document.querySelector('img').naturalWidth") > 0
