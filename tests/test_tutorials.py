import json

import pytest

from tests.support.tutorials import TUTORIALS, execute


def test_there_are_tutorials():
    assert TUTORIALS[0].name == "01-first-look.ipynb"


def marked(path):
    return pytest.param(path, marks=[pytest.mark.frameworks] * ("import torch" in path.read_text("utf-8")))


@pytest.mark.parametrize("path", [marked(path) for path in TUTORIALS], ids=lambda path: path.stem)
def test_a_tutorial_runs_and_shows_static_results(path, tmp_path):
    outputs = [output for cell in execute(path, tmp_path).cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert any("perflab-result" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert "widget" not in json.dumps([list(output.get("data", {})) for output in outputs])
