"""The recommendation, and repeated attempts. The races are real, and then given verdicts that need no clock."""

import copy
import functools
import itertools
import math
import os
import tempfile
import uuid
from datetime import UTC, datetime, timedelta
from unittest import mock

import pandas as pd
import pypdfium2
import pytest

import perflab
from perflab.core.findings import caveats
from perflab.reports.outline import Outline
from perflab.store.history import history
from tests.support.documents import READERS, text_of
from tests.support.layered import chain, rows
from tests.support.results import of_every_kind, work

TICKS = itertools.count()


@functools.cache
def real_race():
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, PERFLAB_HOME=folder):
        variants = {"default": {}, "lean": {"level": "basic"}, "plain": {"level": "none"}}
        made = perflab.run(perflab.example(f"{folder}/net.onnx"), variants, budget=1e-4, threads=1)
    history.__init__()
    return made


def later(result):
    again = copy.deepcopy(result)
    again.id, again.created = uuid.uuid4().hex[:12], datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=next(TICKS))
    again.findings, again.meta["findings"] = [], []
    return again


def judged(frame, name, verdict, ratio, **more):
    ends = {"ratio": ratio, "ratio_low": ratio * 0.95, "ratio_high": ratio * 1.05, "verdict": verdict}
    for column, value in (ends | more).items():
        frame.loc[frame["variant"] == name, column] = value


def race(lean=("faster", 0.5), plain=("slower", 2.0), samples=0, **more):
    result = later(real_race())
    judged(result.frame, "lean", *lean, **more)
    judged(result.frame, "plain", *plain)
    result.meta["options"]["samples"] = samples
    return result


def advised(*results):
    return Outline(list(results), "title").recommendations


@pytest.mark.parametrize("ending", READERS)
def test_a_report_opens_with_what_to_do_its_gain_and_its_accuracy(ending):
    text, place = text_of(perflab.export(f"r{ending}", [of_every_kind()["ops"], race()])), 0
    said = ["Recommendation", "Run net.onnx as 'lean' on onnxruntime", "Gain", "2.0", "times as fast as 'default'"]
    said += ["95% interval: 1.9", "Accuracy", "Outputs match", "within the limit of 0.0001", "generated", "Conclusion"]
    for part in said:
        assert (place := text.find(part, place)) >= 0, part


def test_the_chart_is_on_the_first_page_and_eight_small_results_take_few_pages():
    kinds = of_every_kind()
    results = [race(), race(plain=("same", 1.0)), *(kinds[each] for each in ("time", "run", "ops", "optimize"))]
    results += [perflab.time(work, 0.01), perflab.compare({"a": work, "b": work}, 0.01)]
    with pypdfium2.PdfDocument(perflab.export("r.pdf", results)) as document:
        assert len(document) <= 4
        assert any(isinstance(each, pypdfium2.PdfImage) for each in document[0].get_objects())


@pytest.mark.parametrize(
    ("lean", "more", "why"),
    [
        (("wrong", 0.2), {"outputs": "differ"}, "'lean' gives wrong outputs."),
        (("faster", 0.2), {"outputs": "not checked"}, "is not shown to give the same answers."),
        (("unclear", 0.9), {}, "'lean' can't be told apart yet."),
    ],
)
def test_what_is_not_proven_faster_and_right_is_not_recommended(lean, more, why):
    (only,) = advised(race(lean, **more))
    assert only.action == "For net.onnx, keep 'default'."
    assert only.gain.startswith("None is proven.")
    assert why in only.gain
    assert [bar.tone for bar in only.bars if bar.name == "lean"] != ["good"]


def test_the_fastest_that_is_right_wins_over_a_faster_one_that_is_wrong():
    assert "'plain'" in advised(race(("wrong", 0.1), ("faster", 0.8)))[0].action


def test_an_interrupted_race_recommends_no_change_and_says_why():
    cut = race()
    cut.meta["ended"] = "interrupt"
    (only,) = advised(cut)
    assert "again before you decide" in only.action
    assert "interrupted" in dict(only.facts)["Caveats"]


def test_fewer_threads_on_a_busy_machine_prove_nothing():
    crowded = race()
    crowded.frame["threads"] = [2, 1, 2]
    assert "'lean'" in advised(crowded)[0].action
    crowded.findings += caveats("busy machine", "It was busy.")
    assert "again before you decide" in advised(crowded)[0].action
    assert "favours the set-up with fewer threads" in repr(crowded).replace("\n", " ")


def test_a_gain_stands_until_the_same_set_up_is_refuted_on_evidence_as_good():
    def action(*results):
        return advised(*results)[0].action

    wrong = {"lean": ("wrong", 0.5), "outputs": "differ"}
    assert "'lean'" in action(race(), race(("unclear", 0.9)))
    assert "keep" in action(race(), race(**wrong))
    assert "keep" in action(race(**wrong, samples=50), race())
    assert "'lean'" in action(race(samples=50), race(**wrong))
    assert "'lean'" in action(race(**wrong, samples=50), race(samples=50))


