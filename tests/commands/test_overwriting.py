"""No command replaces a file that the user didn't name for it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import perflab
from perflab import PerflabError
from perflab.cli import main
from perflab.models.drafts import Output
from perflab.store.history import history
from tests.support.kernel import Kernel
from tests.support.models import normal, weighted

TEXT = "g (float[N,64] x) => (float[N,64] y) { i = Identity(x)  y = MatMul(i, w) }"


def made(name="model.onnx", seed=0, weights=None):
    Path(name).parent.mkdir(exist_ok=True)
    weighted(TEXT, name, w=normal(64, 64, seed=seed))
    if weights:
        onnx.save(onnx.load(name), name, save_as_external_data=True, location=weights)
    return name


def contents():
    return {file: file.read_bytes() for file in Path().iterdir() if file.is_file()}


def test_a_default_name_is_never_another_models_and_the_same_model_is_not_written_twice():
    first, second, again = (perflab.optimize(made(seed=seed), verify=False) for seed in (0, 1, 0))
    names = [each.meta["output"] for each in (first, second, again)]
    assert names == ["model.optimized.onnx", "model-2.optimized.onnx", "model.optimized.onnx"]
    assert perflab.run(first, {"a": {}, "b": {"model": second}}, budget=0.01).frame["verdict"][1] == "wrong"


def test_a_default_name_avoids_a_strangers_side_file_and_a_draft_that_is_under_way():
    Path("m.out.onnx.data").write_text("mine")
    output = Output(None, "m", ".out.onnx", None)
    with output.draft() as one, output.draft() as other:
        assert (one.name, other.name) == ("m-2.out.onnx", "m-3.out.onnx")


def test_a_result_finds_its_files_from_elsewhere_and_refuses_others():
    result = perflab.optimize(made(weights="weights"), verify=False)
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    made("model.optimized.onnx", seed=1)
    race = perflab.run("../model.onnx", {"a": {}, "b": {"model": result}}, budget=0.01)
    assert race.frame["outputs"][1] == "match"
    Path("../model.optimized.onnx.data").write_bytes(bytes(64 * 64 * 4))
    with pytest.raises(PerflabError, match="has changed since"):
        perflab.run(result)
    os.remove("../model.optimized.onnx")
    with pytest.raises(PerflabError, match="is gone"):
        perflab.optimize(result)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("model.onnx", "the model itself"),
        ("link.onnx", "the model itself"),
        ("model.data", "the original's weights"),
        ("model", "'model.data' is the original's weights"),
        ("feed.npz", "the file of the inputs"),
        ("iris", "'iris.data' is in the way"),
        ("plain.onnx", "'plain.onnx.data' is in the way"),
    ],
)
def test_an_output_spares_what_is_read_and_what_is_a_strangers(output, cause):
    made(weights="model.data"), made("plain.onnx"), os.symlink("model.onnx", "link.onnx")
    np.savez("feed.npz", x=normal(1, 64))
    for name in ("iris.data", "plain.onnx.data"):
        Path(name).write_text("my only copy")
    before = contents()
    with pytest.raises(PerflabError, match=cause):
        perflab.optimize("model.onnx", inputs="feed.npz", output=output, verify=False)
    assert contents() == before


def test_a_named_output_is_replaced_with_its_own_weights():
    for seed in (0, 1):
        perflab.optimize(made(f"m{seed}.onnx", seed, f"w{seed}"), output="out.onnx", verify=False)
    assert onnx.numpy_helper.to_array(onnx.load("out.onnx").graph.initializer[0])[0, 0] == normal(64, 64, seed=1)[0, 0]


def test_tune_refuses_at_once_to_write_over_a_sample():
    np.savez("sample.npz", x=normal(1, 64))
    with pytest.raises(PerflabError, match="the file of the inputs"):
        perflab.tune(made(), samples="*.npz", output="sample.npz", budget=600)


@pytest.mark.parametrize("name", ["program.json", "model.pb", "frozen.pb", "link.html"])
def test_no_report_is_written_over_a_model(name):
    Path("program.json").write_text('{"base_code": {"magic": "pir"}}')
    Path("model.pb").write_bytes(Path(made()).read_bytes())
    Path("frozen.pb").write_bytes(b"\n\x08\n\x01x")
    os.symlink("model.onnx", "link.html")
    result, before = perflab.profile(list, "calls"), contents()
    with pytest.raises(PerflabError, match="is a model"):
        result.export(name)
    assert contents() == before
    assert result.export("own.pb") == result.export("own.pb")


def test_another_programs_file_is_not_replaced_by_its_own_export():
    Path("trace.json").write_text('[{"name": "a", "ph": "X", "ts": 0, "dur": 5, "pid": 1, "tid": 1}]')
    with pytest.raises(PerflabError, match="the file that was read"):
        perflab.export("trace.json", "trace.json")


def test_only_the_program_replaces_a_report_with_a_result_that_it_did_not_make(capsys):
    perflab.time(list, 0.01, name="earlier").export("report.html")
    history.__init__()
    with pytest.raises(PerflabError, match="has made no result yet"):
        perflab.export("report.html")
    assert main(["export", "report.html"]) == 0
    said = capsys.readouterr()
    assert (said.out, said.err[:47]) == ("report.html\n", "Wrote 1 result (time 'earlier') to report.html,")


def test_a_new_kernel_refuses_to_export_and_later_links_to_what_it_wrote():
    subprocess.run([sys.executable, "-m", "perflab", "time", "--budget", "0.01", "1"], check=True, capture_output=True)
    with Kernel(Path.cwd()) as kernel:
        kernel.run("%load_ext perflab")
        assert "`runs` lists them" in str(kernel.attempt("%perflab export report.html"))
        assert not Path("report.html").exists()
        shown = kernel.run("r = %perflab time --budget 0.01 1\n%cd -q .perflab\np = %perflab export '../a <b>.html'")
        assert '<a href="a%20%3Cb%3E.html"' in str(shown)


@pytest.mark.parametrize(
    ("body", "weight"),
    [
        ("f = Cast<to = 1>(w)  y = MatMul(x, f)", normal(64, 64, dtype="float16")),
        (
            "k = Constant<value = float {0.1}>()  f = DequantizeLinear(w, k)  y = MatMul(x, f)",
            np.ones((64, 64), "int8"),
        ),
        ("t = Transpose(w)  a = MatMul(x, t)  y = MatMul(a, w)", normal(64, 64)),
        ("s = Constant<value = int64[2] {64, 64}>()  f = Expand(w, s)  y = MatMul(x, f)", normal(64)),
    ],
    ids=["half", "quantised", "tied", "expanded"],
)
def test_optimize_does_not_unpack_or_copy_weights(body, weight):
    source = weighted(f"g (float[1,64] x) => (float[1,64] y) {{ {body} }}", w=weight)
    perflab.optimize(source, output="out.onnx", verify=False)
    assert Path("out.onnx").stat().st_size < source.stat().st_size + 200


def test_a_model_goes_over_no_file_of_another_kind_and_a_report_over_no_inputs():
    Path("notes.txt").write_text("mine")
    Path("my inputs.json").write_text(data := str({"x": [[1.0] * 64]}).replace("'", '"'))
    with pytest.raises(PerflabError, match="it exists, and is no model"):
        perflab.optimize(made(), output="notes.txt", verify=False)
    for _ in range(2):
        result = perflab.optimize("model.onnx", output="lean.model", inputs="my inputs.json", verify=False)
    with pytest.raises(PerflabError, match="the file of a result's inputs"):
        perflab.export("my inputs.json", result)
    assert (Path("notes.txt").read_text(), Path("my inputs.json").read_text()) == ("mine", data)


def test_the_line_that_repeats_a_command_finds_a_results_model_from_another_folder():
    lean = perflab.optimize(made(), verify=False)
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    line = perflab.optimize(lean, verify=False).meta["command"]
    assert Path(line.split()[2]).expanduser().samefile("../model.optimized.onnx")
