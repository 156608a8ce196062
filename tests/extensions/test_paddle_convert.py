import linecache
import os
import time

import numpy as np
import onnx
import onnxruntime
import paddle
import pytest
from paddle.jit.dy2static import program_translator, utils

import perflab
from perflab import PerflabError
from tests.support.paddle_models import Branching, Cnn, save

pytestmark = pytest.mark.frameworks
X = np.ones((1, 4), "float32")
AST_STAGES = {"source", "AST transform", "code generation", "loading the module", "tracing", "saving"}


@pytest.fixture(autouse=True)
def cold_cache(monkeypatch):
    monkeypatch.setattr(program_translator, "_FUNCTION_CACHE", program_translator.FunctionCache())


def test_a_layer_with_control_flow_shows_every_stage_and_goes_straight_into_run(capfd):
    layer = Branching()
    layer.shift.eval()
    before = [dict(vars(each)) for each in layer.sublayers(include_self=True)]
    options = {"dynamic": {"x": [0]}, "input_names": ["rows"], "output_names": "y,flat", "sot": True}
    result = perflab.convert(layer, "paddle", {"x": X, "scale": 3.0}, "out/branching", **options)
    assert set(result.frame["stage"]) >= AST_STAGES | {"SOT translation", "other"}
    assert result.frame["seconds"].sum() == pytest.approx(result.meta["wall_s"])
    assert not [finding for finding in result.findings if "This version has no" in finding or "differ" in finding]
    functions = result.tables["functions"].set_index("function")
    assert list(functions.index) == ["Branching.forward", "Shift.forward"]
    assert "_jst.IfElse" in functions.loc["Branching.forward", "code"]
    assert list(result.tables["checks"]["inputs"]) == ["rows 1x4", "rows 3x4"]
    assert [dict(vars(each)) for each in layer.sublayers(include_self=True)] == before
    assert (layer.training, layer.shift.training) == (True, False)
    assert (paddle.nn.functional.dropout(paddle.ones([99])) == 0).any()
    assert capfd.readouterr() == ("", "")
    assert perflab.run(result, inputs={"rows": -X}, budget=0.01).frame["verdict"][0] == "baseline"
    assert "Generated code of" in repr(result)
    assert result.plot().axes


def test_a_second_conversion_is_called_cached():
    results = [perflab.convert(Branching(), "paddle", X, check=False) for _ in range(2)]
    assert [result.meta["start"] == "cached" for result in results] == [False, True]
    assert results[1].tables["functions"]["cached"].all()
    assert results[1].tables["functions"]["code"].str.contains("def forward").all()


def test_resnet_needs_no_ast_transform():
    result = perflab.convert(paddle.vision.models.resnet18(), "paddle", shapes={"x": (1, 3, 64, 64)})
    assert set(result.frame["stage"]) - {"import"} == {"tracing", "saving", "other"}
    assert result.meta["max_error"] < 1e-4
    assert any("own layers need none" in finding for finding in result.findings)


def test_slow_module_loading_is_named_and_traced_to_its_line(monkeypatch):
    class SlowLoader(utils.SourceFileLoader):
        def exec_module(self, module):
            time.sleep(2)
            super().exec_module(module)

    monkeypatch.setattr(utils, "SourceFileLoader", SlowLoader)
    result = perflab.convert(Branching(), "paddle", X, check=False, profile=True)
    assert "The stage 'loading the module' takes" in result.findings[0]
    assert "in exec_module: `time.sleep(2)`" in result.findings[0]
    assert "exec_module" in set(result.tables["profile"].query("self_s > 2")["function"])
    assert perflab.load(result.meta["profile_id"]).kind == "profile"
    assert utils.SourceFileLoader is SlowLoader


def test_generated_files_go_inside_the_scratch_place_and_only_they_are_removed(tmp_path, monkeypatch):
    (place := tmp_path / "place").mkdir()
    (place / "mine.py").touch()
    registered = []
    monkeypatch.setattr(utils, "DEL_TEMP_DIR", True)
    monkeypatch.setattr(utils.atexit, "register", lambda *args, **kwargs: registered.append(kwargs))
    perflab.convert(Branching(), "paddle", X, scratch=place, check=False)
    names = sorted(os.path.basename(file) for file in linecache.cache if file.startswith(str(place)))
    assert [name.rpartition("_")[0] for name in names] == ["Branching_forward", "Shift_forward"]
    assert os.listdir(place) == ["mine.py"]
    assert utils.DEL_TEMP_DIR
    assert not [each for each in registered if "dir_path" in each]


