"""`fold_constants`: onnxscript's folder, held to nodes whose inputs are all constant."""

import math
import re
from typing import Any

import onnx_ir as ir
from onnx_ir.passes import common

# The public function gives no say over which nodes are touched. If this name moves, this pass alone fails, by name.
from onnxscript.optimizer._constant_folding import FoldConstantsPass

from perflab.graph.nodes import RANDOM, all_nodes, bodies, constant_of, op_of
from perflab.graph.passes.base import Counted

# In elements. A larger weight is not read, and a larger result is not made.
_SIZE_CAP = 262_144
# ONNX's reference versions of these loop in Python, and would take minutes at the cap.
_SLOW = re.compile("Resize|Upsample|Conv|Pool|GridSample|RoiAlign|Scatter|LRN|LSTM|GRU|RNN|DFT|STFT|Col2Im")
_SLOW_SIZE_CAP = 1024
# Room for a shape, or for a few numbers made from one.
_SLACK_BYTES = 256


class FoldConstants(FoldConstantsPass):
    """Left to itself it also rewrites other nodes, trusting dimension names and weights that are really defaults."""

    def __init__(self) -> None:
        super().__init__(shape_inference=False, input_size_limit=_SIZE_CAP, output_size_limit=_SIZE_CAP)

    def call(self, model: ir.Model) -> Any:
        self._folded, self._opset = 0, model.opset_imports.get("", 0)
        lifted = _lift_constants(model)
        super().call(model)
        if self._folded:
            _lift_constants(model)
        return Counted(model, bool(lifted + self._folded), lifted + self._folded)

    def process_node(self, node: ir.Node, is_function: bool) -> Any:
        if is_function or not _can_fold(node, self._opset):
            return None
        for body in bodies(node) if node.op_type == "If" else ():
            # The branch is about to join its graph, where another may have brought the same names.
            for value in [*body.initializers.values(), *(value for inner in body for value in inner.outputs)]:
                value.name = value.name and f"{node.outputs[0].name}/{value.name}"
        return super().process_node(node, is_function)

    def new_initializer(self, node: ir.Node, array: Any) -> Any:
        """The file must not grow, as it would by widening packed weights, or by copying one that is still needed."""
        freed = (value for value in set(node.inputs) if value and len(value.consumers()) == 1)
        room = sum(
            tensor.nbytes
            for value in freed
            if not value.is_graph_output() and (tensor := constant_of(value)) is not None
        )
        return None if getattr(array, "nbytes", 0) > room + _SLACK_BYTES else super().new_initializer(node, array)

    def replace_node(self, node: ir.Node, replacement: Any, root: ir.Graph | ir.Function) -> None:
        super().replace_node(node, replacement, root)
        self._folded += 1
        # Each result is tagged with all that it was folded from, which grows with the square of a chain's length.
        for value in replacement.new_outputs:
            value.meta.clear()
            value.metadata_props.clear()


def _can_fold(node: ir.Node, opset: int) -> bool:
    op = op_of(node)
    # Engines know a quantised operator by the nodes around it.
    if op == "DequantizeLinear":
        return False
    # The reference softmaxes have only the meaning that opset 13 gave them.
    if op in ("", "Dropout", "Identity", *RANDOM) or (opset < 13 and op in ("Softmax", "LogSoftmax", "Hardmax")):
        return False
    tensors = []
    for value in filter(None, node.inputs):
        if (tensor := constant_of(value)) is None or tensor.size > (_SLOW_SIZE_CAP if _SLOW.search(op) else _SIZE_CAP):
            return False
        tensors.append(tensor)
    # onnxscript looks at a result's size only once it has been computed.
    if op in ("Expand", "Tile"):
        sizes = tensors[1].numpy().tolist()
        return bool(math.prod(sizes) * (tensors[0].size if op == "Tile" else 1) <= _SIZE_CAP)
    if op == "Range":
        start, limit, step = (tensor.numpy().item() for tensor in tensors)
        return bool(abs(limit - start) <= _SIZE_CAP * abs(step))
    return True


def _lift_constants(model: ir.Model) -> int:
    """Constant nodes become weights, which the other passes can share and fuse."""
    constants = [node for node in all_nodes(model.graph) if op_of(node) == "Constant"]
    if not constants:
        return 0
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    return sum(node.graph is None for node in constants)