def test_a_rewrite_with_another_value_is_not_recommended():
    result = perflab.compare({"old": lambda: 1, "new": lambda: 2}, 0.01)
    judged(result.frame, "new", "faster", 0.16)
    (only,) = advised(result)
    assert [math.isnan(bar.speed) for bar in only.bars] == [False, True]
    assert (only.action, only.gain) == (
        "Keep 'old'.",
        "None is proven. 'new' takes less time, but gives another value.",
    )


def test_a_failed_check_comes_before_any_gain_until_it_passes():
    file = perflab.example("other.onnx")
    base = perflab.run(file, budget=1e-4)
    passed = later(perflab.check(file, base, budget=1e-4))
    failed = later(passed)
    failed.meta["passed"] = False
    judged(failed.frame, failed.frame["variant"][0], "slower", 1.5, passed=False, regressed=True)
    first, second = advised(race(), passed, failed)
    assert first.action == "other.onnx failed its check against the baseline. Don't ship it."
    assert "50% more time" in first.gain
    assert "'lean'" in second.action
    assert "within the limit" in (again := advised(failed, later(passed))[0]).accuracy
    assert "passed" in again.action


def test_quantize_recommends_its_file_only_if_it_wrote_one():
    result = later(perflab.quantize(chain(2, 32), rows(12, 32), tolerance=0.5, budget=1, recipe="quantize_int8"))
    result.meta |= {"output": None, "candidate": None}
    assert advised(result)[0].action.endswith("as it is.")
    summary = race().frame[:2]
    result.tables["summary"] = summary
    result.meta |= {"output": "out/small.onnx", "candidate": "lean", "file_bytes": 1000, "accuracy": "it is 0.1"}
    result.meta |= {"variants": real_race().meta["variants"], "uncertainty": ""}
    (only,) = advised(result)
    assert "with 'small.onnx', run on onnxruntime" in only.action
    assert only.accuracy == "On unseen samples, it is 0.1."


def test_a_sweep_recommends_only_what_wins_at_every_point():
    result = perflab.sweep(
        perflab.example("s.onnx"), batch=[1, 2], variants={"a": {}, "b": {"level": "none"}}, budget=1e-4
    )
    judged(result.frame, "b", "faster", 0.5)
    assert advised(result)[0].action == "Run s.onnx as 'b'."
    result.frame.loc[result.frame.index[-1], "verdict"] = "slower"
    assert "no variant is proven faster" in advised(result)[0].action


def test_a_model_that_was_only_written_claims_no_gain():
    written = of_every_kind()["optimize"]
    assert [(each.gain, each.accuracy) for each in advised(written)] == [
        ("It was not measured.", "Outputs are not checked.")
    ]
    assert [each.subject for each in advised(written, race())] == ["net.onnx"]
    assert advised(of_every_kind()["time"], of_every_kind()["trace"]) == []


def test_attempts_collapse_to_the_latest_in_a_document_and_stay_whole_in_data():
    file = perflab.example("m.onnx")
    first, second = (perflab.run(file, budget=budget) for budget in (1e-4, 2e-4))
    other = perflab.run(file, budget=1e-4, level="none")
    page = perflab.export("r.html").read_text("utf-8")
    assert page.count("<h2 id=") == 2
    assert "the latest of 2 attempts" in page
    assert page.index(second.id) < page.index(first.id) < page.index(other.id)
    assert len(pd.read_csv(perflab.export("r.csv"))) == len(perflab.load(perflab.export("r.json"))) == 3
    assert perflab.export("named.html", [first, second]).read_text("utf-8").count("<h2 id=") == 2


def test_an_attempt_that_was_cut_short_or_has_notes_hides_no_other():
    noted, first, whole, cut = (race() for _ in range(4))
    cut.meta["ended"], noted.meta["notes"] = "interrupt", "Before the upgrade."
    assert Outline([noted, first, whole, cut], "title", collapse=True).results == [noted, whole, cut]


def test_other_code_under_one_name_is_another_experiment():
    perflab.time(lambda: work(1), 0.01, name="step")
    perflab.time(lambda: work(2), 0.01, name="step")
    assert perflab.export("r.html").read_text("utf-8").count("<h2 id=") == 2


def test_a_lossy_gain_that_was_checked_on_made_up_inputs_is_only_worth_a_try():
    assert advised(race(max_error=0.05))[0].action.startswith("Test on more of your own data first. If it holds, run")
    assert advised(race(max_error=0.05, samples=50))[0].action.startswith("Run")


def test_a_ratio_of_means_stands_beside_means():
    mix = race(samples=50)
    mix.meta["options"]["mix"] = 50
    mix.frame["throughput_per_s"] = [100.0, 200.0, 50.0]
    assert "The mean time goes from 10 ms to 5.0 ms." in advised(mix)[0].gain
    assert next(each for each in repr(mix).splitlines() if each.startswith("plain ")).split()[5:7] == ["20", "ms"]
