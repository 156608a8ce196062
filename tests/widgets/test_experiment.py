import gc
import os
import re
from pathlib import Path

import ipywidgets as w
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab import PerflabError
from perflab.commands import find_command
from perflab.commands.dashboard.drafts import Draft, arguments_of
from perflab.commands.dashboard.nearby import offers
from perflab.commands.dashboard.opening import _close
from perflab.commands.dashboard.wording import in_form_terms
from perflab.commands.syntax.spelling import spell
from perflab.core.findings import Finding, Weight
from perflab.engines import registry
from perflab.magics.dispatch import read_request
from perflab.models.variants import resolve_variants
from perflab.render.html import view_as_html
from perflab.render.view import Cell
from perflab.render.views import view_of
from perflab.widgets.charts import Ratio, ratio_chart
from tests.support.clicking import click, control, controls, error_in, fill, markup_of, settle, text_of, turn_to
from tests.support.decoders import decoder, greedy_by_numpy, made
from tests.support.kernel import Kernel
from tests.support.layered import chain, rows
from tests.support.models import RELU, saved
from tests.support.plugins import register
from tests.support.processes import workers_alive
from tests.support.waiting import wait_until


def variants_of(line):
    values = read_request(line.removeprefix("%perflab "), {}).invocation.values
    common = {key: values.get(key) for key in ("model", "engine", "on", "off", "threads", "level", "options")}
    return {each.name: each.describe() for each in resolve_variants(common, values.get("variants"))}


@pytest.mark.system
def test_untick_a_pass_run_and_open_the_result_again():
    perflab.example("my models/é.onnx")
    view = perflab.dashboard(view="experiment")
    fill(view, "Shapes", "batch=1, sequence=16")
    fill(view, "Models found", "my models/é.onnx")
    settle()
    assert "GeluFusionL2 fires The erf formula becomes Gelu" in text_of(view)
    assert "The model takes input_ids (batch x sequence)" in text_of(view)
    assert view.frame.set_index("pass").loc["GeluFusionL2", "fired"]
    assert not controls(view, "ConvBNFusion in variant 1")
    fill(view, "Find a pass", "batchnormalization")
    assert "ConvBNFusion doesn't fire" in text_of(view)
    fill(view, "Find a pass", "")
    fill(view, "Show all", True)
    assert control(view, "MemcpyTransformer in variant 1").disabled
    assert perflab.runs().empty

    fill(view, "GeluFusionL2 in variant 1", False)
    fill(view, "Threads of the baseline", "1")
    fill(view, "Budget", "50ms")
    click(view, "Add variant")
    fill(view, "Name of variant 2", "<b>x</b>")
    assert view.line == (
        '%perflab run "my models/é.onnx" --shape batch=1 --shape sequence=16 --budget 0.05 --threads 1 '
        """--vs "--off GeluFusionL2" --vs "--name '<b>x</b>'\""""
    )
    assert "<b>x" not in markup_of(view)
    click(view, "✕", 1)
    click(view, "Run")
    assert control(view, "Run").disabled
    settle()
    assert not error_in(view)
    assert list(view.frame["variant"]) == ["baseline", "off GeluFusionL2"]
    assert markup_of(view).index("pl-chart") < markup_of(view).index("perflab-result") < markup_of(view).index("Level")
    for part in ("95% interval", "peak memory", "Erf nodes 0 2 (+2)", view.line):
        assert part in text_of(view)
        assert part in " ".join(repr(view).split())
    measured = {name: {**each, "model": None} for name, each in view.result.meta["variants"].items()}
    assert {name: {**each, "model": None} for name, each in variants_of(view.line).items()} == measured

    again = perflab.dashboard(view.result.id)
    assert again.frame.equals(view.frame)
    assert "Erf nodes 0 2 (+2)" in text_of(again)
    assert variants_of(again.line) == variants_of(view.line)
    assert again.line == view.line
    assert "This line repeats the experiment" in text_of(again)
    fill(again, "Threads of variant 1", "2")
    assert "The form differs from what gave the result" in text_of(again)
    view.result.meta["variants"]["off GeluFusionL2"]["threads"] = None
    assert "The form differs from what gave the result" in text_of(perflab.dashboard(view.result))


@pytest.fixture
def stuck_engine(tmp_path, monkeypatch):
    register(tmp_path, monkeypatch, "perflab.engines", "stuck = tests.support.stuck_engine:Stuck")
    registry._entry_points.cache_clear()
    yield
    registry._entry_points.cache_clear()


