import os
import subprocess
import sys

import pytest

from perflab import PerflabError
from perflab.conversion.watching import scratch_folder

USE = """
import os, sys
from perflab.conversion.watching import scratch_folder
with scratch_folder(sys.argv[1]) as folder:
    (folder / "generated.py").touch()
"""


def use(place, then=""):
    subprocess.run([sys.executable, "-c", USE + then, place], check=True)
    return sorted(os.listdir(place))


def test_it_is_empty_private_and_gone_afterwards(tmp_path):
    with scratch_folder(tmp_path / "a place é") as folder, scratch_folder(tmp_path / "a place é") as again:
        assert (again, folder.parent.name, os.listdir(folder)) == (folder, "a place é", [])
        assert str(os.getpid()) in folder.name
        assert os.name == "nt" or not folder.stat().st_mode & 0o077
    assert not folder.exists()


def test_leftovers_of_dead_processes_go_and_nothing_else_does(tmp_path):
    theirs = ["model.onnx", ".perflab-00000000-999999999-abcdefgh", ".perflab-notes"]
    for name in theirs:
        (tmp_path / name).mkdir()
    assert len(use(tmp_path, "os._exit(0)")) == 4
    with scratch_folder(tmp_path) as live:
        assert use(tmp_path) == sorted([*theirs, live.name])


def test_a_file_is_no_place(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PerflabError, match="Can't make a scratch folder"), scratch_folder(tmp_path / "file"):
        pass
