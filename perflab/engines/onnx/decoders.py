"""What an ONNX graph shows of a language model, beyond its inputs."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import onnx

from perflab.engines.decoder_specs import spec_of
from perflab.engines.decoding import DecoderSpec
from perflab.engines.onnx.inputs import read_inputs
from perflab.engines.onnx.traits import bodies_of, constants_of
from perflab.graph.files import read_outline

_GROUPED = "GroupQueryAttention"
# The inputs of which a node reads only a row or so for each token. The rotary tables have one for each position.
_ROTARY = {(_GROUPED, 7), (_GROUPED, 8)}
_TABLES = {("Gather", 0), ("Slice", 0), *(("GatherBlockQuantized", place) for place in (0, 2, 3)), *_ROTARY}
_TABLES |= {("RotaryEmbedding", place) for place in (1, 2, 3)}


def read_decoder(path: Path) -> DecoderSpec:
    spec, model = spec_of(read_inputs(path)), read_outline(path)[0]
    weights, readers = dict[str, onnx.TensorProto](), defaultdict[str, set[tuple[str, int]]](set)
    for body in bodies_of(model):
        weights |= constants_of(body)
        for node in body.node:
            for place, name in enumerate(node.input):
                readers[name].add((node.op_type, place))
    # Any other reader would take the cache's spare room for tokens.
    in_place = bool(spec.pasts) and all(readers[each.name] <= {(_GROUPED, 3), (_GROUPED, 4)} for each in spec.pasts)
    lengths = [spec.context, *(each.dims[0] for name, each in weights.items() if readers[name] & _ROTARY)]
    read = sum(_bytes(each) for name, each in weights.items() if readers[name] - _TABLES)
    return replace(spec, weight_bytes=read, in_place=in_place, context=min(filter(None, lengths), default=None))


def _bytes(tensor: onnx.TensorProto) -> int:
    """NumPy gives a value of 4 bits a whole byte."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    return math.prod(tensor.dims) * int(dtype.itemsize) // (2 if dtype.name.endswith("int4") else 1)
