"""Reading a graph that onnxruntime has saved."""

from pathlib import Path

import onnx

from perflab.engines.protocol import ExecutedGraph
from perflab.graph.census import count_operators, fingerprint, modules
from perflab.graph.files import read_outline
from perflab.graph.rows import NodeRow, graph_rows, with_shapes


def read_graph(file: Path) -> onnx.GraphProto:
    return onnx.load(file, load_external_data=False).graph


def census(file: Path, source: Path | None) -> ExecutedGraph:
    """With its `source`, which knows the modules and the shapes, it has rows."""
    graph, rows = read_graph(file), list[NodeRow]()
    if source:
        given = with_shapes(read_outline(source, need_weights=False)[0])
        graph.value_info.extend(given.value_info)
        rows = graph_rows(graph, modules(given, graph))
    return ExecutedGraph(count_operators(graph), fingerprint(graph), (), complete=True, rows=rows)
