import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import perflab

ROOT = Path(perflab.__file__).parents[1]
USE = """
import perflab
from IPython import InteractiveShell
from perflab.store.history import history

shell = InteractiveShell.instance()
shell.run_cell("%load_ext perflab\\n%perflab\\nbefore = %perflab weigh data --name before").raise_error()
open("data/b", "w").write("12345")
after = perflab.weigh("data")
assert "It holds 2 files." in repr(after) and "It holds 2 files." in perflab.load(after.id)._repr_html_()
assert [(each.label, each.value) for each in history.find(after.id).headlines] == [("total", 8)]
assert list(perflab.diff("before", after).frame["status"]) == ["new", "equal"]
assert "%perflab weigh data" in perflab.export("report.md", after).read_text()
"""


def test_a_command_is_one_folder_and_one_exported_name():
    """It is the one that the contributors' guide shows, added to a copy of the package."""
    shutil.copytree(ROOT / "perflab", "copy/perflab", ignore=shutil.ignore_patterns("__pycache__"))
    guide = (ROOT / "CONTRIBUTING.md").read_text("utf-8").partition("## Adding a command")[2]
    (folder := Path("copy/perflab/commands/weigh")).mkdir()
    for file, code in zip(
        ("__init__.py", "view.py"), re.findall(r"```python\n(.*?)```", guide, re.DOTALL), strict=True
    ):
        (folder / file).write_text(code)
    names = Path("copy/perflab/__init__.py")
    names.write_text(names.read_text("utf-8").replace("__all__ = [", '__all__ = ["weigh",'), "utf-8")
    Path("data").mkdir()
    Path("data/a").write_text("123")

    def python(*arguments):
        paths = {"PYTHONPATH": os.pathsep.join([os.path.abspath("copy"), *sys.path])}
        done = subprocess.run([sys.executable, *arguments], env=os.environ | paths, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "List the sizes of the files in a folder." in python("-c", USE)
    assert "It holds 2 files." in python("-m", "perflab", "weigh", "data")
