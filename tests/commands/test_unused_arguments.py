"""An argument that would have no effect is refused."""

import sys
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab import PerflabError, Result
from perflab.cli import main

SIZES = Result("other", "sizes", {"rows": pd.DataFrame({"file_bytes": [1]})})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: perflab.export("r.html", SIZES, title="a", name="b"), "not both"),
        (lambda: perflab.export("r.csv", SIZES, title="a"), "no place for a title"),
        (lambda: perflab.export("r.prof", SIZES, notes="a"), "no place for a title"),
        (lambda: perflab.trace(int, timer_only=True, limit=5), "none to limit"),
        (lambda: perflab.summary(SIZES, unit="ms"), "--unit has no effect"),
    ],
)
def test_in_python(call, message):
    with pytest.raises(PerflabError, match=message):
        call()


def test_a_default_may_be_passed_on():
    assert len(perflab.summary(SIZES, unit="s")) == 1


def test_in_the_program(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(sys, "path", list(sys.path))
    SIZES.export("sizes.json")
    assert main(["summary", "sizes.json", "--unit", "ms"]) == 2
    assert "--unit has no effect" in capsys.readouterr().err
    assert main(["time", "1 + 1", "--budget", "5"]) == 2
    assert "Options come before the code" in capsys.readouterr().err
    Path("job.py").write_text("pass")
    assert main(["time", "--budget", "1ms", "job.py", "--margin", "1%"]) == 0
    assert "--margin is passed to the script" in capsys.readouterr().err
    assert main(["help", "run"]) == 0
    assert "--tolerance" in capsys.readouterr().out
