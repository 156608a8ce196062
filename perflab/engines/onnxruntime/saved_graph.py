"""Reading a graph that onnxruntime has saved."""

from pathlib import Path

import onnx

from perflab.engines.protocol import ExecutedGraph
from perflab.graph.census import count_operators, fingerprint, modules
from perflab.graph.files import read_outline
from perflab.graph.rows import graph_rows


def read_graph(file: Path) -> onnx.GraphProto:
    return onnx.load(file, load_external_data=False).graph


def census(file: Path, source: Path | None) -> ExecutedGraph:
    """With its `source`, which knows the modules, it has rows."""
    graph = read_graph(file)
    rows = graph_rows(graph, modules(read_outline(source, need_weights=False)[0].graph, graph)) if source else ()
    return ExecutedGraph(count_operators(graph), fingerprint(graph), (), complete=True, rows=rows)