def test_a_function_with_and_without_layers():
    layers = {"head": paddle.nn.Linear(4, 2)}

    def plain(x):
        return paddle.exp(x) * 2

    def weighted(x):
        return layers["head"](x) + 1

    class Decorated(Branching):
        @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([7, 4])], full_graph=True)
        def forward(self, x):
            return self.linear(x)

    for function in (plain, weighted, Decorated(), paddle.jit.to_static(plain), paddle.jit.to_static(Branching())):
        assert perflab.convert(function, "paddle", (X,), "out").meta["max_error"] < 1e-5


def test_a_dicts_outputs_keep_their_names_and_order():
    def heads(x):
        return {"logits": x * 2, "features": [x * 3, x * 4]}

    for names, expected in (((), ["logits", "features_0", "features_1"]), (("c", "b", "a"), ["c", "b", "a"])):
        perflab.convert(heads, "onnx", paddle.to_tensor(X), "m.onnx", output_names=names, dynamic={0: "rows"})
        session = onnxruntime.InferenceSession("m.onnx")
        assert [session.run([name], {"x": X})[0][0, 0] for name in expected] == [2, 3, 4]
        assert session.get_inputs()[0].shape == ["rows", 4]


def test_a_recurrent_layer():
    assert perflab.convert(paddle.nn.LSTM(4, 5), "paddle", np.ones((2, 3, 4), "float32")).meta["max_error"] < 1e-5


def test_a_failure_names_its_stage_and_keeps_the_timings(tmp_path):
    def leaves_the_graph(x):
        return paddle.to_tensor(np.sort(x.numpy()))

    with pytest.raises(PerflabError, match="failed in the stage 'tracing'"):
        perflab.convert(leaves_the_graph, "paddle", (X,), "out")
    assert (perflab.last().meta["failed_stage"], perflab.last().meta["output"]) == ("tracing", None)
    assert "AST transform" in set(perflab.last().frame["stage"])
    assert os.listdir(tmp_path) == [".perflab"]


def test_to_onnx_from_a_file_and_what_paddle2onnx_gives_up_on():
    save(Cnn(), "cnn", [None, 3, 8, 8])
    result = perflab.convert("cnn", "onnx", opset=15)
    assert result.meta["max_error"] < 1e-4
    assert onnx.load("cnn.converted.onnx").opset_import[0].version == 15

    def unmapped(x):
        return paddle.lgamma(x)

    with pytest.raises(PerflabError, match=r"stage 'translate': paddle2onnx gave up: .*unsupported"):
        perflab.convert(unmapped, "onnx", paddle.to_tensor(X))


def test_the_cell_magic_times_the_users_own_code_even_when_it_imports_paddle(kernel):
    reply = kernel.run("""%%perflab convert --out own --profile
import paddle
class Net(paddle.nn.Layer):
    def forward(self, x):
        return x + 1 if x.sum() > 0 else x - 1
paddle.jit.save(Net(), "net", input_spec=[paddle.static.InputSpec([None, 4])])
"done"
""")
    assert reply.value["text/plain"] == "'done'"
    assert "loading the module" in reply.displays[-1]["text/html"]
    assert set(kernel.value("list(own.frame['stage'])")) == AST_STAGES | {"import", "other"}
    assert kernel.value("own.tables['functions']['file'][0]") == f"Cell {reply.count}"
    kernel.run("net = Net()\nr = %perflab convert net --to paddle --shape 1x4 --dynamic 0:batch")
    assert kernel.value("r.meta['max_error']") == 0
    assert kernel.attempt("%%perflab convert\npaddle.jit.save(Net(), 'net', input_spec=[1, 2])").error
    assert kernel.value("perflab.last().meta['failed_stage']") == "saving"
