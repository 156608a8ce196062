"""One real result of every kind. As a program, it writes them to a folder as a store and as JSON."""

import gzip
import os
import sys
import tempfile
import zipfile
from pathlib import Path

import onnx

import perflab
from tests.support.decoders import PROMPTS, decoder
from tests.support.layered import chain, rows
from tests.support.models import model
from tests.support.results import traced, work

FIRST_FORMAT = Path(__file__).parents[1] / "store" / "format-1"
SMALL = """small (float[N,2,3] x) => (float[N,6] y)
    <int64[3] first = {-1,3,2}, int64[2] second = {-1,6}, float[6] bias = {1,2,3,4,5,6}>
    { a = Relu(x) b = Reshape(a, first) c = Reshape(b, second) d = Identity(c) y = Add(d, bias) }"""


def stored_results():
    """Those of the first format, with their store unpacked as the working folder's."""
    Path(".perflab").mkdir()
    Path(".perflab/results.sqlite").write_bytes(gzip.decompress((FIRST_FORMAT / "results.sqlite.gz").read_bytes()))
    return [perflab.load(id) for id in perflab.runs()["id"]]


def make():
    onnx.save(model(SMALL), file := "small.onnx")
    for name, lines in (("old", 9), ("new", 99)):
        with zipfile.ZipFile(f"{name}.whl", "w") as archive:
            archive.writestr("package/module.py", "x = 1\n" * lines)
    pairs = [
        [perflab.profile(lambda count=count: work(count), "calls") for count in (20, 200)],
        [perflab.time(work, 0.01) for _ in range(2)],
        [perflab.trace(traced, frameworks=False) for _ in range(2)],
        [perflab.ops(file, runs=2, level=level) for level in ("none", "all")],
        [perflab.size(f"{name}.whl", "file") for name in ("old", "new")],
    ]
    for before, after in pairs:
        perflab.diff(before, after)
        perflab.delete(before)
    for mode in ("sample", "lines", "memory", "native"):
        perflab.profile(lambda: [len(work()) for _ in range(200)], mode, name=mode)
    perflab.compare({"推理": work, "=1+1": work}, 0.01)
    race = perflab.run(file, {"default": {}, "plain": {"level": "none"}}, budget=1e-4)
    perflab.annotate(race, "Notes, with an é.", name="baseline")
    perflab.check(file, race, budget=1e-4)
    perflab.passes(file)
    perflab.optimize(file)
    perflab.convert(file, "openvino")
    perflab.ablate(file, budget=0.1)
    perflab.bisect(file)
    perflab.tune(file, budget=1, engine="onnxruntime", threads=1)
    perflab.layers(file, on="fuse_reshapes")
    perflab.view("graph", file)
    perflab.quantize(chain(2, 32), rows(12, 32), budget=1, recipe="quantize_int8")
    perflab.generate(decoder(), prompts=PROMPTS, new_tokens=4, budget=1e-4)
    perflab.sweep(file, batch=[1, 2], budget=1e-4)
    perflab.size(file, "dtype")
    perflab.doctor()
    perflab.cache()


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["PERFLAB_HOME"] = folder
        make()
        perflab.export(target / "results.json.gz")
        (target / "results.sqlite.gz").write_bytes(gzip.compress(Path("results.sqlite").read_bytes(), mtime=0))
