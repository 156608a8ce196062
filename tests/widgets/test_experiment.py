import os
from pathlib import Path

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab import PerflabError
from perflab.commands import find_command
from perflab.commands.dashboard.drafts import Draft, run_arguments
from perflab.commands.dashboard.model_picker import models_in, models_on_disk
from perflab.commands.syntax.spelling import spell
from perflab.engines import registry
from perflab.magics.dispatch import read_request
from perflab.models.variants import resolve_variants
from tests.support.clicking import click, control, controls, error_in, fill, markup_of, settle, text_of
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
    assert f"verdict baseline {view.frame['verdict'][1]} max error" in text_of(view)
    for part in ("ratio 1 ", "95% interval", "peak memory", "Erf nodes 0 2 (+2)", view.line):
        assert part in text_of(view)
        assert part in " ".join(repr(view).split())
    measured = {name: {**each, "model": None} for name, each in view.result.meta["variants"].items()}
    assert {name: {**each, "model": None} for name, each in variants_of(view.line).items()} == measured

    again = perflab.dashboard(view.result.id)
    assert again.frame.equals(view.frame)
    assert "Erf nodes 0 2 (+2)" in text_of(again)
    assert variants_of(again.line) == variants_of(view.line)
    assert "--shape input_ids=1x16" in again.line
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
    line = spell(find_command("run"), run_arguments({"model": "m.onnx"}, drafts, {}), {})
    for (on, off), variant in zip(ticks, variants_of(line).values(), strict=True):
        assert set(variant["on"]) & {"GeluApproximation", "fold_shapes"} == on
        assert set(variant["off"]) & {"ConstantFolding", "ReshapeFusion"} == off


def test_models_are_found_among_variables_and_files(transformer):
    for name in ("a.ONNX", "deep/er/b.onnx", ".hidden/c.onnx", "config.json", "ir.xml", "ir.bin", "pom.xml"):
        os.makedirs(Path(name).parent, exist_ok=True)
        Path(name).touch()
    os.symlink(".", "loop", target_is_directory=True)
    assert models_on_disk() == ["a.ONNX", "deep/er/b.onnx", "ir.xml"]
    proto = onnx.load(transformer)
    variables = {"proto": proto, "_": proto, "path": transformer, "text": "a", "function": variants_of, "os": os}
    assert models_in(variables) == ["proto", "path"]
    assert perflab.dashboard(model=proto).experiment.line.startswith("%perflab run MODEL")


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
