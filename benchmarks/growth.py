"""Each command at its usual size and at ten times that. Its time takes in the store and both displays."""

import contextlib
import functools
import gc
import os
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import perflab
from benchmarks.figure import Figure
from benchmarks.scaling import chain
from perflab.store.history import history

Work = Iterator[tuple[str, Callable[[], object]]]
# Sorting, and caches that no longer hold the data, make a linear job some more than ten times as dear.
_MOST = 15


def _profiles(functions: int) -> Work:
    scope: dict[str, Callable[[], None]] = {}
    lines = [f"def f{n}(): sum(range(200)); shared()" for n in range(functions)]
    groups = [f"def g{n}(): " + "; ".join(f"f{k}()" for k in range(n, n + 10)) for n in range(0, functions, 10)]
    main = "def main(): " + "; ".join(f"g{n}()" for n in range(0, functions, 10))
    exec(compile("\n".join(["def shared(): pass", *lines, *groups, main]), "program.py", "exec"), scope)
    for mode in ("sample", "lines", "memory", "native", "calls"):
        yield f"profile --mode {mode}", functools.partial(perflab.profile, scope["main"], mode, name=mode)
    for part in ("graph", "snakeviz", "flame"):
        yield f"view {part}", functools.partial(perflab.view, part, "calls")
    yield "callers", lambda: perflab.callers("shared", "calls")
    yield "callees", lambda: perflab.callees("main", "calls")
    yield "diff", lambda: perflab.diff("calls", "calls")
    yield "dashboard", lambda: perflab.dashboard("calls")
    yield from _files("calls", "prof", "speedscope.json", "folded")


def _traces(spans: int) -> Work:
    def steps() -> None:
        for number in range(spans // 2):
            with perflab.span(f"outer {number % (spans // 100)}"), perflab.span("inner", "forward"):
                pass
            if number % 100 == 99:
                perflab.step()

    yield "trace", lambda: perflab.trace(steps, frameworks=False, name="spans")
    yield "summary", lambda: perflab.summary("spans", "spans", by_thread=True)
    yield from _files("spans", "trace.json", "pftrace", "json")


def _files(name: str, *endings: str) -> Work:
    for ending in endings:
        yield f"export .{ending}", functools.partial(perflab.export, f"file.{ending}", name)
        yield f"load .{ending}", functools.partial(perflab.load, f"file.{ending}", name="loaded")


def _races(variants: int) -> Work:
    functions = {str(n): functools.partial(sum, range(1000)) for n in range(variants)}
    yield "compare", lambda: perflab.compare(functions, variants / 10, margin=0)
    yield "time", lambda: perflab.time(functions["0"], variants / 10, margin=0)
    model = chain(100, Path("model.onnx"))
    yield "run", lambda: perflab.run(model, {name: {} for name in functions}, budget=0.1)
    yield "sweep", lambda: perflab.sweep(model, batch=range(1, variants + 1), budget=0.1)


def _models(nodes: int) -> Work:
    model = chain(nodes, Path("model.onnx"))
    yield "run", lambda: perflab.run(model, {"a": {}, "b": {"level": "basic"}}, budget=0.1, name="base")
    yield "check", lambda: perflab.check(model, "base", budget=0.1)
    yield "convert", lambda: perflab.convert(model, "openvino")
    yield "ablate", lambda: perflab.ablate(model, budget=1)
    yield "tune", lambda: perflab.tune(model, budget=1, engine="onnxruntime")
    for command in (perflab.ops, perflab.passes, perflab.optimize, perflab.bisect, perflab.size):
        yield command.__name__, functools.partial(command, model)


def _wheels(files: int) -> Work:
    with zipfile.ZipFile("package.whl", "w") as archive:
        for number in range(files):
            archive.writestr(f"package/part{number // 20}/module{number}.py", f"x = {number}\n" * 100)
    yield "size", lambda: perflab.size("package.whl", "file")


def _stores(results: int) -> Work:
    one = perflab.compare({"a": int, "b": float}, 0.01)
    for number in range(results):
        history.add(perflab.Result(one.kind, f"result {number}", one.tables, one.meta))
    history.__init__()
    yield "runs", perflab.runs
    yield "last", perflab.last
    yield "load", lambda: perflab.load("result 1")
    yield "annotate", lambda: perflab.annotate("result 2", "notes")
    yield "dashboard", perflab.dashboard
    some = [f"result {number}" for number in range(results // 100)]
    for ending in ("html", "md", "pdf", "tex", "xlsx", "csv"):
        yield f"export .{ending} of one in 100", functools.partial(perflab.export, f"report.{ending}", some)
    yield "delete of one in 100", lambda: perflab.delete(some)


_KINDS = {
    "functions": (_profiles, 1000),
    "spans": (_traces, 20_000),
    "variants or points": (_races, 2),
    "nodes": (_models, 500),
    "files": (_wheels, 2000),
    "stored results": (_stores, 500),
}


def measure(scale: float) -> Iterator[Figure]:
    for things, (work, usual) in _KINDS.items():
        # The first round pays for the imports.
        _, small, large = (_seconds(work(size)) for size in (usual, usual, 10 * usual))
        ratios = {name: large[name] / small[name] for name in small}
        measured = "; ".join(f"`{name}` {ratio:.1f} ({large[name]:.2g} s)" for name, ratio in ratios.items())
        title = f"{10 * usual:,} {things} over {usual:,}"
        yield Figure(title, measured, f"at most {_MOST}", max(ratios.values()) <= _MOST)


def _seconds(work: Work) -> dict[str, float]:
    seconds = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, PERFLAB_HOME="", PERFLAB_CACHE=os.path.join(folder, "cache")),
    ):
        history.__init__()
        for name, command in work:
            # Or a command would pay for collecting what earlier ones left.
            gc.collect()
            began = time.perf_counter()
            outcome = command()
            repr(outcome)
            getattr(outcome, "_repr_html_", str)()
            seconds[name] = time.perf_counter() - began
    return seconds
