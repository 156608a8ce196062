"""Rows that need no race, rivals that share a core, and the table of a race that is still going."""

import os

import pytest

import perflab
from tests.support.models import RELU, normal, saved, weighted


def test_the_same_graph_with_the_same_settings_is_said_and_not_raced_for_long(transformer):
    variants = {"a": {}, "twin": {}, "idle": {"off": ["ConvBNFusion"]}}
    result = perflab.run(transformer, variants, budget=600)
    assert list(result.frame["verdict"]) == ["baseline", "same", "same"]
    assert (result.meta["same_graph"], set(result.frame["workers"])) == (["twin", "idle"], {3})
    assert "'idle' does the same work as 'a'." in repr(result)
    assert "same graph with the same settings" in repr(result)
    assert "--budget" not in " ".join(result.findings)


def test_another_graph_setting_or_weight_is_raced(transformer):
    rivals = {"a": {}, "pass": {"off": ["ReshapeFusion"]}, "threads": {"threads": 1}}
    rivals["option"] = {"options": {"enable_mem_pattern": False}}
    assert perflab.run(transformer, rivals, budget=1e-4).meta["same_graph"] == []
    text = "g (float[1,512] x) => (float[1,512] y) { y = Mul(x, w) }"
    one, other = (weighted(text, f"{seed}.onnx", w=normal(512, seed=seed)) for seed in (0, 1))
    assert perflab.run(one, {"a": {}, "b": {"model": other}}, budget=1e-4, check=False).meta["same_graph"] == []


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="Workers are pinned only on Linux.")
@pytest.mark.parametrize("threads", [1, 2])
def test_only_rivals_that_all_have_one_thread_share_a_core(tmp_path, threads):
    def note():
        (tmp_path / f"worker {os.getpid()}").write_text(str(len(os.sched_getaffinity(0))))

    cores = os.sched_getaffinity(0)
    perflab.run(saved(RELU), {"a": {"threads": 1}, "b": {"threads": threads}}, budget=1e-4, sync=note)
    assert {file.read_text() for file in tmp_path.glob("worker *")} == {"1" if threads == 1 else str(len(cores))}
    assert os.sched_getaffinity(0) == cores


@pytest.mark.parametrize(
    "cell",
    [
        '%perflab run live.onnx --budget 1.5 --margin 0 --vs "--threads 1 --name <b>"',
        "%%perflab compare --budget 1.5 --margin 0\n# --- a\nsum(range(99))\n# --- <b>\nsum(range(99))",
    ],
)
def test_a_notebook_shows_the_table_at_once_and_keeps_only_the_result(kernel, cell):
    kernel.run("%perflab example live.onnx")
    reply = kernel.run(cell)
    first, *later, last = reply.updates
    assert "&lt;b&gt;" in first["text/html"]
    assert ("Still measuring" in first["text/plain"], " to " in first["text/plain"]) == (True, False)
    assert later
    assert not any(word in each["text/plain"] for each in later for word in ("faster", "slower", "unclear"))
    assert last == {}
    assert "Still measuring" not in (reply.value or reply.displays[0])["text/html"]
