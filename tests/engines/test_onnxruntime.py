"""What perflab relies on in onnxruntime, held against the installed version."""

import pytest

from perflab import PerflabError
from perflab.engines.onnxruntime import OnnxRuntime
from perflab.engines.onnxruntime.catalogue import PASSES
from perflab.engines.onnxruntime.toggles import parse, pass_levels
from perflab.engines.protocol import Settings
from tests.support.models import saved

ENGINE = OnnxRuntime()
CONSTANTS = """<float[1,1,1,1] w = {2}, float[1] one = {1}, float[1] two = {2}, float[1,1,1] c = {3},
    float[2,2] m = {1,2,3,4}, float[2] v = {1,2}, float low = {0}, float high = {6}, float step = {0.02},
    uint8 zero = {0}, int64[1] start = {0}, int64[1] end = {9223372036854775807}, int64[2] dims = {2,2},
    int64[8] pads = {0,0,1,1,0,0,1,1}>"""
ENCODE = "ai.onnx.ml.LabelEncoder <keys_int64s = [1], values_int64s = [2], default_int64 = 0>"
# For each rewrite rule, a graph on which it fires, from the matrices x and z or the image p to `a`.
RULE_GRAPHS = {
    "EliminateIdentity": "i = Identity(x) a = Abs(i)",
    "EliminateSlice": "r = Abs(x) a = Slice(r, start, end, start)",
    "UnsqueezeElimination": "u = Unsqueeze <axes = [0]> (v) a = Add(x, u)",
    "EliminateDropout": "a = Dropout(x)",
    "ExpandElimination": "r = Abs(x) a = Expand(r, dims)",
    "CastElimination": "a = Cast <to = 1> (x)",
    "CastChainElimination": "d = Cast <to = 11> (x) i = Cast <to = 7> (d) j = Abs(i) a = Cast <to = 1> (j)",
    "PreShapeNodeElimination": "n = NonZero(x) d = Cast <to = 6> (n) s = Shape(d) a = Cast <to = 1> (s)",
    "NoopElimination": "r = Abs(x) a = Add(r, low)",
    "DivMulFusion": "d = Div(one, x) a = Mul(d, z)",
    "FuseReluClip": "r = Relu(x) a = Clip(r, low, high)",
    "GemmSumFusion": "g = Gemm(x, m) a = Sum(g, z)",
    "GemmTransposeFusion": "t = Transpose <perm = [1,0]> (x) a = Gemm(t, m)",
    "NotWhereFusion": "l = Less(x, z) n = Not(l) a = Where(n, x, z)",
    "ConvAddFusion": "k = Conv(p, w) a = Add(k, c)",
    "ConvMulFusion": "k = Conv(p, w) a = Mul(k, c)",
    "ConvBNFusion": "k = Conv(p, w) a = BatchNormalization(k, two, one, one, two)",
    "Pad_Fusion": "k = Pad(p, pads) a = Conv(k, w)",
    "MatMul_BatchNormalization_Fusion": "k = MatMul(x, m) a = BatchNormalization(k, v, v, v, v)",
    "LabelEncoderFusion": f"i = Cast <to = 7> (x) j = {ENCODE} (i) k = {ENCODE} (j) a = Cast <to = 1> (k)",
    "ClipQuantRewrite": "r = Abs(x) k = Clip(r, low, high) q = QuantizeLinear(k, step, zero) a = Cast <to = 1> (q)",
    "ReluQuantRewrite": "k = Relu(x) q = QuantizeLinear(k, step, zero) a = Cast <to = 1> (q)",
}
NEWER_THAN_1_24 = {
    "BiasSkipLayerNormFusion",
    "DQMatMulNBitsFusion",
    "GroupQueryAttentionPreNormFusion",
    "SliceConcatToSpaceToDepthFusion",
    "SwiGluFusion",
}


def graph(body):
    inputs = "float[2,2] x, float[2,2] z, float[1,1,4,4] p"
    # UnsqueezeElimination knows only the Unsqueeze of before opset 13, and in 1.24 NotWhereFusion only the old Where.
    opset = 12 if "Unsqueeze" in body or "Where" in body else 18
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "ai.onnx.ml" : 4]>'
    return saved(f"{header} g ({inputs}) => (float y) {CONSTANTS} {{ {body} y = ReduceMax <keepdims = 0> (a) }}")


