import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perflab
from perflab import PerflabError
from perflab.commands import NAMES, find_command
from perflab.commands.syntax.spelling import spell
from perflab.magics.dispatch import read_request
from perflab.models.variants import resolve_variants

X = np.zeros(3)


def parsed(line, variables=None):
    if line.startswith("perflab."):
        return eval(line.replace("perflab.run", "dict", 1))
    return read_request(line.removeprefix("%perflab "), variables or {}).invocation.values


@pytest.mark.parametrize(
    ("name", "arguments", "line"),
    [
        ("doctor", {"name": None}, "%perflab doctor"),
        ("run", {"model": "--"}, "perflab.run(model='--')"),
        ("run", {"model": "m.onnx", "budget": 5, "on": [], "check": True}, "%perflab run m.onnx"),
        (
            "run",
            {"model": Path("my é.onnx"), "inputs": X, "shapes": {"x": (1, 3), "batch": 8}, "check": False},
            '%perflab run "my é.onnx" --inputs x --shape x=1x3 --shape batch=8 --no-check',
        ),
        (
            "run",
            {"model": "m.onnx", "variants": {"default": {}, "off A,B": {"off": ["A", "B"]}, "my 1": {"threads": 1}}},
            '%perflab run m.onnx --vs "--off A,B" --vs "--threads 1 --name \'my 1\'"',
        ),
        (
            "run",
            {"model": "m.onnx", "variants": {"one": {"threads": 1}, "auto": {}}},
            "perflab.run(model='m.onnx', variants={'one': {'threads': 1}, 'auto': {}})",
        ),
        ("passes", {"model": object(), "off": "A"}, "%perflab passes MODEL --off A  # MODEL stands for your object"),
        (
            "convert",
            {"model": "m.pt2", "dynamic": {"x": {0: "batch"}, "y": [0, 1]}},
            "%perflab convert m.pt2 --dynamic x=0:batch --dynamic y=0,1",
        ),
        ("optimize", {"model": Path.home() / "m.onnx", "only": []}, '%perflab optimize ~/m.onnx --only ""'),
        ("time", {"fn": lambda: X @ X, "budget": 0.5}, "%perflab time --budget 0.5 X @ X"),
        (
            "compare",
            {"variants": {"a": lambda: sum(x for x in X), "b": lambda: X.sum(), "c": dict}},
            "%%perflab compare\n# --- a\nsum((x for x in X))\n# --- b\nX.sum()\n# --- c\ndict()",
        ),
    ],
)
def test_arguments_are_spelt_as_a_person_would(name, arguments, line):
    assert spell(find_command(name), arguments, {"_": X, "x": X}) == line


@pytest.mark.parametrize("name", [name for name in NAMES if not find_command(name).code])
def test_each_example_survives_the_round_trip(name):
    variables = {"net": object(), "x": X}
    for example in find_command(name).examples:
        if example.startswith("%perflab"):
            values = parsed(example, {})
            again = parsed(spell(find_command(name), values, variables), {})
            assert {key: values.get(key) for key in again} == again
            assert spell(find_command(name), again, variables) == spell(find_command(name), values, variables)


PIECES = [*" \"'-=,#\\a推\n", "--", "--vs", "--name", "again"]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join)
PASSES = st.lists(st.sampled_from(["ConstantFolding", "ReshapeFusion", "fuse_reshapes"]), max_size=2, unique=True)
SETTINGS = {
    "model": TEXT,
    "on": PASSES,
    "off": PASSES,
    "threads": st.sampled_from([None, 1, 2]),
    "level": st.sampled_from([None, "basic", 0]),
    "options": st.dictionaries(st.just("k"), st.sampled_from([1, "1", True, "true", "a b", 0.5])),
}
ROW = st.lists(st.sampled_from(sorted(SETTINGS)), max_size=2).flatmap(
    lambda keys: st.fixed_dictionaries({key: SETTINGS[key] for key in keys})
)


def meaning(values):
    common = {key: values.get(key) for key in SETTINGS}
    variants = resolve_variants(common, values.get("variants"))
    return [(each.model, each.describe()) for each in variants], [each.name for each in variants[1:]]


@settings(max_examples=100)
@given(TEXT, ROW, st.dictionaries(TEXT, ROW, min_size=1, max_size=3))
def test_the_line_races_the_same_variants(model, common, variants):
    arguments = {"model": model, **common, "variants": variants}
    try:
        wanted = meaning(arguments)
    except PerflabError:
        return
    assert repr(meaning(parsed(spell(find_command("run"), arguments, {})))) == repr(wanted)


@pytest.mark.system
def test_a_result_of_each_door_says_how_to_repeat_it(kernel):
    kernel.run("xs = [3, 1, 2]")
    for cell in (
        "%perflab time --budget 0.01 sorted(xs)",
        "%%perflab compare --budget 0.01\n# --- a\nsorted(xs)\n# --- b\nmax(xs)",
        "%%perflab profile --mode calls\nys = sorted(xs)\nlen(ys)",
    ):
        kernel.run(cell)
        assert kernel.value("perflab.last().meta['command']") == cell
    kernel.run("perflab.time(lambda: min(xs), 0.01);")
    assert kernel.value("perflab.last().meta['command']") == "%perflab time --budget 0.01 min(xs)"
    Path("my job.py").write_text("sum(range(9))")
    subprocess.run([sys.executable, "-m", "perflab", "profile", "--mode", "calls", "my job.py", "-v"], check=True)
    assert perflab.last().meta["command"] == "perflab profile --mode calls 'my job.py' -v"


def test_a_result_made_inside_another_command_keeps_its_own_line():
    def inside():
        with perflab.Profiler("calls", name="block"):
            pass

    perflab.trace(inside, frameworks=False)
    assert perflab.last().meta["command"] == "%perflab trace --no-frameworks inside()"
    assert "command" not in perflab.load("block").meta


def test_inputs_are_shown_as_their_variable_and_never_as_values():
    given = {"x": [1, 2]}
    line = spell(find_command("run"), {"model": "m.onnx", "inputs": given}, {"feed": given})
    assert line == "%perflab run m.onnx --inputs feed"
    assert "2" not in spell(find_command("run"), {"model": "m.onnx", "inputs": given}, {})
    assert "2" not in spell(find_command("sweep"), {"spec": {"models": "m.onnx", "inputs": given}}, {})
    assert parsed(line, {"feed": given})["inputs"] is given
