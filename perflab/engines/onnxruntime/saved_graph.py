"""Reading a graph that onnxruntime has saved."""

from pathlib import Path

import onnx

from perflab.engines.protocol import ExecutedGraph
from perflab.graph.census import count_operators, fingerprint


def read_graph(file: Path) -> onnx.GraphProto:
    return onnx.load(file, load_external_data=False).graph


def census(file: Path) -> ExecutedGraph:
    graph = read_graph(file)
    return ExecutedGraph(count_operators(graph), fingerprint(graph), (), complete=True)
