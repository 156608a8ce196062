"""Nothing is derived twice, nothing stale is served, and the user's own data never reaches the disk."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import perflab
from perflab.engines import registry
from perflab.graph.passes import catalogue
from perflab.models import memo
from perflab.models.disk_cache import DiskCache
from perflab.workers.worker import Worker
from tests.support.models import normal, saved, weighted
from tests.support.plugins import register

SCALE = "g (float[N,512] x) => (float[N,512] y) { a = Identity(x) y = Mul(a, w) }"
DERIVING = {"inputs", "traits", "inspect", "load_perturbed", "_rewrite", "files_of"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(catalogue, "_own", {})
    memo.forget_private()
    return tmp_path / "cache" / "derived"


@pytest.fixture
def asked(monkeypatch):
    """The names of what workers were asked to do."""
    names, begin = [], Worker.begin

    def noted(worker, function, *arguments, **keywords):
        names.append((arguments[0] if function.__name__ == "call_resident" else function).__name__)
        begin(worker, function, *arguments, **keywords)

    monkeypatch.setattr(Worker, "begin", noted)
    return names


def race(on="drop_noop_views", model="model.onnx", **options):
    return perflab.run(model, {"plain": {}, "rewritten": {"on": on}}, budget=1e-4, **options)


def outputs(result):
    return list(result.frame["outputs"])


def test_asked_again_nothing_is_derived_and_the_answer_is_the_same(asked):
    weighted(SCALE, w=normal(512))
    first = race()
    assert set(asked) >= DERIVING
    asked.clear()
    shutil.copy("model.onnx", "renamed.onnx")
    again = race(model="renamed.onnx")
    assert not DERIVING & set(asked)
    assert asked.count("load") == again.frame["workers"].sum()
    assert again.tables["fingerprints"].equals(first.tables["fingerprints"])
    assert again.frame[["max_error", "outputs", "digest"]].equals(first.frame[["max_error", "outputs", "digest"]])


def test_passes_and_ops_use_it_too(asked, folder):
    weighted(SCALE, w=normal(512))
    first = perflab.passes("model.onnx"), perflab.ops("model.onnx", runs=1)
    asked.clear()
    again = perflab.passes("model.onnx"), perflab.ops("model.onnx", runs=1)
    assert not DERIVING & set(asked)
    assert again[0].frame.equals(first[0].frame)
    assert list(again[1].frame["node"]) == list(first[1].frame["node"])
    assert len(list(folder.glob("graph-*/files/executed.onnx"))) == 1


@pytest.mark.parametrize("apart", [False, True])
def test_changed_weights_are_seen_though_size_and_date_are_kept(apart):
    def save(sign):
        Path("weights").unlink(missing_ok=True)
        made = onnx.load(weighted(SCALE, "source.onnx", w=sign * normal(512)))
        onnx.save(made, "model.onnx", save_as_external_data=apart, location="weights")
        for file in Path().glob("[mw]*"):
            os.utime(file, (1e9, 1e9))
        return Path("model.onnx").read_bytes()

    graph, first = save(1), race()
    assert (save(-1) == graph) == apart
    again = race()
    assert outputs(again) == ["match", "match"]
    assert not again.tables["fingerprints"].equals(first.tables["fingerprints"])


def scaling(factor):
    @perflab.graph_pass
    def rescale(model: "onnx.ModelProto"):
        weight = model.graph.initializer[0]
        weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * np.float32(factor()), "w"))


def test_a_redefined_pass_is_run_again(asked):
    weighted(SCALE, w=normal(512))
    for factor, status, runs in ((lambda: 1, "match", 1), (lambda: 2, "differ", 2), (lambda: 1, "match", 2)):
        scaling(factor)
        assert (outputs(race("rescale"))[1], asked.count("_rewrite")) == (status, runs)


def test_so_is_one_whose_file_or_variable_has_changed(asked, monkeypatch):
    weighted(SCALE, w=normal(512))
    scaling(lambda: float(Path("factor").read_text()) * float(os.environ.get("FACTOR", 1)))
    Path("factor").write_text("1")
    assert [outputs(race("rescale"))[1] for _ in range(2)] == ["match"] * 2
    assert asked.count("_rewrite") == 1
    Path("factor").write_text("2")
    assert outputs(race("rescale"))[1] == "differ"
    monkeypatch.setenv("FACTOR", "0.5")
    assert outputs(race("rescale"))[1] == "match"


@pytest.mark.parametrize("exists", ["os.path.exists('double')", "Path('double').is_file()", "os.access('double', 0)"])
def test_so_is_one_that_looked_for_a_file_which_is_there_now(exists, asked):
    weighted(SCALE, w=normal(512))
    scaling(lambda: 1 + eval(exists, {"os": os, "Path": Path}))
    assert ([outputs(race("rescale"))[1] for _ in range(2)], asked.count("_rewrite")) == (["match"] * 2, 1)
    Path("double").touch()
    assert outputs(race("rescale"))[1] == "differ"


def test_deleted_during_a_race_it_costs_only_the_row_that_needs_it(folder):
    weighted(SCALE, w=normal(512))
    race()
    frame = race(sync=lambda: shutil.rmtree(folder, ignore_errors=True)).frame
    assert (list(frame["verdict"]), "can't load" in frame["error"][1]) == (["baseline", "failed"], True)


def test_a_lowered_cap_holds_after_a_command_that_adds_nothing(folder, monkeypatch):
    weighted(SCALE, w=normal(512))
    race()
    before = sum(entry.file_bytes for entry in DiskCache().entries())
    monkeypatch.setenv("PERFLAB_CACHE_SIZE", "3kB")
    race()
    assert sum(entry.file_bytes for entry in DiskCache().entries()) <= 3000 < before


ENGINE = """
from dataclasses import replace
from perflab.engines.onnxruntime import OnnxRuntime

