"""Taking out of a model what exporters note of the code that it came from: paths, source lines and stack traces."""

import re

import onnx_ir as ir

# `ops` reads the modules' paths from this.
_KEPT = "pkg.torch.onnx.name_scopes"
_TRACES = ("pkg.torch.", "namespace", "stack_trace")
# The older exporter puts its traces in the place for documentation.
_TRACE = re.compile(r'\.py\(\d+\):|File ".*", line \d+|<ipython-input-')


def drop_source_traces(model: ir.Model) -> None:
    in_functions = (node for function in model.functions.values() for node in function.all_nodes())
    for node in (*model.graph.all_nodes(), *in_functions):
        for notes in (node.metadata_props, *(value.metadata_props for value in node.outputs)):
            for key in [key for key in notes if key.startswith(_TRACES) and key != _KEPT]:
                del notes[key]
        if node.doc_string and _TRACE.search(node.doc_string):
            node.doc_string = None
