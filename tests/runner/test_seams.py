import re
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from IPython import InteractiveShell

import perflab
from perflab.graph.passes import catalogue
from perflab.graph.passes.catalogue import PassConfig, PassSpec
from perflab.models.variants import variants_of
from perflab.runner.context import open_context
from perflab.runner.fixture import Fixture
from perflab.runner.plan import RacePlan
from perflab.runner.race import race_models
from perflab.timing.turns import Timing
from perflab.workers.worker import Worker
from perflab.workloads.workload import Calls, Workload
from tests.support.models import model

ROOT = Path(perflab.__file__).parent


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(catalogue, "_own", {})
    onnx.save(model("small (float[N] x) => (float[N] y) { a = Identity(x) y = Relu(a) }"), "small.onnx")
    return "small.onnx"


@pytest.mark.parametrize("together", [True, False])
def test_rivals_are_paired_on_a_workloads_cases_and_judged_by_its_main_phase(small, together, monkeypatch):
    class Scripted(Calls):
        """The second case costs ten times the first. Only in the main phase does a second thread halve the time."""

        phase = "decode"

        def start(self, server):
            self.threads = server.session.threads
            return super().start(server)

        def turn(self, case, rewarm):
            assert super().turn(case, rewarm)[0].case == case
            return [Timing([5.0], 0, case, "prefill"), Timing([10**case / self.threads], 0, case, "decode")]

    monkeypatch.setattr(Fixture, "workload", lambda _, feed: Scripted([feed.values, {"x": np.ones(7, "float32")}]))
    if not together:
        monkeypatch.setattr("perflab.runner.group.free_memory", lambda: 0)
    variants = variants_of({"one": {"threads": 1}, "two": {"threads": 2}}, small)
    with open_context("test", 60) as context:
        result = race_models(RacePlan(small, variants, None, None, budget=0.4, margin=0.02), context)
    samples = result.tables["samples"]
    assert result.meta["took_turns"] is not together
    assert result.frame["ratio"].tolist() == pytest.approx([1, 0.5])
    assert set(zip(samples["case"], samples["phase"], strict=True)) == {
        (case, phase) for case in (0, 1) for phase in ("prefill", "decode")
    }
    assert samples.groupby("round")["case"].nunique().eq(1).all()
    assert result.frame["samples"].sum() == ((samples["phase"] == "decode") & ~samples["warmup"]).sum()


def test_a_pass_says_where_it_runs_and_is_told_the_engine_and_the_users_inputs(small, tmp_path):
    def note(text):
        with (tmp_path / "notes").open("a") as file:
            print(text, file=file)

    perflab.graph_pass(lambda model: note(f"last {len(model.graph)}"), name="late", runs="last")
    perflab.graph_pass(lambda model: note(f"first {len(model.graph)}"), name="early", runs="first")

    @perflab.graph_pass
    def told(model, config):
        note(f"{config.engine} {[each['x'].tolist() for each in config.calibration]}")

    perflab.optimize(small, on=["late", "told", "early"], inputs=np.array([3], "float32"), verify=False)
    perflab.optimize(small, only=["told"], verify=False)
    assert (tmp_path / "notes").read_text().splitlines() == [
        "first 2",
        "onnxruntime [[3.0]]",
        "last 1",
        "onnxruntime []",
    ]
    with pytest.raises(perflab.PerflabError, match="not 'second'"):
        perflab.graph_pass(told, runs="second")


def test_what_a_pass_is_told_is_part_of_its_cache_key_and_nothing_else_is(small):
    def stamp(model, config):
        model.graph[0].doc_string = f"{config.parameters['bits']} bits, {len(config.calibration)} samples"

    def stamped(bits, uses, *values):
        catalogue._own["stamp"] = PassSpec("stamp", "", stamp, config=PassConfig({"bits": bits}), uses=uses)
        samples = [{"x": np.array([value])} for value in values]
        return context.cache.file(replace(variants_of(None, small, on=["stamp"])[0], calibration=samples))

    with open_context("test", 60) as context:
        files = [stamped(bits, ("calibration",), value) for bits, value in ((8, 1), (8, 1), (8, 2), (4, 1))]
        assert [files.index(each) for each in files] == [0, 0, 2, 3]
        assert onnx.load(files[3]).graph.node[0].doc_string == "4 bits, 1 samples"
        assert stamped(8, (), 1) == stamped(8, (), 2, 3)


def test_the_docs_name_every_file_from_the_magic_to_the_engine(small, tmp_path, monkeypatch):
    def note_stack():
        with (tmp_path / "stacks").open("a") as file:
            file.writelines(f"{frame.filename}\n" for frame in traceback.extract_stack())

    receive, ask = Worker.receive, Worker.ask

    def watched(worker, method, *arguments):
        if method is not Workload.turn:
            return ask(worker, method, *arguments)
        with monkeypatch.context() as patch:
            patch.setattr(Worker, "receive", lambda worker: (note_stack(), receive(worker))[1])
            return ask(worker, method, *arguments)

    monkeypatch.setattr(Worker, "ask", watched)
    shell = InteractiveShell(user_ns={"note_stack": note_stack})
    perflab.load_ipython_extension(shell)
    shell.run_line_magic("perflab", f"run {small} --budget 0.0001 --sync note_stack")
    files = {Path(line) for line in (tmp_path / "stacks").read_text().splitlines()}
    # It only calls the probe, which is a `sync` function, and makes the untimed calls.
    files -= {ROOT / "timing/turns.py"}
    # A forked worker has its server's loop at the bottom of its stack, where it never returns to.
    files -= {ROOT / "workers/forking.py"}
    met = {file.relative_to(ROOT).as_posix() for file in files if file.is_relative_to(ROOT)}
    named = re.findall(r"^\| \d+ \| `(.+?)`", (ROOT.parent / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)
    assert {"magics/dispatch.py", "workloads/workload.py"} <= met <= set(named)
    assert len(named) <= 15
    assert all((ROOT / name).is_file() for name in named)


@pytest.mark.parametrize(("how", "kept"), [("edit", {}), ("copy", {}), ("rebuild", {"secret": "internal"})])
def test_what_a_users_pass_does_to_the_metadata_stands(small, how, kept):
    source = onnx.load(small)
    source.producer_name = "exporter"
    onnx.helper.set_model_props(source, {"secret": "internal"})
    onnx.save(source, small)

    @perflab.graph_pass
    def scrub(model: onnx.ModelProto):
        if how == "rebuild":
            return onnx.helper.make_model(model.graph, opset_imports=model.opset_import, ir_version=model.ir_version)
        model = onnx.load_from_string(model.SerializeToString()) if how == "copy" else model
        del model.metadata_props[:]
        return model

    written = onnx.load(perflab.optimize(small, on=["scrub"], verify=False).meta["output"])
    assert {each.key: each.value for each in written.metadata_props} == kept
    assert written.producer_name == "exporter"
    with pytest.raises(perflab.PerflabError, match="but no 'cfg'"):
        perflab.graph_pass(lambda model, cfg: None, name="slip")
