"""onnxruntime's graph passes, which none of its calls lists.

Transformers show up in its log, so one that is missing here is still found, without a description.
Rewrite rules are never logged. Their names are those that the classes built by `GenerateRewriteRules`
(onnxruntime/core/optimizer/graph_transformer_utils.cc) give themselves, and a test switches off each one.
"""

from dataclasses import dataclass
from pathlib import Path

LEVELS = ("none", "basic", "extended", "layout", "all")
LEVEL_NUMBERS = dict(zip(LEVELS, (0, 1, 2, 3, 99), strict=True))
SWITCHES = ("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "use_deterministic_compute")
# An option of perflab's own, which has the model optimised for the shapes that it will get.
STATIC = "static"
# Another, which names libraries of custom operators.
CUSTOM_OPS = "custom_ops"


def is_ort_format(model: object) -> bool:
    return isinstance(model, Path) and model.suffix.lower() == ".ort"


@dataclass(frozen=True)
class KnownPass:
    """`level` is the lowest that runs the pass. `opt_in` is the session option of one that is off by default."""

    level: str
    description: str
    rule: bool = False
    opt_in: str | None = None

    @property
    def switchable(self) -> bool:
        return self.level != "none"


# The transformers that apply the rules of each level.
RULE_RUNNERS = {"basic": "Level1_RuleBasedTransformer", "extended": "Level2_RuleBasedTransformer"}

_TRANSFORMERS = {
    "none": {
        "EnsureUniqueDQForNodeUnit": "Gives each reader of a DequantizeLinear its own copy",
        "RemoveDuplicateCastTransformer": "Drops casts that float16 handling made needless",
        "CastFloat16Transformer": "Casts to float32 around operators with no float16 kernel",
        "MemcpyTransformer": "Adds copies between devices",
    },
    "basic": {
        "Level1_RuleBasedTransformer": "Applies all the basic rewrite rules",
        "DoubleQDQPairsRemover": "Merges two quantise-dequantise pairs in a row",
        "ConstantSharing": "Keeps one copy of equal small constants",
        "CommonSubexpressionElimination": "Computes repeated expressions once",
        "ConstantFolding": "Computes constant parts of the graph at load time",
        "MatMulAddFusion": "MatMul and Add become Gemm",
        "ReshapeFusion": "Replaces a Reshape's shape arithmetic with a constant, and joins reshapes",
        "FreeDimensionOverrideTransformer": "Fixes dynamic dimensions that the session overrides",
        "SliceConcatToSpaceToDepthFusion": "Strided slices and a Concat become SpaceToDepth",
        "GeluFusionL1": "The erf formula becomes Gelu (opset 20 and up)",
        "LayerNormFusionL1": "Mean and variance arithmetic becomes LayerNormalization (opset 17 and up)",
        "QDQPropagationTransformer": "Carries quantisation across operators that only move data",
        "WeightBiasQuantization": "Quantises float weights and biases of quantised operators",
        "WhereDummyDq": "Quantises the scalar side of a quantised Where",
        "TransposeOptimizer": "Moves transposes through the graph until they cancel",
    },
    "extended": {
        "Level2_RuleBasedTransformer": "Applies all the extended rewrite rules",
        "TransposeOptimizer_CPUExecutionProvider": "Moves transposes in ways that suit the CPU kernels",
        "QDQS8ToU8Transformer": "Turns signed 8-bit activations into unsigned ones",
        "QDQSelectorActionTransformer": "Dequantise, operator, quantise becomes a quantised kernel",
        "GemmActivationFusion": "Gemm and its activation become FusedGemm",
        "MatMulIntegerToFloatFusion": "Joins MatMulInteger with its cast and scaling",
        "DynamicQuantizeMatMulFusion": "Joins dynamic quantisation with its matrix product",
        "ConvActivationFusion": "Conv and its activation become FusedConv",
        "GeluFusionL2": "The erf formula becomes Gelu (below opset 20)",
        "LayerNormFusionL2": "Mean and variance arithmetic becomes LayerNormalization (below opset 17)",
        "SimplifiedLayerNormFusion": "RMS norm arithmetic becomes one operator",
        "AttentionFusion": "A BERT-style attention block becomes Attention",
        "EmbedLayerNormFusion": "Embedding look-ups and their norm become one operator",
        "GatherSliceToSplitFusion": "Gathers and slices that share out a tensor become Split",
        "GatherToSliceFusion": "A Gather over a Range becomes Slice",
        "MatmulTransposeFusion": "Folds a Transpose into its matrix product",
        "BiasGeluFusion": "Add and Gelu become BiasGelu",
        "GroupQueryAttentionFusion": "Folds projections and rotary embedding into GroupQueryAttention",
        "SkipLayerNormFusion": "A residual Add and its norm become SkipLayerNormalization",
        "BiasSkipLayerNormFusion": "Folds a bias into SkipLayerNormalization",
        "FastGeluFusion": "The tanh formula becomes FastGelu",
        "QuickGeluFusion": "x * sigmoid(a * x) becomes QuickGelu",
        "SwiGluFusion": "A SiLU gate and its product become one operator",
        "BiasSoftmaxFusion": "Add and Softmax become BiasSoftmax",
        "BiasDropoutFusion": "Add and Dropout become BiasDropout",
        "MatMulScaleFusion": "Folds a constant factor into its matrix product",
        "MatMulActivationFusion": "Joins a matrix product with its activation",
        "MatMulNBitsFusion": "Folds a bias into MatMulNBits",
        "GroupQueryAttentionPreNormFusion": "Folds query and key norms into GroupQueryAttention",
        "QDQFinalCleanupTransformer": "Removes quantise-dequantise pairs that are left over",
    },
    "layout": {
        "NchwcTransformer": "Runs convolutions in a channel-blocked layout",
        "NhwcTransformer": "Runs some convolutions and pools with channels last",
        "ConvAddActivationFusion": "Conv, Add and an activation become FusedConv",
    },
    "all": {"FuseFp16InitializerToFp32NodeTransformer": "Casts float16 weights once, at load time"},
}

_RULES = {
    "basic": {
        "EliminateIdentity": "Removes Identity",
        "EliminateSlice": "Removes a Slice that takes everything",
        "UnsqueezeElimination": "Applies Unsqueeze to a weight at load time",
        "EliminateDropout": "Removes Dropout",
        "ExpandElimination": "Removes an Expand that changes no size",
        "CastElimination": "Removes a Cast to the same type",
        "PreShapeNodeElimination": "Removes a Cast that only Shape reads",
        "NoopElimination": "Removes adding 0 and multiplying by 1",
        "DivMulFusion": "1 / a * b becomes b / a",
        "FuseReluClip": "Folds Relu into the Clip after it",
        "GemmSumFusion": "Folds a Sum into Gemm's bias",
        "GemmTransposeFusion": "Folds a Transpose into Gemm",
        "NotWhereFusion": "Swaps a Where's branches in place of a Not",
        "ConvAddFusion": "Folds a constant Add into Conv's bias",
        "ConvMulFusion": "Folds a constant Mul into Conv's weights",
        "ConvBNFusion": "Folds BatchNormalization into Conv's weights",
        "Pad_Fusion": "Folds Pad into the convolution or pool after it",
        "MatMul_BatchNormalization_Fusion": "MatMul and BatchNormalization become Gemm",
        "LabelEncoderFusion": "Joins two LabelEncoders in a row",
    },
    "extended": {
        "ClipQuantRewrite": "Removes a Clip that the quantisation after it implies",
        "ReluQuantRewrite": "Removes a Relu that the quantisation after it implies",
    },
}

PASSES = {
    **{name: KnownPass(level, text) for level, group in _TRANSFORMERS.items() for name, text in group.items()},
    **{name: KnownPass(level, text, True) for level, group in _RULES.items() for name, text in group.items()},
    "CastChainElimination": KnownPass(
        "basic",
        "Removes a Cast that only feeds another (lossy)",
        rule=True,
        opt_in="optimization.enable_cast_chain_elimination",
    ),
    "DQMatMulNBitsFusion": KnownPass(
        "basic",
        "Dequantised block weights and MatMul become MatMulNBits",
        opt_in="session.enable_dq_matmulnbits_fusion",
    ),
    "GeluApproximation": KnownPass(
        "extended", "Gelu becomes the faster tanh formula (lossy)", opt_in="optimization.enable_gelu_approximation"
    ),
}
