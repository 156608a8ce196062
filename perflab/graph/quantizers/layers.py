"""The layers of a float model, which are what is quantised or left, and the form of the model that shows them."""

import math
import pkgutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.version_converter

from perflab.core.errors import PerflabError, summarise
from perflab.graph.census import graphs, name_nodes, subgraphs
from perflab.graph.passes.catalogue import PassConfig
from perflab.graph.probing import open_session
from perflab.graph.quantizers.protocol import NO_SAMPLES, Layer, Quantizer

# Scales by channel need this opset.
_LEAST_OPSET = 13
# By operator, the places of the inputs that may be its weights.
_WEIGHTS_AT: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("MatMul", "Einsum"), (0, 1)),
    **dict.fromkeys(("Gemm", "Conv", "ConvTranspose"), (1,)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (1, 2)),
    "Gather": (0,),
}
# These have integer kernels, so one after a convolution need not end an integer stretch.
_FOLLOWERS = {"Relu", "Clip", "LeakyRelu", "Sigmoid", "Add", "Mul", "Concat", "Resize"}
_FOLLOWERS |= {"MaxPool", "AveragePool", "GlobalAveragePool"}


def find_layers(graph: onnx.GraphProto) -> list[Layer]:
    given = {value.name for value in graph.input}
    weights = {
        tensor.name: math.prod(tensor.dims)
        for body in graphs(graph)
        for tensor in body.initializer
        if tensor.data_type == tensor.FLOAT and len(tensor.dims) > 1 and tensor.name not in given
    }

    def layer_of(node: onnx.NodeProto, nested: bool) -> Iterator[Layer]:
        places = () if node.domain not in ("", "ai.onnx") else _WEIGHTS_AT.get(node.op_type, ())
        if count := sum(weights.get(node.input[place], 0) for place in places if place < len(node.input)):
            yield Layer(node.name, node.op_type, count, [node.name], nested)

    layers, after_convolution = list[Layer](), dict[str, int]()
    for node in graph.node:
        owner = None
        if own := list(layer_of(node, False)):
            layers += own
            owner = len(layers) - 1 if node.op_type == "Conv" else None
        elif node.op_type in _FOLLOWERS:
            owner = max((after_convolution[name] for name in node.input if name in after_convolution), default=None)
            if owner is not None:
                layers[owner].nodes.append(node.name)
        if owner is not None:
            after_convolution[node.output[0]] = owner
        inner = (each for body in subgraphs(node) for part in graphs(body) for each in part.node)
        layers += [layer for each in inner for layer in layer_of(each, True)]
    return layers


def plain_form(model: onnx.ModelProto, folder: Path, target: Path) -> None:
    """Write it with named nodes, constants folded, and batch norms inside their convolutions.

    `folder` has the weights that it keeps apart. The target's are all beside it.
    """
    name_nodes(model.graph)
    if (opset := _opset(model)) < _LEAST_OPSET:
        try:
            raised = onnx.version_converter.convert_version(model, _LEAST_OPSET)
        except RuntimeError as error:
            raise PerflabError(
                f"The model has opset {opset}, and can't be raised to {_LEAST_OPSET}: {summarise(error)}. "
                "Export it again with a later one."
            ) from None
        model.graph.CopyFrom(raised.graph)
        del model.opset_import[:]
        model.opset_import.extend(raised.opset_import)
        model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for(raised.opset_import, True))
    try:
        open_session(model, folder, 1, target)
    except Exception:
        # It may need a library of custom operators. Whatever else is wrong, the engine has said already.
        onnx.load_external_data_for_model(model, str(folder))
        onnx.save(model, target, save_as_external_data=True, location=f"{target.name}.data")
    plain = onnx.load(target, load_external_data=False)
    name_nodes(plain.graph)
    drop_unused_opsets(plain)
    target.write_bytes(plain.SerializeToString())


def drop_unused_opsets(model: onnx.ModelProto) -> None:
    nodes = [
        *(node for body in graphs(model.graph) for node in body.node),
        *(n for f in model.functions for n in f.node),
    ]
    domains = {"", "ai.onnx", *(node.domain for node in nodes)}
    kept = {each.domain: each.version for each in model.opset_import if each.domain in domains}
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*each) for each in kept.items())


def quantize_whole(model: onnx.ModelProto, config: PassConfig, spec: Quantizer) -> onnx.ModelProto:
    """A quantiser as a pass: in its first way, and in the range that is safe on every processor."""
    if "calibration" in spec.uses and not config.calibration:
        raise PerflabError(NO_SAMPLES)
    with tempfile.TemporaryDirectory() as folder:
        plain_form(model, Path(folder), target := Path(folder, "plain.onnx"))
        plain = onnx.load(target)
    if not any(layer.op in spec.operators and not layer.nested for layer in find_layers(plain.graph)):
        raise PerflabError(f"The model has no {' or '.join(spec.operators)} with float32 weights.")
    quantized: onnx.ModelProto = next(pkgutil.resolve_name(spec.ways)(plain, config.calibration, False))[1]
    return quantized


def _opset(model: onnx.ModelProto) -> int:
    return max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=_LEAST_OPSET)
