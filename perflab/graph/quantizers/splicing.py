"""Models with any choice of layers quantised, spliced from the float graph and a wholly quantised one.

All lie in one folder and keep their weights apart, so a new choice costs only a small graph.
"""

import copy
import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import onnx
from onnx import numpy_helper

from perflab.graph.census import subgraphs
from perflab.graph.probing import reads
from perflab.graph.quantizers.layers import drop_unused_opsets, find_layers

_INTEGERS = {onnx.TensorProto.INT8, onnx.TensorProto.UINT8, onnx.TensorProto.INT4, onnx.TensorProto.UINT4}
_QUANTISED_AT_LOAD, _CLAMPS = {"Conv", "ConvTranspose", "Gemm"}, {"Relu", "Clip"}
# A node, and the layer that its time counts for.
_Placed = tuple[onnx.NodeProto, int | None]


def save_beside(quantized: onnx.ModelProto, plain: Path, target: Path) -> None:
    """Without the weights that the plain model has too. One that was changed gets another name."""
    theirs, renamed, own = {each.name: each for each in _read(plain).graph.initializer}, {}, []
    for tensor in quantized.graph.initializer:
        if (other := theirs.get(tensor.name)) is not None:
            ours, was = numpy_helper.to_array(tensor), numpy_helper.to_array(copy.deepcopy(other), str(plain.parent))
            if ours.shape == was.shape and ours.tobytes() == was.tobytes():
                continue
            renamed[tensor.name] = tensor.name = f"{tensor.name}_adjusted"
        own.append(tensor)
    # A quantiser may make a weight again from its integers, under the old name.
    renamed |= {name: f"{name}_rounded" for node in quantized.graph.node for name in node.output if name in theirs}
    for node in quantized.graph.node:
        node.input[:], node.output[:] = ([renamed.get(n, n) for n in side] for side in (node.input, node.output))
    graph = onnx.GraphProto(node=quantized.graph.node, initializer=own)
    lean = onnx.ModelProto(graph=graph, opset_import=quantized.opset_import, ir_version=quantized.ir_version)
    onnx.save(lean, target, "protobuf", save_as_external_data=True, location=f"{target.name}.data")


def _read(path: Path) -> onnx.ModelProto:
    return onnx.load(path, "protobuf", load_external_data=False)