@pytest.mark.system
def test_cancel_ends_a_worker_that_would_never_answer(transformer, stuck_engine):
    before = workers_alive()
    view = perflab.dashboard(view="experiment", model=transformer)
    fill(view, "Engine of the baseline", "stuck")
    fill(view, "Threads of the baseline", "1")
    click(view, "Run")
    wait_until(Path("stuck").exists)
    assert "Running" in text_of(view)
    assert workers_alive() - before
    click(view, "Cancel")
    settle()
    assert workers_alive() <= before
    assert "Cancelled." in text_of(view)
    assert not control(view, "Run").disabled
    assert perflab.runs().empty


@pytest.mark.system
def test_a_reopened_race_keeps_its_timeout_and_names_a_variant_by_what_it_is_now():
    result = perflab.run(saved(RELU), {"": {}, "threads 1": {"threads": 1}}, budget=0.01, timeout=99)
    view = perflab.dashboard(result, "experiment")
    fill(view, "Threads of variant 1", "2")
    settle()
    assert "--timeout 99" in view.line
    assert view.line.endswith('--vs "--threads 2"')


def test_errors_appear_in_the_view_and_go_when_they_are_mended():
    view = perflab.dashboard(view="experiment")
    click(view, "Run")
    assert "Pick a model first" in error_in(view)
    fill(view, "Model", "<i>.onnx")
    settle()
    assert "There is no model file '<i>.onnx'" in error_in(view)
    assert "<i>" not in markup_of(view)
    for label, typed, cause in [
        ("Threads of variant 1", "many", "Threads takes a whole number, not 'many'"),
        ("Other options of variant 1", "--tolerance 1", "belongs in the baseline's column"),
        ("Other options of the baseline", "--threads 1", "has a control of its own"),
        ("Tolerance", "little", "Tolerance takes a share"),
        ("Other options of the baseline", "--no-chek", "Did you mean '--no-check'"),
    ]:
        fill(view, label, typed)
        assert cause in error_in(view)
        assert not view.line
        fill(view, label, "")
        assert cause not in error_in(view)
    click(view, "Run")
    settle()
    assert error_in(view).count("There is no model file") == 2
    assert not control(view, "Run").disabled


OFF_BY_DEFAULT = st.sets(st.sampled_from(["GeluApproximation", "fold_shapes"]))
ON_BY_DEFAULT = st.sets(st.sampled_from(["ConstantFolding", "ReshapeFusion"]))


@given(st.lists(st.tuples(OFF_BY_DEFAULT, ON_BY_DEFAULT), min_size=1, max_size=4))
def test_the_line_gives_each_column_exactly_its_ticks(ticks):
    drafts = [Draft(on=tuple(sorted(on)), off=tuple(sorted(off))) for on, off in ticks]
    line = spell(find_command("run"), arguments_of(find_command("run"), {"model": "m.onnx"}, drafts, {}), {})
    for (on, off), variant in zip(ticks, variants_of(line).values(), strict=True):
        assert set(variant["on"]) & {"GeluApproximation", "fold_shapes"} == on
        assert set(variant["off"]) & {"ConstantFolding", "ReshapeFusion"} == off


def test_models_are_found_among_variables_and_files(transformer):
    for name in ("a.ONNX", "deep/er/b.onnx", ".hidden/c.onnx", "config.json", "ir.xml", "ir.bin", "pom.xml"):
        os.makedirs(Path(name).parent, exist_ok=True)
        Path(name).touch()
    os.symlink(".", "loop", target_is_directory=True)
    proto = onnx.load(transformer)
    variables = {"proto": proto, "_": proto, "path": transformer, "text": "a", "function": variants_of, "os": os}
    assert [word for _, word in offers(variables)["model"] if ".models[" not in word] == [
        *("proto", "path"),
        *("a.ONNX", "deep/er/b.onnx", "ir.xml"),
    ]
    assert perflab.dashboard(model=proto).experiment.line.startswith("%perflab run MODEL")


