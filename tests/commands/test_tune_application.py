"""Tuning code that calls onnxruntime: the race of the whole, its values, and the swap."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import perflab
from perflab import PerflabError
from perflab.engines import swapping
from tests.support.applications import AMPLE, ROWS, only_opening_moves, wasteful_file, wasteful_session
from tests.support.kernel import Kernel

OPTIONS = {"budget": AMPLE, "engine": "onnxruntime", "threads": 1, "static": False}
NATIVE = ort.capi.onnxruntime_pybind11_state.InferenceSession


@pytest.fixture
def session(monkeypatch):
    only_opening_moves(monkeypatch.setattr)
    return wasteful_session(wasteful_file())


def answers(session):
    return [session.run(None, {"x": rows})[0] for rows in ROWS]


@pytest.mark.system
def test_the_winner_is_raced_in_the_code_and_swapped_in_and_out(session, capsys):
    expected, untouched, clock = answers(session), vars(NATIVE)["run"], itertools.count()
    result = perflab.tune(lambda: (answers(session), next(clock), print("ran"))[:2], **OPTIONS)
    assert capsys.readouterr().out == "ran\n"
    assert f"gave {result.meta['application']['runs'] - 1:,} lines more" in " ".join(result.findings)
    assert result.frame[["variant", "verdict", "outputs"]].iloc[0].tolist() == ["tuned", "faster", "match"]
    assert result.tables["models"][["model", "calls", "swapped"]].iloc[0].tolist() == ["wasteful.onnx", 2, True]
    assert result.meta["application"]["runs"] == next(clock)
    assert "left out" in [each.kind for each in result.findings]
    assert vars(NATIVE)["run"] is untouched

    (winner,) = swapping._by_result[result]
    before, other = winner.answered, ort.InferenceSession(str(wasteful_file("other.onnx")))
    with result.applied(), ThreadPoolExecutor(2) as pool:
        for found in pool.map(answers, [session, wasteful_session("wasteful.onnx"), other]):
            np.testing.assert_allclose(found[1], expected[1], atol=1e-3)
        with pytest.raises(Exception, match="invalid dimensions"):
            session.run(None, {"x": np.ones((1, 3), "float32")})
    answers(session)
    assert (winner.answered - before, vars(NATIVE)["run"]) == (4, untouched)

    exec(result.meta["code"]["wasteful.onnx"], plain := {})
    np.testing.assert_allclose(plain["run"]({"x": ROWS[0]})[0], expected[0], atol=1e-3)
    stored = perflab.load(result.export("tuned.json"))
    assert "times as fast" in repr(stored)
    assert [each.get_text() for each in stored.plot().axes[0].get_yticklabels()] == ["tuned", "as it is"]
    assert perflab.diff(stored, result).frame["ratio"].tolist() == [1]
    assert "Each model" in Path(stored.export("tuned.md")).read_text("utf-8")
    with pytest.raises(PerflabError, match="only in the process that tuned them"):
        stored.applied()
    with pytest.raises(PerflabError, match="against another result of tune"):
        perflab.check("wasteful.onnx", stored)


@pytest.mark.system
def test_a_winner_that_changes_the_codes_values_is_left_out(session):
    untouched = vars(NATIVE)["run"]

    def tells_them_apart():
        answers(session)
        return "swapped" if any(each.answered for each in made) and vars(NATIVE)["run"] is not untouched else "plain"

    made, start = [], swapping.Winner.__post_init__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(swapping.Winner, "__post_init__", lambda self: made.append(self) or start(self))
        result = perflab.tune(tells_them_apart, **OPTIONS)
    assert (result.frame["variant"].tolist(), result.tables["models"]["swapped"].tolist()) == (["as it is"], [False])
    assert "was faster alone, but with it the value differs" in result.tables["models"]["outcome"][0]
    with result.applied():
        assert vars(NATIVE)["run"] is untouched


@pytest.mark.system
def test_a_cell_is_tuned_and_leaves_the_variables_of_one_run(tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.run(f"%load_ext perflab\nimport sys, perflab; sys.path.append({str(Path(__file__).parents[2])!r})")
        kernel.run("from tests.support.applications import *\nonly_opening_moves(); count = 0")
        kernel.run("session = wasteful_session(wasteful_file())")
        kernel.run(
            f"%%perflab tune --budget {AMPLE} --engine onnxruntime --threads 1 --out t\n"
            "count = count + 1\nfound = [session.run(None, {'x': rows})[0] for rows in ROWS]"
        )
        assert kernel.value("(count, len(found), list(t.frame.outputs))") == (1, 2, ["match", "match"])
        kernel.run("with t.applied():\n    again = session.run(None, {'x': ROWS[1]})[0]")
        assert kernel.value("bool(np.allclose(again, found[1], atol=1e-3))")


@pytest.mark.system
def test_an_interrupt_while_a_winner_is_swapped_in_takes_it_out(session):
    untouched, plain_runs = vars(NATIVE)["run"], itertools.count()
    made, start = [], swapping.Winner.__post_init__

    def interrupted():
        found = answers(session)
        if any(each.answered for each in made) and next(plain_runs):
            raise KeyboardInterrupt
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(swapping.Winner, "__post_init__", lambda self: made.append(self) or start(self))
        with pytest.raises(KeyboardInterrupt):
            perflab.tune(interrupted, **OPTIONS)
    assert vars(NATIVE)["run"] is untouched
    assert not any(each.tables["models"]["swapped"].any() for each in map(perflab.load, perflab.runs()["id"]))


def test_code_without_a_model_is_refused():
    with pytest.raises(PerflabError, match="called no model"):
        perflab.tune(lambda: sys.maxsize)


def test_the_output_of_code_is_a_folder():
    with pytest.raises(PerflabError, match="names a folder"):
        perflab.tune(lambda: 1, output="fast.onnx")


def test_the_codes_own_error_is_raised():
    with pytest.raises(ZeroDivisionError):
        perflab.tune(lambda: 1 / 0)


def test_only_a_tuning_of_code_is_applied():
    with pytest.raises(PerflabError, match="is for a tuning of code"):
        perflab.profile(lambda: None, "calls").applied()