class Splicer:
    """Layers go by their place in `layers`. `taken` are those that the quantiser changed.

    `links` are the values that pass from one of those to another as integers: the two layers, and the value's name.
    """

    def __init__(self, plain: Path, quantized: Path) -> None:
        self._plain, self._quantized = _read(plain), _read(quantized)
        ours, theirs = self._plain.graph, self._quantized.graph
        self.layers = find_layers(ours)
        self._layer_of = {name: at for at, each in enumerate(self.layers) if not each.nested for name in each.nodes}
        self._floats = {name: node for node in ours.node for name in node.output if name}
        self._others = {name: node for node in theirs.node for name in node.output if name}
        self._readers = defaultdict(list)
        for node in theirs.node:
            for name in node.input:
                self._readers[name].append(node)
        integers = {each.name for each in theirs.initializer if each.data_type in _INTEGERS and len(each.dims) > 1}
        self.taken = sorted({at for name, at in self._ports() if not integers.isdisjoint(self._behind(name))})
        pairs = ((name, self._layer_of.get(node.name)) for node in ours.node for name in node.input)
        self.links = [
            (owner, reader, name)
            for name, reader in pairs
            if name in self._floats and (owner := self._layer_of.get(self._floats[name].name)) != reader
            if owner in self.taken and reader in self.taken and self._rounded(name)
        ]

    def splice(self, chosen: Collection[int], by_layer: bool = False) -> onnx.ModelProto:
        """With `by_layer`, each node's name starts with the place of its layer, as it would with a module's name."""
        ports = {name for name, at in self._ports() if at in chosen}
        # An engine runs a layer in integers only if all that read it, float ones too, read its rounded value.
        renamed: dict[str, str] = {}
        for name in ports:
            if rounded := self._rounded(name):
                renamed |= {name: f"{name}_unrounded", **dict.fromkeys(rounded, name)}
        # What a quantiser does between the layers, such as to attention's own products, goes with the whole.
        if set(self.taken) <= set(chosen):
            ports |= {name for name, node in self._floats.items() if name in self._others and not any(subgraphs(node))}
        makers = {name: node for name, node in self._floats.items() if name not in ports}
        for node in self._quantized.graph.node:
            if any(name in ports or (name and name not in self._floats) for name in node.output):
                node = copy.deepcopy(node)
                node.input[:], node.output[:] = (
                    [renamed.get(n, n) for n in side] for side in (node.input, node.output)
                )
                makers |= {name: node for name in node.output if name}
        model = copy.deepcopy(self._plain)
        graph, nodes = model.graph, list(self._kept_in_float(list(self._in_order(makers)), chosen))
        del graph.node[:], graph.value_info[:], graph.initializer[:]
        graph.node.extend(node for node, _ in nodes)
        read = {*(name for node in graph.node for name in reads(node)), *(value.name for value in graph.output)}
        weights = itertools.chain(self._plain.graph.initializer, self._quantized.graph.initializer)
        graph.initializer.extend(tensor for tensor in weights if tensor.name in read)
        for number, (node, (_, layer)) in enumerate(zip(graph.node, nodes, strict=True) if by_layer else ()):
            node.name = f"{'other' if layer is None else layer}/node{number}"
            node.ClearField("metadata_props")
        known = {each.domain for each in model.opset_import}
        model.opset_import.extend(each for each in self._quantized.opset_import if each.domain not in known)
        drop_unused_opsets(model)
        return model

    def with_layers_of(self, other: "Splicer", chosen: Collection[int]) -> onnx.ModelProto:
        """The wholly quantised graph, with these layers as another quantiser of the same model made them."""
        ports = {name for name, at in other._ports() if at in chosen}
        ours, theirs = self._quantized.graph, other._quantized.graph
        made = {*other._others, *(each.name for each in theirs.initializer)} - self._floats.keys()
        renamed = {name: f"{name}_other" for port in ports for name in other._behind(port) & made}
        graph = onnx.GraphProto(node=[node for node in ours.node if ports.isdisjoint(node.output)])
        for node in theirs.node:
            if any(name in ports or name in renamed for name in node.output):
                (own := graph.node.add()).CopyFrom(node)
                own.input[:], own.output[:] = ([renamed.get(n, n) for n in side] for side in (node.input, node.output))
        graph.initializer.extend(ours.initializer)
        for tensor in (each for each in theirs.initializer if each.name in renamed):
            graph.initializer.append(tensor)
            graph.initializer[-1].name = renamed[tensor.name]
        return onnx.ModelProto(graph=graph, opset_import=self._quantized.opset_import)

    def _ports(self) -> Iterator[tuple[str, int]]:
        """The values that both graphs make, in a layer."""
        for name, node in self._floats.items():
            if node.name in self._layer_of and name in self._others:
                yield name, self._layer_of[node.name]

    def _behind(self, port: str) -> set[str]:
        """What the quantised graph reads to make it, back to values that the float one makes too."""
        seen, waiting = set[str](), list(self._others[port].input)
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                waiting += self._others[name].input if name in self._others and name not in self._floats else ()
        return seen

    def _rounded(self, name: str) -> list[str]:
        """The names under which it is read, if that is only after a QuantizeLinear and a DequantizeLinear."""
        if [node.op_type for node in self._readers[name]] != ["QuantizeLinear"]:
            return []
        later = self._readers[self._readers[name][0].output[0]]
        is_pair = all(node.op_type == "DequantizeLinear" and node.output[0] not in self._floats for node in later)
        return [node.output[0] for node in later] * is_pair

    def _in_order(self, makers: dict[str, onnx.NodeProto]) -> Iterator[_Placed]:
        """Those that an output needs, each with the layer that first needs it."""
        needed, waiting = set[str](), [value.name for value in self._plain.graph.output]
        while waiting:
            if (name := waiting.pop()) in makers and name not in needed:
                needed.add(name)
                waiting += reads(makers[name])
        done = set[str]()
        for port, plain in self._floats.items():
            stack = [port] if port in needed else []
            while stack:
                node = makers[stack[-1]]
                if stack[-1] in done:
                    stack.pop()
                elif missing := [name for name in reads(node) if name in makers and name not in done]:
                    stack += missing
                else:
                    done.update(node.output)
                    yield node, self._timed_with(plain)

    def _kept_in_float(self, nodes: list[_Placed], chosen: Collection[int]) -> Iterator[_Placed]:
        """onnxruntime quantises by itself a float layer that lies between rounded values. A copy prevents that."""
        restored = {node.output[0] for node, _ in nodes if node.op_type == "DequantizeLinear"}
        to_be_rounded = set[str]()
        for node, _ in reversed(nodes):
            if node.op_type == "QuantizeLinear" or (node.op_type in _CLAMPS and node.output[0] in to_be_rounded):
                to_be_rounded.add(node.input[0])
        for node, layer in nodes:
            is_float_layer = node.op_type in _QUANTISED_AT_LOAD and layer not in chosen
            if is_float_layer and node.input[0] in restored and node.output[0] in to_be_rounded:
                name, node = f"{node.output[0]}_float_input", copy.deepcopy(node)
                yield onnx.helper.make_node("Max", node.input[:1], [name], name), layer
                node.input[0] = name
            yield node, layer

    def _timed_with(self, node: onnx.NodeProto) -> int | None:
        """An engine fuses a bias into its layer, and may name the whole after it."""
        makers = [self._floats[name] for name in node.input if name in self._floats]
        is_bias = node.op_type == "Add" and [each.op_type for each in makers] == ["MatMul"]
        return self._layer_of.get(makers[0].name if is_bias else node.name)


@functools.lru_cache(maxsize=8)
def splicer_of(plain: Path, quantized: Path) -> Splicer:
    return Splicer(plain, quantized)
