"""From a model file, through a pipeline, to another file that keeps the first one's interface and metadata."""

import gc
import logging
from pathlib import Path

import onnx
import onnx_ir as ir

from perflab.core.errors import PerflabError, summarise
from perflab.core.garbage import without_collections
from perflab.graph.accounts import PipelineReport
from perflab.graph.files import external_files, read_model, weights_name
from perflab.graph.map_types import to_ir, to_proto
from perflab.graph.outline import header
from perflab.graph.pipeline import METADATA, Pipeline, metadata_of
from perflab.graph.source_traces import drop_source_traces

_LARGEST_INLINE_BYTES = 1_900_000_000
# Engines need the small tensors that shapes are made of in the graph itself.
_SMALLEST_EXTERNAL_BYTES = 1024
_WORTH_COLLECTING_BYTES = 10_000_000


@without_collections
def transform(source: Path, pipeline: Pipeline, target: Path | None) -> PipelineReport:
    """Weights go to a file beside `target` if the source had them apart, or if they wouldn't fit in it."""
    # The libraries log what they skip.
    logging.disable(logging.WARNING)
    try:
        proto, report = _rewrite(source, pipeline, target)
        if target is not None and proto is not None:
            # The original's weights go before the file's bytes are made, which would be a third copy.
            if source.stat().st_size > _WORTH_COLLECTING_BYTES:
                gc.collect()
            write_model(proto, target)
    except OSError as error:
        raise PerflabError(f"Can't rewrite {source.name!r}: {error.strerror or error}.") from error
    finally:
        logging.disable(logging.NOTSET)
    return report


def _rewrite(source: Path, pipeline: Pipeline, target: Path | None) -> tuple[onnx.ModelProto | None, PipelineReport]:
    original = read_model(source)
    noted = metadata_of(model := _open(original, source))
    model, report = pipeline(model)
    if target is None:
        return None, report
    proto = _serialise(model, original, target)
    if metadata_of(model) == noted:
        _restore_metadata(proto, original)
    return proto, report


def _open(original: onnx.ModelProto, source: Path) -> ir.Model:
    try:
        model = to_ir(original)
        if not _in_order(model.graph):
            model.graph.sort()
    except Exception as error:
        raise PerflabError(
            f"{source.name!r} can't be read as a graph to rewrite: {summarise(error.__cause__ or error)}"
        ) from error
    ir.external_data.set_base_dir(model.graph, source.parent)
    if model.ir_version < 4:
        # Such a model must list every weight as an input, though none can be overridden. Version 4 ended that.
        model.ir_version = 4
        true_inputs = [value for value in model.graph.inputs if not value.is_initializer()]
        model.graph.inputs.clear()
        model.graph.inputs.extend(true_inputs)
    return model


def _in_order(graph: ir.Graph) -> bool:
    seen: set[ir.Node | None] = {None}
    for node in graph:
        if any(value is not None and value.producer() not in seen for value in node.inputs):
            return False
        seen.add(node)
    return True


def _serialise(model: ir.Model, original: onnx.ModelProto, target: Path) -> onnx.ModelProto:
    weights = [value.const_value for graph in model.graphs() for value in graph.initializers.values()]
    inline = sum(each.nbytes for each in weights if each is not None and each.dtype != ir.DataType.STRING)
    if external_files(original) or inline > _LARGEST_INLINE_BYTES:
        ir.external_data.unload_from_model(
            model, target.parent, weights_name(target.name), size_threshold_bytes=_SMALLEST_EXTERNAL_BYTES
        )
    drop_source_traces(model)
    proto = to_proto(model)
    _restore(proto, original)
    return proto


def _restore(proto: onnx.ModelProto, original: onnx.ModelProto) -> None:
    """Whatever a pass noted on the inputs and outputs, they are declared as they were."""
    declared = {value.name: value for value in (*original.graph.output, *original.graph.input)}
    for value in proto.graph.input:
        value.CopyFrom(declared[value.name])
    for value, was in zip(proto.graph.output, original.graph.output, strict=True):
        value.CopyFrom(was)
    proto.graph.name = original.graph.name
    del proto.graph.sparse_initializer[:]
    proto.graph.sparse_initializer.extend(original.graph.sparse_initializer)


def _restore_metadata(proto: onnx.ModelProto, original: onnx.ModelProto) -> None:
    """To the letter: onnx-ir sorts the entries, and drops empty fields."""
    for name in METADATA:
        if original.HasField(name):
            setattr(proto, name, getattr(original, name))
        else:
            proto.ClearField(name)
    proto.graph.doc_string = original.graph.doc_string
    del proto.metadata_props[:]
    proto.metadata_props.extend(original.metadata_props)


def write_model(model: onnx.ModelProto, path: Path) -> None:
    """A weight at a time, since to serialise it whole takes one more copy of them all. It is left without its graph."""
    weights = [tensor.SerializeToString() for tensor in model.graph.initializer]
    model.graph.ClearField("initializer")
    graph = [model.graph.SerializeToString()]
    for weight in weights:
        graph += [header(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(weight)), weight]
    model.ClearField("graph")
    with path.open("wb") as file:
        file.write(model.SerializeToString())
        file.write(header(onnx.ModelProto.GRAPH_FIELD_NUMBER, sum(map(len, graph))))
        file.writelines(graph)
