import json
import re

import nbformat
import pytest

from tests.support.examples import LOCAL_PATH
from tests.support.tutorials import FOLDER, TUTORIALS, execute, made_static

MOST_BYTES = 400_000
# What the prose says of an output, by the notebook's number. It must hold in the stored outputs and in fresh ones.
CLAIMS = {
    "01": [
        r"`embed` \(Cell 3, line \d+\) takes .* mostly in `encoder\.onnx`",
        r"are padding",
        r"The samples are the inputs of",
        r"samples to calibrate, \d+ to search, \d+ to judge",
    ],
    "02": [r"`token_id` \(Cell 2, line \d+\) takes .* mostly in `vocabulary\.index`", r"mostly in `list\.index`"],
    "03": [r"'int16' and 'int64' return different values"],
    "04": [r"On \d inputs, outputs match"],
    "05": [r"On \d inputs, outputs match", r"'erf_to_tanh'"],
    "06": [r"inplace_op_var_pass"],
    "07": [r"of it loading data"],
    "08": [r"Without LayerNormFusionL1, .* takes? over", r"ReshapeFusion is to blame", r"raced side by side"],
    "11": [r"swapped in, the code is [\d.]+ times as fast", r"Its values match"],
    "12": [r"wrong", r"%perflab layers", r"Wrote 'small\.onnx'", r"too much error for the time"],
    "13": [r"steps through the cache", r"is over the accuracy limit", r"A step of decoding", r"Wrote 'small/model"],
}
MEASURED_FIGURE = re.compile(
    r"\d ?(x|times|%) (as )?(fast|slow|less time|more time)|(takes?|took) (about )?[\d.]+ ?(s|ms|µs|us|ns)\b"
)


def sources(notebook, kind):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == kind)


def marked(path):
    code = sources(nbformat.read(path, 4), "code")
    if re.search(r"""(import|from|--engine|--to|engine["']?[=:]|find_spec\()\s*["']?(torch|paddle|openvino)""", code):
        return pytest.param(path, marks=[pytest.mark.frameworks, pytest.mark.soak])
    return pytest.param(path, marks=[pytest.mark.system, *[pytest.mark.soak] * (path.name[:2] in ("08", "12"))])


def assert_reads_well(path, notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert any("perflab-result" in output.get("data", {}).get("text/html", "") for output in outputs)
    text = " ".join(" ".join(each.get("text") or each.data.get("text/plain", "") for each in outputs).split())
    for claim in CLAIMS.get(path.name[:2], []):
        assert re.search(claim, text), claim


def test_the_index_lists_the_course_in_order():
    listed = re.findall(r"\[(\d+)\. [^]]+\]\((.+?)\)", (FOLDER / "README.md").read_text("utf-8"))
    assert [(int(number), name[:2]) for number, name in listed] == [(n + 1, f"{n + 1:02}") for n in range(len(listed))]
    assert [path.name for path in TUTORIALS] == [name for _, name in listed]


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_stored_tutorial_reads_well_unrun(path):
    notebook = nbformat.read(path, 4)
    assert_reads_well(path, notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert path.stat().st_size < MOST_BYTES
    stored = re.sub(r"[A-Za-z0-9+/]{200,}", "", json.dumps(notebook))
    assert "vnd.jupyter.widget" not in stored
    assert not LOCAL_PATH.search(stored)
    assert not MEASURED_FIGURE.search(sources(notebook, "markdown"))


@pytest.mark.parametrize("path", [marked(path) for path in TUTORIALS], ids=lambda path: path.stem)
def test_a_tutorial_runs_and_bears_out_its_prose(path, tmp_path):
    assert_reads_well(path, made_static(execute(path, tmp_path)))
