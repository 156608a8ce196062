"""Running the tutorials. As a program (`make tutorials`), it stores their outputs; `03` picks one."""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
TUTORIALS = sorted(FOLDER.glob("*.ipynb"))


def execute(path, folder):
    notebook = nbformat.read(path, as_version=4)
    resources = {"metadata": {"path": str(folder)}}
    NotebookClient(notebook, timeout=900, resources=resources, record_timing=False).execute()
    return notebook


def made_static(notebook):
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            for data in (output.data for output in cell.outputs if "data" in output):
                data.pop("application/vnd.jupyter.widget-view+json", None)
            # A finished progress line leaves an empty output.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    return notebook


if __name__ == "__main__":
    for tutorial in TUTORIALS:
        if tutorial.name.startswith(tuple(sys.argv[1:]) or ""):
            with tempfile.TemporaryDirectory() as scratch:
                nbformat.write(made_static(execute(tutorial, scratch)), tutorial)
