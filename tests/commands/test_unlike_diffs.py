"""No kind of diff gives a gain across shapes, settings or machines, or of a run that was cut short."""

import copy
import re

import pandas as pd
import pytest

import perflab
from perflab.render.view import Table
from perflab.render.views import view_of
from tests.support.every_kind import stored_results
from tests.support.models import saved
from tests.support.profiles import PROGRAM, counted

GAINS = r"as fast|% (more|less) time|of what it was|largest (gain|saving|loss)"
TIMED = {"profile", "time", "trace", "ops", "compare", "run", "check", "passes", "optimize", "convert", "tune", "sweep"}


def quicker(result):
    """Ten times, in every table."""
    other = copy.deepcopy(result)
    other.id = "0" * 12
    for table in other.tables.values():
        for name in table:
            if name == "seconds" or name.endswith("_s"):
                table[name] = table[name] / 10
    return other


def assert_no_gain(found, cause):
    view = view_of(found)
    assert cause in view.lead
    assert not re.search(GAINS, " ".join([view.lead, *view.findings]))
    assert all(isinstance(block, Table) for block in view.blocks)
    cells = [cell.text for block in view.blocks for column in block.columns for cell in column.cells]
    assert not [text for text in cells if re.fullmatch(r"faster|slower|[+-][\d.]+ (s|ms|µs|ns)", text)]
    assert "ratio" not in found.frame or found.frame["ratio"].isna().all()


def test_another_machine_gives_no_gain_in_any_kind():
    results = [each for each in stored_results() if each.kind in TIMED and each.name != "memory"]
    assert {each.kind for each in results} == TIMED
    for result in results:
        other = quicker(result)
        assert "unlike" not in perflab.diff(result, other).meta
        other.meta["machine"]["cores"] = 64
        if "hosts" in other.tables:
            other.tables["hosts"]["cores"] = 64
        assert_no_gain(perflab.diff(result, other), "hardware" if result.kind == "sweep" else "cores 2 → 64")


def test_a_size_holds_on_any_machine():
    result = next(each for each in stored_results() if each.kind == "size")
    other = quicker(result)
    other.meta["machine"]["cores"] = 64
    assert "unlike" not in perflab.diff(result, other).meta


def test_other_shapes_give_no_gain_in_operators_or_in_a_sweep():
    file = saved("m (float[N,M] x) => (float[N,M] y) { y = Relu(x) }")
    found = perflab.diff(*(perflab.ops(file, runs=2, shapes={"x": (2, size)}) for size in (4096, 4)))
    assert_no_gain(found, "the shapes (2x4096 → 2x4)")
    assert "not comparable" in found.plot().axes[0].get_xlabel()
    sweeps = [perflab.sweep(file, shapes=[{"M": size}], batch=[1, 2], budget=1e-4) for size in (4096, 4)]
    assert_no_gain(perflab.diff(*sweeps), "the shapes (1x4096, 2x4096 → 1x4, 2x4)")


@pytest.mark.parametrize(
    ("meta", "shapes", "cause"),
    [
        ({"options": {"mode": "sample"}}, "x: 1x128", "the setting 'mode' (calls → sample)"),
        ({}, "x: 1x8", "the shapes (x: 1x128 → x: 1x8)"),
        ({"raised": "ValueError"}, "x: 1x128", "raised ValueError, so these are not two whole runs"),
    ],
)
def test_a_profile_of_other_work_gives_no_gain(meta, shapes, cause):
    before, after = counted(), counted(PROGRAM.replace("Model().step()", "pass"))
    assert re.search(GAINS, repr(perflab.diff(before, after)))
    after.meta |= meta
    for result, own in ((before, "x: 1x128"), (after, shapes)):
        result.tables["models"] = pd.DataFrame({"model": ["net"], "shapes": [own]})
    found = perflab.diff(before, after)
    assert_no_gain(found, cause)
    assert not found.frame["verdict"].isin(["faster", "slower"]).any()
    assert "not comparable" in found.plot().axes[0].get_xlabel()
