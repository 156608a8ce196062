"""The docs' example of an extension, installed through entry points and used."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.plugins import register

PAGE = Path(__file__).parents[2] / "docs" / "extensions.md"
USE = """
import onnx.parser, perflab
model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["" : 18]>
g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }''')
converted = perflab.convert(model, to="matrix")
assert list(converted.frame["stage"])[-3:] == ["read", "save", "other"], converted
assert perflab.run(converted, budget=0.01).meta["variants"]["default"]["engine"] == "matrix"
assert perflab.run(model, engine="matrix", budget=0.01).frame["max_error"][0] < 1e-6
"""


@pytest.mark.system
def test_the_docs_extension_converts_and_runs(tmp_path, monkeypatch):
    points = "matrix = my_package:Matrix\n[perflab.converters]\nmatrix = my_package:ToMatrix"
    register(tmp_path, monkeypatch, "perflab.engines", points)
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    (tmp_path / "site" / "my_package.py").write_text(code)
    subprocess.run([sys.executable, "-c", USE], cwd=tmp_path / "site", check=True)
