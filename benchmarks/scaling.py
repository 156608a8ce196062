"""How `optimize`'s time grows with the graph: blocks of shape arithmetic and views, in one long chain."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import onnx

import perflab
from benchmarks.figure import Figure

_BLOCK = """s{0} = Shape(x{0}) g{0} = Gather(s{0}, zero) b{0} = Unsqueeze(g{0}, axis)
    c{0} = Concat <axis = 0> (b{0}, tail) r{0} = Reshape(x{0}, c{0}) t{0} = Transpose <perm = [0,2,1]> (r{0})
    u{0} = Unsqueeze(t{0}, last) f{0} = Flatten(u{0}) i{0} = Identity(f{0}) x{1} = Add(i{0}, bias) """
_HEAD = """<ir_version: 8, opset_import: ["" : 18]> chain (float[N,6] x0) => (float[N,6] x{0})
    <int64 zero = {{0}}, int64[1] axis = {{0}}, int64[1] last = {{-1}}, int64[2] tail = {{2,3}}, float bias = {{1}}>"""


def measure(scale: float) -> Iterator[Figure]:
    costs = {nodes: _cost(nodes) for nodes in (1000, 10_000, 100_000)}
    for nodes in (1000, 10_000):
        (passes, whole), (passes_after, whole_after) = costs[nodes], costs[nodes * 10]
        yield Figure(
            f"time for {nodes * 10:,} nodes over {nodes:,}",
            f"passes alone {passes_after / passes:.1f} ({passes_after:.2g} s); "
            f"whole command {whole_after / whole:.1f} ({whole_after:.2g} s)",
            "at most 15",
            max(passes_after / passes, whole_after / whole) <= 15,
        )


def chain(nodes: int, path: Path) -> Path:
    blocks = nodes // 10
    body = "".join(_BLOCK.format(block, block + 1) for block in range(blocks))
    onnx.save(onnx.parser.parse_model(f"{_HEAD.format(blocks)} {{ {body} }}"), path)
    return path


def _cost(nodes: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        source = chain(nodes, Path(folder, "in.onnx"))
        began = time.perf_counter()
        result = perflab.optimize(source, output=Path(folder, "out.onnx"), verify=False)
        return result.frame["seconds"].sum(), time.perf_counter() - began