class Own(OnnxRuntime):
    name = "own"
    def start(self):
        import own_core
        return super().start()
    def inspect(self, *arguments):
        import own_core
        return replace(super().inspect(*arguments), operators={own_core.OP: 1})
"""


def test_an_engine_that_was_rebuilt_under_the_same_version_is_asked_again(tmp_path, monkeypatch, asked):
    register(tmp_path, monkeypatch, "perflab.engines", "own = own_engine:Own")
    monkeypatch.setattr(registry, "_entry_points", registry._entry_points.__wrapped__)
    (tmp_path / "site" / "own_engine.py").write_text(ENGINE)
    weighted(SCALE, w=normal(512))
    for op in ("Old", "Newer"):
        (tmp_path / "site" / "own_core.py").write_text(f"OP = {op!r}")
        assert [perflab.passes("model.onnx", "own").tables["operators"]["op"][0] for _ in range(2)] == [op] * 2
    assert asked.count("inspect") == 2


def test_any_upgraded_package_makes_the_cache_cold(tmp_path, monkeypatch, asked):
    register(tmp_path, monkeypatch, "other", "a = b")
    weighted(SCALE, w=normal(512))
    race()
    (tmp_path / "site" / "plugin-1.dist-info").rename(tmp_path / "site" / "plugin-2.dist-info")
    asked.clear()
    race()
    assert set(asked) >= DERIVING


def test_a_random_model_is_still_seen_to_be_random():
    saved("g (float[64] x) => (float[64] y) { y = RandomNormalLike(x) }")
    for _ in range(2):
        with pytest.raises(perflab.PerflabError, match="outputs are random"):
            perflab.run("model.onnx", budget=1e-4)


def test_the_users_inputs_and_their_outputs_stay_in_memory(folder, asked):
    weighted(SCALE, w=np.full(512, 2, "f"))
    secret = normal(1, 512, seed=7)

    @perflab.graph_pass
    def calibrate(model: "onnx.ModelProto", config):
        model.graph.initializer.append(onnx.numpy_helper.from_array(config.calibration[0]["x"], "seen"))

    for given in (secret, secret, -secret):
        assert outputs(race("calibrate", inputs={"x": given})) == ["match", "match"]
    assert asked.count("load_perturbed") == 2
    stored = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert b"Mul" in stored
    assert not [factor for factor in (1, 2, -1, -2) if (factor * secret).tobytes()[:32] in stored]
    assert perflab.cache().frame.set_index("kept").loc["outputs on your own inputs", "entries"] > 0
    assert perflab.cache(clear=True).frame["entries"].sum() == 0


def test_damaged_entries_are_made_again(folder):
    weighted(SCALE, w=normal(512))
    race()
    for pattern in ("*/files/*", "*/record"):
        for file in folder.glob(pattern):
            data = bytearray(file.read_bytes())
            data[len(data) // 2] ^= 0x80
            file.write_bytes(data)
        assert list(race().frame["max_error"]) == [0, 0]


def test_the_cap_drops_what_was_used_longest_ago_but_not_what_is_in_use(tmp_path, folder, monkeypatch):
    monkeypatch.setenv("PERFLAB_CACHE_SIZE", "25kB")
    (files := tmp_path / "files").mkdir()
    (files / "model").write_bytes(bytes(10_000))
    keys, writer, reader = [f"rewrite-{number:040}" for number in range(4)], DiskCache(), DiskCache()
    for age, key in enumerate(keys):
        writer.put(key, b"", files)
        os.utime(folder / key / "record", (age, age))
    assert reader.get(keys[0])
    os.utime(folder / keys[0] / "record", (0, 0))
    writer.put(f"rewrite-{9:040}", bytes(30_000))
    writer.close()
    assert sorted(os.listdir(folder)) == [keys[0], keys[3]]
    (folder / "notes.txt").touch()
    assert "still holds 1 model" in perflab.cache(clear=True).findings[0]
    reader.close()
    assert "Freed 10" in repr(perflab.cache(clear=True))
    assert os.listdir(folder) == ["notes.txt"]


def test_switched_off_or_unwritable_it_changes_no_answer(tmp_path, folder, monkeypatch):
    weighted(SCALE, w=normal(512))
    monkeypatch.setenv("PERFLAB_CACHE_SIZE", "0")
    assert (outputs(race()), folder.exists()) == (["match", "match"], False)
    monkeypatch.setenv("PERFLAB_CACHE_SIZE", "lots")
    with pytest.raises(perflab.PerflabError, match=r"PERFLAB_CACHE_SIZE.*such as 500MB"):
        race()
    monkeypatch.delenv("PERFLAB_CACHE_SIZE")
    (tmp_path / "cache").touch()
    assert outputs(race()) == ["match", "match"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes.")
def test_a_folder_that_others_can_write_to_is_not_read(folder):
    (cache := DiskCache()).put(key := f"graph-{0:040}", b"value")
    assert (cache.get(key)[0], folder.stat().st_mode & 0o777) == (b"value", 0o700)
    folder.chmod(0o777)
    assert cache.get(key) is None
    assert "open to other users" in perflab.cache().findings[0]
