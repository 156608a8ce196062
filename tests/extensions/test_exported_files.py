"""A .pt2 file is data. Each planted payload would only make the file `sprung` in the test's folder."""

import contextlib
import io
import json
import sys
import zipfile
from pathlib import Path

import pytest
import torch
import transformers

import perflab
from perflab import PerflabError
from perflab_torch.expressions import is_guard, is_shape
from perflab_torch.files import read_program

pytestmark = pytest.mark.frameworks
FREE = torch.export.Dim.AUTO
# With no quotes, so that it fits inside any string. It spells "sprung".
TOUCH = "open(bytes([115,112,114,117,110,103]),chr(119)).close()"
# SymPy turns bare numbers into its own.
SYMPY_TOUCH = "open('sprung','w').close()"
SPELLED = "+".join(f"chr({each})" for each in b"sprung")
PROGRAM, SAMPLE = "models/model.json", "data/sample_inputs/model.pt"


class Plain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(2))

    def forward(self, x, extra, mode):
        with torch.no_grad():
            x = x + 1
        return {"y": x * self.weight + extra["bias"]}


def arguments():
    return torch.ones(4, 2), {"bias": torch.ones(2)}, "fast"


@pytest.fixture(scope="module")
def records():
    program = torch.export.export(Plain(), arguments(), dynamic_shapes=({0: FREE}, {"bias": None}, None))
    torch.export.save(program, stream := io.BytesIO())
    with zipfile.ZipFile(stream) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def write(records, prefix="m/"):
    with zipfile.ZipFile("m.pt2", "w") as archive:
        for name, data in records.items():
            archive.writestr(prefix + name, data)
    return Path("m.pt2")


def pickled(value):
    torch.save(value, stream := io.BytesIO())
    return stream.getvalue()


def edited(records, change):
    program = json.loads(records[PROGRAM])
    more = change(program, program["graph_module"]["graph"])
    return records | {PROGRAM: json.dumps(program)} | (more or {})


def shape(text):
    return lambda program, graph: graph["tensor_values"]["x"]["sizes"][0]["as_expr"].update(expr_str=text)


def guard(text):
    return lambda program, graph: program.update(guards_code=[text])


def signature(program):
    return program["graph_module"]["module_call_graph"][0]["signature"]


def constant_input(program, graph):
    graph["inputs"][-1]["as_string"] = f"fast' and not {TOUCH} and 'a"


def keyword_name(program, graph):
    inputs = next(node for node in graph["nodes"] if "higher_order" in node["target"])["inputs"]
    inputs.append({"name": f"a={TOUCH},b", "arg": {"as_int": 1}, "kind": 2})


def weight_name(program, graph):
    name = f'w" if {TOUCH.removesuffix(".close()")} else "w'
    program["graph_module"]["signature"]["input_specs"][0]["parameter"]["parameter_name"] = name
    config = {"config": {name: {"path_name": "w", "is_param": True, "use_pickle": True, "tensor_meta": None}}}
    weight = pickled(torch.nn.Parameter(torch.ones(2)))
    return {"data/weights/model_weights_config.json": json.dumps(config), "data/weights/w": weight}


def sample_key(program, graph):
    return {SAMPLE: pickled(((torch.ones(4, 2), {f'"+str({TOUCH})+"': torch.ones(2)}, "fast"), {}))}


def file_operator(program, graph):
    given = {"filename": {"as_string": "sprung"}, "shared": {"as_bool": True}, "size": {"as_int": 1}}
    inputs = [{"name": name, "arg": value, "kind": 1} for name, value in given.items()]
    graph["tensor_values"]["mapped"] = graph["tensor_values"]["p_weight"]
    outputs = [{"as_tensor": {"name": "mapped"}}]
    graph["nodes"].insert(
        0, {"target": "torch.ops.aten.from_file.default", "inputs": inputs, "outputs": outputs, "metadata": {}}
    )


def container(kind, context):
    def change(program, graph):
        Path("planted.py").write_text(TOUCH)
        protocol, spec = json.loads(signature(program)["out_spec"])
        signature(program)["out_spec"] = json.dumps([protocol, spec | {"type": kind, "context": context}])

    return change


PLANTED = {
    "shape": shape(f"Integer({SYMPY_TOUCH} or 4)"),
    "string in a shape": shape(f"Max(Integer(4), 'open({SPELLED},chr(119)).close() or 4')"),
    "guard": guard(f"not {TOUCH}"),
    "string in a guard": guard(f"""L['x'].size()[0] or L['"+str({TOUCH})+"']"""),
    "constant input": constant_input,
    "keyword's name": keyword_name,
    "weight's name": weight_name,
    "sample's key": sample_key,
    "file operator": file_operator,
    "enum": container("builtins.dict", json.dumps([{"__enum__": True, "fqn": "planted:E", "name": "a"}])),
    "defaultdict": container(
        "collections.defaultdict",
        {"default_factory_module": "planted", "default_factory_name": "f", "dict_context": ["y"]},
    ),
}