def test_data_and_metrics_are_found_and_nothing_else():
    class Touchy:
        dtype = "float32"

    for name in ("real/0.npz", "real/1.npz", "one.npy", "rows.csv", "prompts.txt"):
        os.makedirs(Path(name).parent, exist_ok=True)
        Path(name).touch()
    variables = {"__name__": "__main__", "feeds": rows(2), "feed": rows(1)[0], "texts": ["a"], "In": ["x = 1"]}
    variables |= {"once": iter(rows(2)), "count": 3, "empty": [], "touchy": Touchy(), "join": os.path.samefile}
    exec("def gap(a, b): pass\ndef alone(a): pass", variables)
    found = {name: [word for _, word in each if ".models[" not in word] for name, each in offers(variables).items()}
    assert found == {
        "model": [],
        "samples": ["feeds", "feed", "one.npy", "real", "rows.csv"],
        "inputs": ["feed", "one.npy", "real/0.npz", "real/1.npz"],
        "prompts": ["texts", "prompts.txt", "rows.csv"],
        "metric": ["gap"],
    }


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("It should decide it: --budget 12.", "It should decide it: set “Budget” to 12."),
        ("If not, use --margin 2.5%.", "If not, set “Margin” to 2.5%."),
        ("Try --threads 2. Leave out --level.", "Set “Threads” to 2. Clear “Level”."),
        ("Say so: --metric top1 --tolerance 0.1", "Say so: set “Metric” to top1 and “Tolerance” to 0.1"),
        ("A larger --budget times more.", "A larger “Budget” times more."),
        ("Pass --inputs, or sizes with --shape.", "Fill in “Inputs”, or sizes with “Shapes”."),
        ("Or pass --no-check (check=False).", "Or set “Metric” to “don't check”."),
        ("Add --option device=cuda.", "Add --option device=cuda (in “Other options”)."),
        ("It's 'a --budget 1', so see `%perflab layers m --tolerance 1` or --no-deps.", None),
    ],
)
def test_advice_names_the_fields_and_leaves_names_and_lines_alone(said, shown):
    reworded = in_form_terms(Finding(said, "unclear", Weight.CAVEAT), find_command("run"))
    assert (reworded, reworded.kind, reworded.weight) == (shown or said, "unclear", Weight.CAVEAT)


def test_the_chart_puts_each_bar_on_its_side_of_one_and_escapes_names():
    nan, plain = float("nan"), Cell("", "plain")
    figures = {"base": (1, 1, 1), "<b>": (0.5, 0.5, 0.5), "slow": (2, 0.001, 2), "failed": (nan, nan, nan)}
    chart = ratio_chart([Ratio(name, *ends, "", "", plain) for name, ends in figures.items()], 0.02, "")
    bars = re.findall(r'pl-ratio" style="position:absolute;left:([\d.]+)%;width:([\d.]+)%', chart)
    assert bars == [("0.00", "50.00"), ("50.00", "50.00")]
    assert "&lt;b&gt;" in chart
    assert "nan" not in chart


@pytest.mark.system
def test_a_wrong_variant_has_the_results_own_headline_and_warnings_and_its_line_runs_afresh():
    write_samples()
    view = perflab.dashboard(view="experiment")
    fill(view, "Models found", "chain.onnx")
    fill(view, "Samples found", "real")
    settle()
    fill(view, "Find a pass", "int8")
    for label, value in {"Metric": "cosine", "Tolerance": "1e-9", "Aggregate": "mean", "Budget": "50ms"}.items():
        fill(view, label, value)
    fill(view, "quantize_int8 in variant 1", True)
    click(view, "Run")
    settle()
    options, own = view.result.meta["options"], view_of(view.result)
    assert [options[each] for each in ("metric", "tolerance", "aggregate", "samples")] == ["cosine", 1e-9, "mean", 12]
    assert view.frame["verdict"][1] == "wrong"
    assert own.lead in text_of(view)
    assert markup_of(view).count("perflab-warning") == view_as_html(own).count("perflab-warning") > 0
    assert any("raise --tolerance" in each for each in own.findings)
    assert "raise “Tolerance”" in text_of(view)
    assert "raise --tolerance" in " ".join(repr(view).split())

    assert perflab.dashboard(view.result).line == view.line
    assert afresh(view.line, "again.meta['options']") == options


def afresh(line, expression):
    with Kernel(Path.cwd()) as kernel:
        kernel.run("%load_ext perflab")
        kernel.run(f"again = {line}")
        return kernel.value(expression)


def write_samples():
    chain(2)
    os.mkdir("real")
    for number, feed in enumerate(rows(12)):
        np.savez(f"real/{number}.npz", **feed)


