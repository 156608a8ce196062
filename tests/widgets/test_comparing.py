"""Trends and comparisons of many, which give no gain across shapes, settings or machines."""

import math

import pytest

import perflab
from tests.support.clicking import click, control, error_in, fill, markup_of, text_of
from tests.support.made_up import MACHINE, stored_race

CHANGES = [
    ({"shape": "1x128"}, "the shapes (1x8 → 1x128)"),
    ({"settings": {"default": {"threads": 4}}}, "the setting 'threads' (default → 4)"),
    ({"settings": {"default": {"on": ["float16"]}}}, "the setting 'on' (default → float16)"),
    ({"options": {"concurrency": 4}}, "the setting 'concurrency' (default → 4)"),
    ({"machine": MACHINE | {"cores": 8}}, "the machine (cores 2 → 8)"),
]


def after(action, result=None):
    view = perflab.dashboard(result, "history")
    if not result:
        click(view, "Pick all")
    click(view, action)
    assert not error_in(view)
    return view


@pytest.mark.parametrize(("change", "cause"), CHANGES)
def test_other_circumstances_split_a_trend_and_a_comparison(change, cause):
    for hours, (seconds, own) in enumerate([(0.100, {}), (0.006, change), (0.050, {}), (0.009, change)]):
        result = stored_race("nightly", seconds, hours_ago=9 - hours, **own)
    view = after("Trend", result)
    assert list(view.trend["series"]) == [1, 2, 1, 2]
    assert f"These differ in {cause}, so they are split." in text_of(view)
    assert "2 100 ms 50.0 ms -50.0%" in text_of(view)
    assert "2 6.00 ms 9.00 ms +50.0%" in text_of(view)
    assert "-91" not in text_of(view)

    view = after("Compare")
    assert list(view.comparison["verdict"]) == ["reference", "faster", "reference", "slower"]
    assert list(view.comparison["ratio"].dropna()) == pytest.approx([0.5, 1.5])
    assert f"No gain or loss is given between results that differ in {cause}." in text_of(view)


def test_one_variants_settings_do_not_split_another():
    for threads in (1, 2):
        result = stored_race("race", {"a": 1.0, "b": 1 / threads}, settings={"b": {"threads": threads}})
    assert after("Trend", result).trend[["label", "series"]].values.tolist() == [["a", 1], ["b", 1], ["a", 1], ["b", 2]]
    assert list(after("Compare").comparison["verdict"]) == ["reference", "same", "not comparable", "not comparable"]


def test_processors_without_a_name_may_be_any_machines():
    for seconds in (1.0, 0.1):
        result = stored_race("race", seconds, machine=MACHINE | {"processor": "aarch64"})
    assert list(after("Trend", result).trend["series"]) == [1, 2]
    assert after("Compare").comparison["ratio"].isna().all()


def test_partial_wrong_and_crashed_runs_give_no_gain():
    result = stored_race("race", 1.0)
    stored_race("race", 0.1, ended="interrupt")
    stored_race("race", 0.2, verdicts={"default": "wrong"})
    stored_race("race", math.nan, verdicts={"default": "failed"})
    view = after("Trend", result)
    assert list(view.trend["value_s"]) == [1.0]
    assert "2 figures are left out" in text_of(view)
    view = after("Compare")
    assert list(view.comparison["verdict"]) == ["not comparable", "interrupted", "wrong"]
    assert view.comparison["ratio"].isna().all()
    assert "100 ms (partial)" in text_of(view)
    assert "1 result has no figure" in text_of(view)


def test_lone_variants_are_compared_whatever_their_names_and_what_differs_is_listed():
    for seconds, model in ((1.0, "old.onnx"), (0.5, "<i>new</i>.onnx"), (1.05, "other.onnx")):
        stored_race(model, {model: seconds}, model=model)
    view = after("Compare")
    assert list(view.comparison["verdict"]) == ["reference", "faster", "same"]
    assert "The same in all: kind race; shape 1x8; engine onnxruntime; machine A, 2 cores." in text_of(view)
    assert "<i>" not in markup_of(view)


def test_a_size_holds_on_any_machine_and_kinds_stay_apart(transformer):
    for cores in (2, 8):
        size = perflab.size(transformer)
        perflab.delete(size)
        size.meta["machine"]["cores"] = cores
        perflab.load(size.export("size.json"))
    stored_race("race", 1.0)
    view = after("Compare")
    assert list(view.comparison["verdict"]) == ["reference", "same", "not comparable"]
    assert "between kinds of result (race, size)" in text_of(view)


def test_what_cannot_be_compared_is_an_error():
    for _ in range(51):
        stored_race("race", math.nan)
    view = perflab.dashboard(view="history")
    fill(view, "race", True)
    assert control(view, "Compare").disabled
    fill(view, "race", True, nth=1)
    click(view, "Compare")
    assert "None of these has a time or a size" in error_in(view)
    click(view, "Pick all")
    click(view, "Compare")
    assert "at most 50" in error_in(view)
