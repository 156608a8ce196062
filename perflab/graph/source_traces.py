"""Taking out of a model what exporters note of the code that it came from: paths, source lines and stack traces."""

import itertools
import re

import onnx_ir as ir

# `ops` reads the modules' paths from this.
_KEPT = "pkg.torch.onnx.name_scopes"
_TRACES = ("pkg.torch.", "namespace", "stack_trace")
# The older exporter puts its traces in the place for documentation.
_TRACE = re.compile(r'\.py\(\d+\):|File ".*", line \d+|<ipython-input-')


def drop_source_traces(model: ir.Model) -> None:
    for graph in (model.graph, *model.functions.values()):
        for node in ir.traversal.RecursiveGraphIterator(graph):
            for part in itertools.chain([node], node.outputs):
                for key in [key for key in part.metadata_props if key.startswith(_TRACES) and key != _KEPT]:
                    del part.metadata_props[key]
            if node.doc_string and _TRACE.search(node.doc_string):
                node.doc_string = None
