"""Whatever would make a headline untrue is in the headline, in every view and format."""

import copy
import itertools
from dataclasses import replace

import pandas as pd
import pytest

import perflab
from perflab import Result
from perflab.core.findings import advice, caveats
from perflab.render.views import view_of
from tests.support.documents import READERS, text_of
from tests.support.models import saved
from tests.support.results import of_every_kind, work


def interrupted_race():
    calls = itertools.count()

    def stops():
        if next(calls) == 30:
            raise KeyboardInterrupt
        return work(20_000)

    with pytest.raises(KeyboardInterrupt):
        perflab.time(stops, 60)
    return perflab.last()


def crashed_profile():
    with pytest.raises(ZeroDivisionError):
        perflab.profile(lambda: len(work()) / 0, "calls")
    return perflab.last()


@pytest.mark.parametrize("ending", READERS)
def test_a_run_that_was_cut_short_says_so_first_in_every_format(ending):
    text = text_of(perflab.export(f"r{ending}", [interrupted_race(), crashed_profile()]))
    conclusions = text[text.index("Conclusion") :]
    assert 0 < conclusions.index("This was interrupted") < conclusions.index("takes")
    assert "The code raised ZeroDivisionError, so this is only the part that ran." in conclusions[:600]


def test_a_table_for_other_programs_marks_the_rows_of_such_a_run():
    cut, whole = interrupted_race(), perflab.time(work, 0.01)
    assert list(pd.read_csv(cut.export("cut.csv"))["result_ended"]) == ["interrupted"]
    assert list(pd.read_parquet(perflab.export("both.parquet", [cut, whole]))["result_ended"].isna()) == [False, True]
    assert "result_ended" not in pd.read_csv(whole.export("whole.csv"))


def test_a_view_that_is_asked_for_by_name_says_so_too():
    assert "only the part that ran" in repr(perflab.view("table", crashed_profile()))


def test_a_time_of_work_that_never_ran_says_so():
    result = perflab.time(lambda: (work() for _ in range(9)), 0.01)
    assert "whose work is not timed" in view_of(result).lead
    assert result._repr_html_().count("whose work is not timed") == 1
    assert 'class="perflab-doubt"' in result._repr_html_()


def test_a_busy_machine_is_in_the_headline_of_a_time_and_not_of_a_ratio():
    lone, pair = perflab.time(work, 0.01), perflab.compare({"a": work, "b": work}, 0.01)
    for each in (lone, pair):
        each.findings = caveats("busy machine", "Others used the cores.")
    assert ["busy" in view_of(each).lead for each in (lone, pair)] == [True, False]
    assert "Their values match." in view_of(pair).lead


def test_a_wide_interval_makes_the_gain_rough():
    pair = perflab.compare({"a": work, "b": work}, 0.01)
    for low, is_rough in ((0.09, False), (0.01, True)):
        pair.frame.loc[1, ["ratio", "ratio_low", "ratio_high", "verdict"]] = 0.1, low, 0.11, "faster"
        assert ("that change is rough" in view_of(pair).lead) == is_rough


def test_a_lossy_match_on_made_up_inputs_says_so_and_a_rewrite_claims_no_speed():
    file = perflab.example("m.onnx")
    lossy = perflab.run(file, on="quantize_int8", tolerance=0.5, budget=1e-4)
    assert "within the limit of 0.5. That is on generated inputs" in view_of(lossy).lead
    assert "generated" not in view_of(perflab.run(file, budget=1e-4)).lead
    assert "speed was not measured" in view_of(perflab.optimize(file, only=["fuse_reshapes"])).lead


@pytest.mark.parametrize("ending", [".md", ".pdf", ".tex", ".xlsx"])
def test_a_warning_is_named_one_where_it_can_have_no_sign(ending):
    findings = [*advice("tip", "Try this."), *caveats("doubt", "Mind that.")]
    text = text_of(Result("odd", "odd", {"main": pd.DataFrame({"a": [1]})}, findings=findings).export(f"r{ending}"))
    assert ("Warning: Mind that." in text, "Warning: Try" in text) == (True, False)


def test_markdown_folds_all_but_three_findings():
    result = Result("odd", "odd", {"main": pd.DataFrame({"a": [1]})}, findings=caveats("doubt", *"ABCDE"))
    assert "C\n\n<details><summary>2 more to note, with 2 warnings" in result.export("r.md").read_text("utf-8")


def test_a_busy_machine_is_in_the_headline_of_a_race_between_engines():
    race = perflab.run(perflab.example("m.onnx"), {"a": {}, "b": {"level": "none"}}, budget=1e-4)
    race.meta["variants"]["b"]["engine"] = "torch"
    assert "slows some engines" not in view_of(replace(race, findings=[])).lead
    race.findings = caveats("busy machine", "Others used the cores.")
    assert "slows some engines" in view_of(race).lead


def test_a_profiler_that_seems_to_speed_a_model_up_is_doubted():
    ops = copy.deepcopy(of_every_kind()["ops"])
    for overhead, is_doubted in ((1.1, False), (0.55, True)):
        ops.tables["variants"]["overhead"] = overhead
        assert ("pace changed" in view_of(ops).lead) == is_doubted


def test_a_cosine_on_class_scores_says_that_it_counts_no_labels():
    def lead(output, metric):
        file = saved(f"net (float[2,5] x) => (float[2,5] {output}) {{ {output} = Tanh(x) }}", f"{output}.onnx")
        return view_of(perflab.run(file, metric=metric, budget=1e-4)).lead

    said = [lead("logits", "cosine"), lead("logits", "top1"), lead("embedding", "cosine")]
    assert ["changed labels" in each for each in said] == [True, False, False]


def test_a_check_against_stored_times_claims_only_what_those_can_show():
    base = perflab.run(file := perflab.example("m.onnx"), budget=1e-4)
    passed = perflab.check(file, base, threshold=0.05, budget=1e-4)
    for paired, threshold in ((True, "5%"), (False, "10%")):
        passed.frame["paired"] = paired
        assert f"No regression of more than {threshold} is shown" in view_of(passed).lead
