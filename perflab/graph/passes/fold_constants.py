"""`fold_constants`: onnxscript's folder, held to nodes whose inputs are all constant."""

import re
from typing import Any

import onnx_ir as ir
from onnx_ir.passes import common

# The public function gives no say over which nodes are touched. If this name moves, this pass alone fails, by name.
from onnxscript.optimizer._constant_folding import FoldConstantsPass

from perflab.graph.nodes import RANDOM, all_nodes, constant_of, op_of
from perflab.graph.passes.base import Counted

# In elements. A larger weight is not read, and a larger result must not grow the model.
_SIZE_CAP = 262_144
# ONNX's reference versions of these loop in Python, and would take minutes at the cap.
_SLOW = re.compile("Resize|Upsample|Conv|Pool|GridSample|RoiAlign|Scatter|LRN|LSTM|GRU|RNN|DFT|STFT|Col2Im")
_SLOW_SIZE_CAP = 1024


class FoldConstants(FoldConstantsPass):
    """Left to itself it also rewrites other nodes, trusting dimension names and weights that are really defaults."""

    def __init__(self) -> None:
        super().__init__(shape_inference=False, input_size_limit=_SIZE_CAP, output_size_limit=_SIZE_CAP)

    def call(self, model: ir.Model) -> Any:
        self._folded = 0
        lifted = _lift_constants(model)
        super().call(model)
        if self._folded:
            _lift_constants(model)
        return Counted(model, bool(lifted + self._folded), lifted + self._folded)

    def process_node(self, node: ir.Node, is_function: bool) -> Any:
        foldable = not is_function and op_of(node) not in ("", "Dropout", "Identity", *RANDOM)
        tensors = [constant_of(value) for value in node.inputs if value is not None]
        sizes = [tensor.size for tensor in tensors if tensor is not None]
        if not foldable or len(sizes) < len(tensors) or (_SLOW.search(node.op_type) and sum(sizes) > _SLOW_SIZE_CAP):
            return None
        return super().process_node(node, is_function)

    def replace_node(self, node: ir.Node, replacement: Any, root: ir.Graph | ir.Function) -> None:
        super().replace_node(node, replacement, root)
        self._folded += 1
        # Each result is tagged with all that it was folded from, which grows with the square of a chain's length.
        for value in replacement.new_outputs:
            value.meta.clear()
            value.metadata_props.clear()


def _lift_constants(model: ir.Model) -> int:
    """Constant nodes become weights, which the other passes can share and fuse."""
    constants = [node for node in all_nodes(model.graph) if op_of(node) == "Constant"]
    if not constants or any("sparse_value" in node.attributes for node in constants):
        return 0
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    return sum(node.graph is None for node in constants)