@pytest.mark.system
def test_a_generation_is_set_up_by_clicking_and_its_line_runs_afresh():
    view = perflab.dashboard(view="experiment", model=decoder())
    assert not controls(view, "Prompts")
    fill(view, "Task", "Generate text")
    assert not controls(view, "Samples")
    click(view, "Run")
    settle()
    assert "It needs prompts" in error_in(view)
    assert "--prompts" not in error_in(view)
    for label, value in {"Prompts": "w5 w9", "New tokens": "3", "Budget": "50ms", "Threads of variant 1": "1"}.items():
        fill(view, label, value)
    click(view, "Run")
    settle()
    assert made(view.result, "threads 1") == [greedy_by_numpy("w5 w9", 3)]
    assert "threads 1: first token" in text_of(view)
    assert afresh(view.line, "list(again.tables['texts']['tokens'])") == list(view.result.tables["texts"]["tokens"])
    # A result doesn't hold a typed prompt.
    again = perflab.dashboard(view.result)
    assert (control(again, "Prompts").value, control(again, "New tokens").value) == ("", "3")
    assert "The form differs" in text_of(again)


@pytest.mark.system
@pytest.mark.system
def test_quantising_asks_before_it_replaces_a_file():
    write_samples()
    Path("precious.onnx").write_bytes(b"mine")
    view = perflab.dashboard(view="experiment", model="chain.onnx")
    for label, value in {"Task": "Quantise", "Samples": "real", "Budget": "1", "Write to": "precious.onnx"}.items():
        fill(view, label, value)
    click(view, "Run")
    assert "'precious.onnx' exists already." in text_of(view)
    click(view, "Keep it")
    settle()
    assert (view.result, Path("precious.onnx").read_bytes(), controls(view, "Replace")) == (None, b"mine", [])
    click(view, "Run")
    click(view, "Replace")
    settle()
    assert view.result.kind == "quantize"


def test_a_stored_command_is_never_evaluated_when_it_is_reopened():
    result = perflab.run(saved(RELU), budget=0.01)
    code = "\"open('ran', 'w').write\""
    result.meta["command"] += f" --metric {code} --sync {code}"
    view = perflab.dashboard(result)
    assert "The form differs" in text_of(view)
    assert not Path("ran").exists()


@pytest.mark.system
def test_every_dashboard_can_cancel_the_run_in_progress_and_only_its_own_takes_its_form(transformer, stuck_engine):
    before = workers_alive()
    first, earlier = (perflab.dashboard(view="experiment", model=transformer) for _ in range(2))
    fill(first, "Engine of the baseline", "stuck")
    fill(first, "Threads of the baseline", "1")
    click(first, "Run")
    wait_until(Path("stuck").exists)
    again, other = perflab.dashboard().experiment, perflab.dashboard(view="experiment", model=saved(RELU))
    click(earlier, "Run")
    assert again.line == first.line != other.line
    for view in (again, other, earlier):
        assert control(view, "Run").disabled
        assert "Running" in text_of(view)
        assert ("another dashboard" in text_of(view)) == (view is not again)
    first.close()
    assert not again._jobs.job.cancelled
    click(other, "Cancel")
    settle()
    assert "Cancelled." in text_of(again)
    assert not any(control(view, "Run").disabled for view in (again, other, earlier))
    assert workers_alive() <= before


@pytest.mark.system
def test_the_history_reopens_a_run_in_the_form():
    result = perflab.run(saved(RELU), {"": {}, "threads 1": {"threads": 1}}, budget=0.01, check=False, name="old")
    bench = perflab.dashboard()
    fill(bench, "Task", "Quantise")
    turn_to(bench, "History")
    fill(bench, "old", True)
    click(bench, "Reopen in the form")
    settle()
    assert bench.experiment.result.id == result.id
    assert [control(bench, each).value for each in ("Task", "Metric")] == ["Race variants", "don't check"]
    assert control(bench, "Threads of variant 1").value == "1"
    assert "This line repeats the experiment" in text_of(bench)


def test_a_closed_view_leaves_no_widget_behind():
    def alive():
        return {each.model_id: each for each in gc.get_objects() if isinstance(each, w.Widget) and each.comm}

    before = alive()
    view = perflab.dashboard(view="experiment")
    click(view, "Add variant")
    click(view, "✕")
    fill(view, "Task", "Quantise")
    _close(view)
    assert not [type(each) for each in alive().values() if each.model_id not in before]


def test_a_view_that_does_not_suit_is_refused():
    profile = perflab.profile(int, "calls")
    for arguments, cause in [
        ({"view": "histroy"}, "Did you mean 'history'"),
        ({"result": profile, "view": "experiment"}, "not of profile"),
        ({"result": profile, "model": "m.onnx"}, "A model is for the experiment"),
        ({"result": profile, "name": "int"}, "not both"),
    ]:
        with pytest.raises(PerflabError, match=cause):
            perflab.dashboard(**arguments)