def fired(path, folder, **settings):
    reports = ENGINE.inspect(path, Settings(**settings), folder, thorough=True).passes
    return {report.name for report in reports if report.rewrites}


def test_every_rule_has_a_graph():
    assert set(RULE_GRAPHS) == {name for name, known in PASSES.items() if known.rule}


@pytest.mark.parametrize("rule", RULE_GRAPHS)
def test_a_rule_is_seen_to_fire_and_its_name_switches_it_off(rule, tmp_path):
    path, on = graph(RULE_GRAPHS[rule]), (rule,) if PASSES[rule].opt_in else ()
    assert fired(path, tmp_path, on=on) & set(RULE_GRAPHS) == {rule}
    assert not {name for name in fired(path, tmp_path, on=on, off=(rule,)) if "RuleBased" in name}


def test_a_rule_that_needs_another_first_is_seen(tmp_path):
    path = graph("k = Conv(p, w) n = BatchNormalization(k, two, one, one, two) a = Mul(n, c)")
    assert fired(path, tmp_path) & set(RULE_GRAPHS) == {"ConvBNFusion", "ConvMulFusion"}


def test_the_catalogue_agrees_with_the_log():
    found = pass_levels()
    shared = found.keys() & PASSES.keys()
    # A build leaves out the few passes that its processor has no use for.
    older = tuple(map(int, ENGINE.start().split(".")[:2])) < (1, 32)
    assert len(PASSES.keys() - shared - (NEWER_THAN_1_24 if older else set())) <= 4
    assert {name: found[name] for name in shared} == {name: PASSES[name].level for name in shared}


def test_exactly_the_switchable_transformers_stop_running_when_switched_off(tmp_path):
    reports = ENGINE.inspect(graph("a = Abs(x)"), Settings(off=tuple(pass_levels())), tmp_path, False).passes
    assert {each.name for each in reports if each.enabled} == {each.name for each in reports if not each.switchable}


def test_an_opt_in_pass_can_be_switched_on(transformer, tmp_path):
    assert "GeluApproximation" not in fired(transformer, tmp_path)
    assert "GeluApproximation" in fired(transformer, tmp_path, on=("GeluApproximation",))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"off": ("ConstantFoldng",)}, "No pass 'ConstantFoldng' in onnxruntime. Did you mean 'ConstantFolding'?"),
        ({"off": ("convbnfusion",)}, "Did you mean 'ConvBNFusion'"),
        ({"off": ("LayerNormFusion",)}, "Did you mean 'LayerNormFusionL[12]'"),
        ({"off": ("MemcpyTransformer",)}, "can't be switched off"),
        ({"on": ("BiasGeluFusion",), "level": "basic"}, "Use --level extended"),
        ({"on": ("ConvBNFusion",), "off": ("Level1_RuleBasedTransformer",)}, "which applies it"),
        ({"options": {"session.disable_prepackin": 1}}, "Did you mean 'session.disable_prepacking'"),
        ({"options": {"execution_mode": "paralel"}}, "Did you mean 'parallel'"),
        ({"options": {"enable_mem_pattern": "no"}}, "true or false"),
        ({"options": {"intra_op_num_threads": 1}}, "with --threads"),
    ],
)
def test_what_the_engine_would_ignore_is_refused(settings, message):
    with pytest.raises(PerflabError, match=message):
        ENGINE.check(Settings(**settings), None)


def test_options_reach_the_session(transformer):
    options = {"execution_mode": "ORT_PARALLEL", "enable_mem_pattern": False, "session.disable_prepacking": True}
    ENGINE.check(Settings(options=options), None)
    applied = ENGINE.load(transformer, Settings(threads=3, options=options)).session.get_session_options()
    assert (applied.execution_mode.name, applied.enable_mem_pattern) == ("ORT_PARALLEL", False)
    assert (applied.get_session_config_entry("session.disable_prepacking"), applied.intra_op_num_threads) == ("1", 3)


def test_the_log_gives_sweeps_and_seconds():
    line = "2026-01-01 00:00:0{} [I:onnxruntime:, graph_transformer.cc:15 Apply] GraphTransformer {} modified: {}\n"
    log = parse(line.format("0.000000000", "A", 0) + line.format("0.25", "B", 1) + line.format("1.0", "B", 1))
    assert [(name, each.rewrites, each.seconds) for name, each in log.items()] == [("A", 0, None), ("B", 2, 1.0)]