@pytest.mark.parametrize("place", PLANTED)
def test_what_torch_would_run_is_refused(place, records, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    file = write(edited(records, PLANTED[place]))
    with pytest.raises(PerflabError, match=r"'m.pt2' holds .* could run that as code"):
        read_program(file)
    assert not Path("sprung").exists()
    with contextlib.suppress(Exception), torch.enable_grad():
        torch.export.load(file).module()(*arguments())
    sys.modules.pop("planted", None)
    assert Path("sprung").exists()


@pytest.mark.parametrize("target", ["torch.os.mkdir", "torch.ops.aten.add.overloads", "torch.ops.higher_order.print"])
def test_only_tensor_operators_are_called(target, records):
    file = write(edited(records, lambda program, graph: graph["nodes"][-1].update(target=target)))
    with pytest.raises(PerflabError, match="other than torch's own tensor operators"):
        read_program(file)


def test_the_older_layout_is_checked_too(records):
    def older(records):
        version = json.loads(records[PROGRAM])["schema_version"]
        parts = {
            "version": f"{version['major']}.{version['minor']}",
            "serialized_exported_program.json": records[PROGRAM],
            "serialized_state_dict.pt": pickled(dict(Plain().named_parameters())),
            "serialized_constants.pt": pickled({}),
            "serialized_example_inputs.pt": records[SAMPLE],
        }
        return write(parts, prefix="")

    assert read_program(older(records))[0].module()(*arguments())["y"].shape == (4, 2)
    with pytest.raises(PerflabError, match="a shape that is not arithmetic"):
        read_program(older(edited(records, PLANTED["shape"])))
    assert not Path("sprung").exists()


@pytest.mark.parametrize("command", ["run", "ops", "convert", "size"])
def test_no_command_runs_it(command, records):
    file = write(edited(records, lambda *parts: PLANTED["shape"](*parts) or PLANTED["guard"](*parts)))
    # `size` reads only the archive's list of files.
    refusal = contextlib.nullcontext() if command == "size" else pytest.raises(PerflabError, match="not arithmetic")
    with refusal:
        getattr(perflab, command)(file)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    "text",
    [
        "L",
        "L['x'].__class__",
        "L['x'].numpy()",
        "torch.load(1)",
        "1 # 2",
        "1\n",
        "(a := 1)",
        "max(*L['x'])",
        "",
        "S(1)",
    ],
)
def test_anything_else_is_neither_shape_nor_guard(text):
    assert not is_guard(text)
    assert not is_shape(text)


class Awkward(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = torch.nn.ModuleDict({"a-b c": torch.nn.Conv1d(1, 1, 3, stride=2)})

    def forward(self, name, target, *, scale):
        x = torch.nn.functional.interpolate(self.parts["a-b c"](name[:, None]), scale_factor=1.5)[:, 0, :9]
        x = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x.contiguous(),))
        with torch.autocast("cpu"):
            pairs = target["first half"].reshape(-1, 2) * scale / name.shape[1] ** 0.5
        return x, torch.einsum("ij->j", pairs), name[name > 0] * name.max().item(), (name > 0) & (name < 1)


def awkward():
    def inputs(size):
        return (torch.randn(2, size), {"first half": torch.randn(size)}), {"scale": 2.0}

    return Awkward(), inputs, {"name": {1: FREE}, "target": {"first half": {0: FREE}}, "scale": None}


def transformer(kind, **sizes):
    config = transformers.AutoConfig.for_model(kind, vocab_size=50, num_hidden_layers=1, use_cache=False, **sizes)

    def inputs(size):
        ids = torch.randint(50, (2, size))
        return (), {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    free = {"input_ids": {0: FREE, 1: FREE}, "attention_mask": {0: FREE, 1: FREE}}
    return transformers.AutoModel.from_config(config).eval(), inputs, free


SIZES = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}


@pytest.mark.parametrize(
    "make",
    [awkward, lambda: transformer("bert", **SIZES), lambda: transformer("llama", **SIZES)],
    ids=["awkward", "bert", "llama"],
)
def test_honest_programs_load_and_run_at_another_size(make):
    module, inputs, free = make()
    torch.export.save(torch.export.export(module, *inputs(20), dynamic_shapes=free), "m.pt2")
    args, kwargs = inputs(24)
    torch.testing.assert_close(read_program(Path("m.pt2"))[0].module()(*args, **kwargs), module(*args, **kwargs))


def test_a_transformers_output_is_read_in_a_worker_that_has_not_imported_its_class():
    module, inputs, free = transformer("bert", **SIZES)
    torch.export.save(torch.export.export(module, *inputs(20), dynamic_shapes=free), "m.pt2")
    result = perflab.convert("m.pt2", inputs={name: each.numpy() for name, each in inputs(24)[1].items()})
    assert result.meta["max_error"] < 1e-4
