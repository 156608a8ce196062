"""A resumed sweep keeps the points of a pass only while that pass is unchanged."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import perflab
from perflab.commands.sweep import measuring, sweeping
from perflab.graph.passes import catalogue
from perflab.graph.passes.catalogue import PassSpec
from perflab.graph.passes.digest import pass_digest
from tests.support.models import RELU, saved
from tests.support.plugins import register

CELL = """
import dataclasses, functools, logging, re
import numpy as np
import onnx

OPS, WEIGHTS, PATTERN, LOG = {"Relu", "Abs", "Neg"}, np.ones(5000), re.compile("conv"), logging.getLogger("mine")
graph = object()

@dataclasses.dataclass
class Rule:
    limit: int = 10
    @property
    def doubled(self):
        return self.limit * 2

RULE = Rule(limit=11)

@functools.lru_cache
def depth(n):
    return n and depth(n - 1) + 12

scaled = functools.partial(pow, 13)

def make(bias):
    def mine(model: onnx.ModelProto, passes=14, *, strict=True):
        LOG.info(PATTERN)
        found = [node for node in model.graph.node if node.op_type in OPS and node.name in {"a", "b"}]
        return len(found) + bias + depth(passes) + RULE.doubled + scaled(1) + WEIGHTS.sum()
    return mine

mine = make(15)
"""


def defined(source):
    variables = {"__name__": "__main__"}
    exec(source, variables)
    return variables["mine"]


def digest(source):
    return pass_digest(PassSpec("mine", "", defined(source)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("len(found) +", "len(found) -"),
        ('"b"}', '"c"}'),
        ("passes=14", "passes=0"),
        ("strict=True", "strict=False"),
        ("make(15)", "make(0)"),
        (": onnx.ModelProto", ""),
        ('"Neg"', '"Tanh"'),
        ("np.ones(5000)", "np.where(np.arange(5000) == 2500, 0.0, 1.0)"),
        ('"conv"', '"gemm"'),
        ("+ 12", "+ 0"),
        ("pow, 13", "pow, 0"),
        ("limit=11", "limit=0"),
        ("limit * 2", "limit * 3"),
    ],
)
def test_whatever_a_pass_uses_is_part_of_it(old, new):
    assert digest(CELL) != digest(CELL.replace(old, new))


def test_its_place_and_other_variables_are_not():
    assert digest(CELL) == digest("\n\n# A comment.\n" + CELL.replace("graph = object()", "graph = 1\nmodel = 2"))


def test_it_is_the_same_in_a_new_process():
    script = f"from {__name__} import CELL, digest; print(digest(CELL))"
    script = f"import sys; sys.path[:] = {sys.path!r}; {script}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert done.stdout.decode().strip() == digest(CELL)


@pytest.mark.parametrize(
    "source",
    [
        "from my_passes.outer import fix as mine",
        "import my_passes.outer as outer\ndef mine(model): outer.fix(model)",
        "def mine(model):\n    from my_passes import outer\n    outer.fix(model)",
    ],
)
def test_the_users_own_modules_count_by_their_contents(source, tmp_path, monkeypatch):
    Path("my_passes").mkdir()
    files = {"__init__": "", "outer": "from .inner import N\ndef fix(model): return N", "inner": "N = 1", "other": ""}
    for name, text in files.items():
        Path(f"my_passes/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        before = digest(source)
        Path("my_passes/other.py").write_text("N = 2")
        assert digest(source) == before
        Path("my_passes/inner.py").write_text("N = 2")
        assert digest(source) != before
    finally:
        for name in [name for name in sys.modules if name.startswith("my_passes")]:
            del sys.modules[name]


def test_a_new_version_of_a_packages_pass_is_a_change(tmp_path, monkeypatch):
    register(tmp_path, monkeypatch, "perflab.passes", "theirs = their_pass:SPEC")
    text = "from perflab.graph.passes.catalogue import PassSpec\nSPEC = PassSpec('theirs', '', 'copy:copy')"
    Path("site/their_pass.py").write_text(text)
    spec = importlib.import_module("their_pass").SPEC
    before = pass_digest(spec)
    Path("site/plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 2\n")
    assert pass_digest(spec) != before


def test_a_sweep_resumes_with_the_same_pass_and_not_with_another(monkeypatch):
    def measure(point, models, watch):
        measured.append(point.batch)
        if point.batch == 2:
            raise KeyboardInterrupt
        result = measuring.unmeasured(point, "of no interest")
        result.frame["verdict"] = "baseline"
        return result

    measured = []
    monkeypatch.setattr(sweeping, "measure_point", measure)
    monkeypatch.setattr(catalogue, "_own", {})
    for source in (CELL, CELL, CELL.replace("+ 12", "+ 0")):
        perflab.graph_pass(defined(source))
        with pytest.raises(KeyboardInterrupt):
            perflab.sweep(saved(RELU), batch=[1, 2], on=["mine"])
    assert measured == [1, 2, 2, 1, 2]
