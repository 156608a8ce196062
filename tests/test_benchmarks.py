"""The benchmarks still run, and still give the rows on the page of figures. What they measure is not judged here."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.figure import Figure
from benchmarks.page import PAGE, names, with_table

ROOT = Path(__file__).parents[1]


def rows(page):
    """Each row's measure and target."""
    return re.findall(r"(?m)^\| (?!measure|---)(.+?) \|.+?\|(.*?)\|.*?\|$", page)


def test_each_benchmark_has_its_own_table():
    page = PAGE.read_text("utf-8")
    measuring = [path.stem for path in (ROOT / "benchmarks").glob("*.py") if "def measure(" in path.read_text("utf-8")]
    assert sorted(names(page)) == sorted(measuring)
    for name in measuring:
        page = with_table(page, name, [Figure(name, "2", "1", False)])
    assert [measure for measure, _ in rows(page)] == names(page)


@pytest.mark.system
@pytest.mark.parametrize("name", ["history", "startup"])
def test_a_quick_benchmark_gives_the_rows_of_its_table(name, tmp_path):
    output = tmp_path / "figures.md"
    command = [sys.executable, "-m", "benchmarks", name, "--scale", "0.01", "--output", output]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    assert rows(done.stdout)
    assert rows(output.read_text("utf-8")) == rows(PAGE.read_text("utf-8"))
