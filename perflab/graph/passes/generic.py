"""onnx-ir's and onnxscript's passes, each kept from the cases that it would get wrong."""

import copy
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import rewriter
from onnxscript.rewriter.rules import common as rules

from perflab.graph.nodes import RANDOM, all_nodes, attribute, constant_of, op_of, source_of
from perflab.graph.passes.base import Counted
from perflab.graph.shapes.inference import Inference

_SAMPLED_ITEMS = 64


class MergeCommonSubexpressions(ir.passes.InPlacePass):
    """Nodes that must not be merged are made unlike any other meanwhile, by an attribute in place of their own."""

    def call(self, model: ir.Model) -> Counted:
        apart = {node: dict(node.attributes) for node in model.graph if _is_unique(node)}
        for number, node in enumerate(apart):
            node.attributes.clear()
            node.attributes["perflab"] = ir.AttrInt64("perflab", number)
        before = list(model.graph)
        common.CommonSubexpressionEliminationPass()(model)
        for node, attributes in apart.items():
            node.attributes.clear()
            node.attributes.update(attributes)
        merged = sum(node.graph is None for node in before)
        return Counted(model, bool(merged), merged)


def _is_unique(node: ir.Node) -> bool:
    """Custom and random operators may give two results for one input.

    onnx-ir can't compare Optional's attribute, and takes no note of which outputs a node leaves out.
    """
    return op_of(node) in ("", "Optional", *RANDOM) or not all(value.name for value in node.outputs)


class ShareWeights(ir.passes.InPlacePass):
    """A weight is read whole only if another has its type, its shape and the same few items at either end."""

    def call(self, model: ir.Model) -> Counted:
        weights = [value for graph in model.graphs() for value in graph.initializers.values()]
        looks = {value: _look(value) for value in weights if value.const_value and value.const_value.size > 1024}
        counts = Counter(looks.values())
        hidden = {value: value.const_value for value, look in looks.items() if counts[look] == 1}
        for value in hidden:
            value.const_value = None
        try:
            common.DeduplicateHashedInitializersPass()(model)
        finally:
            for value, tensor in hidden.items():
                value.const_value = tensor
        shared = sum(not value.is_initializer() for value in weights)
        return Counted(model, bool(shared), shared)


def _look(value: ir.Value) -> Hashable:
    tensor = value.const_value
    assert tensor is not None
    # Types of under a byte are unpacked whole when they are read, so they are taken to be all different.
    if tensor.dtype == ir.DataType.STRING or tensor.dtype.bitwidth < 8:
        return value
    ends = tensor.numpy().flat[:_SAMPLED_ITEMS].tobytes() + tensor.numpy().flat[-_SAMPLED_ITEMS:].tobytes()
    if isinstance(tensor, ir.ExternalTensor):
        tensor.release()
    return tensor.dtype, tuple(tensor.shape.numpy()), ends


class FuseConvBatchNorm(ir.passes.InPlacePass):
    def call(self, model: ir.Model) -> Counted:
        def suits(node: ir.Node) -> bool:
            if op_of(node) != "BatchNormalization" or len(node.outputs) > 1 or attribute(node, "training_mode"):
                return False
            maker = source_of(node).producer()
            if maker is None or op_of(maker) not in ("Conv", "ConvTranspose") or attribute(node, "spatial", 1) != 1:
                return False
            # In float16 the fused weights would round differently.
            types = {getattr(constant_of(value), "dtype", None) for value in (*maker.inputs[1:], *node.inputs[1:])}
            return types in ({ir.DataType.FLOAT}, {ir.DataType.DOUBLE})

        return _apply(
            model, [rules.fuse_batchnorm_into_conv_rule, rules.fuse_batchnorm_into_conv_transpose_rule], suits
        )


class FuseMatMulAdd(ir.passes.InPlacePass):
    def call(self, model: ir.Model) -> Counted:
        facts = Inference(model)

        def suits(node: ir.Node) -> bool:
            maker = source_of(node).producer() if op_of(node) == "Add" else None
            if maker is None or op_of(maker) != "MatMul" or facts[node.outputs[0]].dtype != ir.DataType.FLOAT:
                return False
            # Gemm broadcasts its bias to the product, and never the product to the bias.
            made, bias = facts[node.inputs[0]].dims, facts[node.inputs[1]].dims
            if (
                made is None
                or bias is None
                or len(bias) > 2
                or any(len(facts[v].dims or ()) != 2 for v in maker.inputs)
            ):
                return False
            for value in maker.inputs:
                if value is not None and value.shape is None:
                    value.shape = ir.Shape([None, None])
            return all(size in (1, own) for size, own in zip(reversed(bias), reversed(made), strict=False))

        return _apply(model, [rules.matmul_add_to_gemm_rule], suits)


def _apply(model: ir.Model, chosen: list[Any], suits: Callable[[ir.Node], bool]) -> Counted:
    """Apply onnxscript's rules, at those nodes alone that suit them."""
    allowed = set(filter(suits, all_nodes(model.graph)))

    def guarded(rule: Any) -> Any:
        twin = copy.copy(rule)
        twin.try_rewrite = lambda whole, graph, node, **keywords: (
            rule.try_rewrite(whole, graph, node, **keywords) if node in allowed else None
        )
        return twin

    count = rewriter.RewriteRuleSet(list(map(guarded, chosen))).apply_to_model(model) if allowed else 0
    return Counted(model, bool(count), count)
