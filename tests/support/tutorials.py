"""Running the tutorials. As a program (`make tutorials`), it stores their fresh outputs."""

import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

TUTORIALS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def execute(path, folder):
    notebook = nbformat.read(path, as_version=4)
    resources = {"metadata": {"path": str(folder)}}
    NotebookClient(notebook, timeout=300, resources=resources, record_timing=False).execute()
    return notebook


if __name__ == "__main__":
    for tutorial in TUTORIALS:
        with tempfile.TemporaryDirectory() as scratch:
            executed = execute(tutorial, scratch)
        executed.metadata.pop("widgets", None)
        for cell in executed.cells:
            if cell.cell_type == "code":
                # A finished progress line leaves an empty output.
                cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
        nbformat.write(executed, tutorial)
