"""What each pass does, and what it must leave alone."""

import numpy as np
import onnxruntime
import pytest

from perflab.graph.census import count_operators
from tests.support.graphs import assert_same, counting, ops, rewritten
from tests.support.models import model

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] a0 = {0}, int64[1] a1 = {1}, int64[1] last = {-1},
    int64[1] two = {2}, int64[1] three = {3}, int64[3] same = {0,0,6}, int64[2] rows = {-1,6}, int64[1] big = {100000},
    float[6] w = {1,2,3,4,5,6}, float[6] twin = {1,2,3,4,5,6}, float[6,1] m = {1,2,3,4,5,6}>"""
SIZE = "s = Shape(x) g0 = Gather(s, zero) b = Unsqueeze(g0, a0) g1 = Gather(s, one) t = Unsqueeze(g1, a0) "
FEEDS = [{"x": counting(*shape, 6)} for shape in [(2, 3), (1, 1), (0, 2)]]


def graph(body):
    return model(f"g (float[B,S,6] x) => (float[] y) {CONSTANTS} {{ {body} }}")


@pytest.mark.parametrize(
    ("name", "body", "left"),
    [
        ("map_ops", "y = Flatten <axis = 2> (x)", "Reshape"),
        ("map_ops", "u = Unsqueeze(x, last) y = Squeeze(u, last)", "Reshape Reshape"),
        ("map_ops", "y = Unsqueeze(x, a0)", "Unsqueeze"),
        ("map_ops", "y = Flatten(x)", "Flatten"),
        ("map_ops", "y = CastLike(two, x)", "Cast"),
        ("map_ops", "c = Cast <to = 1> (x) d = Dropout(c) y = Sum(d, x)", "Identity Identity Add"),
        ("fuse_reshapes", "u = Unsqueeze(x, a0) f = Flatten(u) y = Reshape(f, last)", "Reshape"),
        ("fuse_reshapes", "u = Unsqueeze(x, a0) y = Unsqueeze(u, a1)", "Unsqueeze"),
        ("fuse_reshapes", "u = Unsqueeze(x, a0) r = Reshape(u, rows) y = Add(r, w)", "Reshape Add"),
        ("drop_noop_views", "i = Identity(x) r = Reshape(i, same) n = Neg(r) y = Identity(n)", "Neg"),
        ("drop_noop_views", "y = Reshape(x, same)", "Identity"),
        ("drop_noop_views", "t = Transpose <perm = [1,2,0]> (x) u = Transpose <perm = [2,0,1]> (t) y = Neg(u)", "Neg"),
        ("drop_noop_views", "u = Unsqueeze(x, last) y = Transpose <perm = [0,1,3,2]> (u)", "Unsqueeze Reshape"),
        ("drop_noop_views", "y = Transpose <perm = [1,0,2]> (x)", "Transpose"),
        ("fold_shapes", SIZE + "c = Concat <axis = 0> (b, t, two, three) y = Reshape(x, c)", "Reshape"),
        ("fold_shapes", SIZE + "p = Mul(b, t) c = Concat <axis = 0> (p, two, three) y = Reshape(x, c)", "Reshape"),
        # [-1, 0, 6] would be undefined for an empty S, and the sizes are swapped.
        (
            "fold_shapes",
            SIZE + "c = Concat <axis = 0> (t, b, last) y = Reshape(x, c)",
            "Shape Gather Gather Concat Reshape",
        ),
        ("fold_constants", "n = Neg(w) e = Abs(n) y = Add(x, e)", "Add"),
        ("fold_constants", "e = Expand(m, big) r = ReduceMax(e) y = Add(x, r)", "Expand ReduceMax Add"),
        ("dead_code", "unused = Neg(x) y = Abs(x)", "Abs"),
        ("common_subexpressions", "p = Neg(x) q = Neg(x) y = Add(p, q)", "Neg Add"),
        (
            "fuse_matmul_add",
            "r = Reshape(x, rows) v = Mul(m, m) p = MatMul(r, m) k = ReduceMax(v) y = Add(p, k)",
            "Reshape Mul ReduceMax Gemm",
        ),
        ("fuse_matmul_add", "r = Reshape(x, rows) p = MatMul(r, m) y = Add(p, w)", "Reshape MatMul Add"),
    ],
)
def test_a_pass(name, body, left):
    changed, report = rewritten(graph(body), [name])
    assert ops(changed) == left.split()
    assert (report.accounts[name].rewrites > 0) == (ops(graph(body)) != left.split())
    assert_same(graph(body), changed, FEEDS[:2] if "t, b, last" in body else FEEDS)


def test_dimension_names_and_noted_shapes_are_not_trusted():
    text = """g (float[N,N] x) => (float[] y) <float[2,2] n, int64[2] square = {2,-1}>
        { n = Neg(x) r = Reshape(n, square) s = Shape(r) t = Transpose(r) y = Reshape(t, s) }"""
    assert_same(model(text), rewritten(model(text))[0], [{"x": counting(4, 3)}])


def test_equal_weights_are_shared_and_large_ones_that_only_start_alike_are_not():
    weights = [np.zeros(2000, np.float32) for _ in "abc"]
    weights[2][1000] = 1
    original = model("g (float[2000] x) => (float[2000] y) { y = Sum(x, a, b, c) }")
    from onnx.numpy_helper import from_array

    original.graph.initializer.extend(map(from_array, weights, "abc"))
    assert [each.name for each in rewritten(original, ["duplicate_weights"])[0].graph.initializer] == ["a", "c"]


def test_conv_and_batch_norm_fuse():
    text = """g (float[1,1,3,3] x) => (float[] y) <float[1,1,1,1] w = {2}, float[1] p = {3}, float[1] q = {0.5}>
        { c = Conv(x, w) y = BatchNormalization(c, p, q, q, p) }"""
    changed, _ = rewritten(model(text), ["fuse_conv_bn"])
    assert ops(changed) == ["Conv"]
    assert_same(model(text), changed, [{"x": counting(1, 1, 3, 3)}], 1e-6)


def test_random_and_custom_operators_are_neither_folded_nor_merged():
    text = """<ir_version: 8, opset_import: ["" : 18, "my" : 1]> g (float[2] x) => (float[2] y) <float[2] p = {0.5,0.5}>
        { a = Bernoulli(p) b = Bernoulli(p) c = my.Identity <k = 1> (p) d = my.Identity <k = 1> (p)
          y = Sum(x, a, b, c, d) }"""
    assert [(n.op_type, n.attribute) for n in rewritten(model(text))[0].graph.node] == [
        (n.op_type, n.attribute) for n in model(text).graph.node
    ]


CHAIN = "u = Unsqueeze({0}, a0) f = Flatten(u) i = Identity(f) s = Shape({0}) r = Reshape(i, s) {1} = Neg(r)"
BODIES = {
    "If": f"y = If(go) <then_branch = t () => (float[] p) {{ {CHAIN.format('x', 'p')} }}, "
    "else_branch = e () => (float[] q) { q = Abs(x) }>",
    "Loop": "y = Loop(two, go, x) <body = b (int64 n, bool c, float[?,?] v) => (bool d, float[] p) "
    f"{{ d = Not(c) {CHAIN.format('x', 'k')} p = Add(k, v) }}>",
    "Scan": f"y = Scan(x) <num_scan_inputs = 1, body = b (float[3] v) => (float[3] p) {{ {CHAIN.format('v', 'p')} }}>",
}


@pytest.mark.parametrize("op", BODIES)
def test_passes_reach_into_bodies(op):
    original = model(
        f"g (float[2,3] x, bool go) => (float[] y) <int64[1] a0 = {{0}}, int64 two = {{2}}> {{ {BODIES[op]} }}"
    )
    changed, report = rewritten(original)
    assert not count_operators(changed.graph).keys() & {"Unsqueeze", "Flatten", "Identity", "Shape", "Reshape"}
    assert all(
        report.accounts[name].rewrites for name in ("map_ops", "fuse_reshapes", "drop_noop_views", "fold_shapes")
    )
    assert_same(original, changed, [{"x": counting(2, 3), "go": np.array(go)} for go in (True, False)])


def test_a_chain_deeper_than_the_recursion_limit():
    steps = " ".join(f"r{n} = Reshape(v{n}, s{n % 2}) v{n + 1} = Identity(r{n})" for n in range(1500))
    text = f"g (float[6] v0) => (float[] y) <int64[2] s0 = {{2,3}}, int64[2] s1 = {{3,2}}> {{ {steps} y = Neg(v1500) }}"
    assert ops(rewritten(model(text))[0]) == ["Reshape", "Neg"]


def test_a_model_that_lists_its_weights_as_inputs_for_lack_of_choice():
    text = """<ir_version: 3, opset_import: ["" : 9]> g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1,2}>
        { n = Neg(w) y = Add(x, n) }"""
    changed, _ = rewritten(model(text))
    assert (ops(changed), changed.ir_version, [each.name for each in changed.graph.input]) == (["Add"], 4, ["x"])


@pytest.mark.parametrize(("sizes", "folded"), [("b, t, last", True), ("b, last", False)])
def test_allowzero_beside_a_minus_one_still_runs_on_an_empty_batch(sizes, folded):
    original = graph(f"{SIZE} c = Concat <axis = 0> ({sizes}) y = Reshape <allowzero = 1> (x, c)")
    changed, _ = rewritten(original)
    assert (ops(changed) == ["Identity"]) == folded
    # On 1.24 not even the original runs on an empty batch.
    assert_same(original, changed, FEEDS[:2] if onnxruntime.__version__.startswith("1.24.") else FEEDS)


def test_an_output_that_is_merged_into_an_inner_value_keeps_its_type():
    original = model("g (float[2] x) => (float[2] y, float[2] z) { p = Neg(x) z = Abs(p) y = Neg(x) }")
    assert_same(original, rewritten(original)[0], [{"x": counting(2)}])


BRANCH = "then_branch = t () => (float[] {0}) {{ t = Neg(w) {0} = Add(x, t) }}"
UNTAKEN = "else_branch = e () => (float[] q) { q = Abs(big) }"


def test_branches_on_constants_are_inlined_and_what_only_the_other_read_goes():
    ifs = " ".join(f"{out} = If(yes) <{BRANCH.format('p')}, {UNTAKEN}>" for out in "ab")
    original = model(f"""g (float[2] x) => (float[2] y) <bool yes = {{1}}, float[2] w = {{1,2}}>
        {{ big = Exp(x) {ifs} y = Mul(a, b) }}""")
    changed, _ = rewritten(original)
    assert ops(changed) == ["Add", "Mul"]
    assert_same(original, changed, [{"x": counting(2)}])


def test_outputs_that_a_node_leaves_out_stay_out():
    original = model("""<ir_version: 8, opset_import: ["" : 18, "my" : 1]> g (float[2,2] x) => (float[] y)
        <float[2] w = {1,2}> { n = Neg(w) p, unused, q = my.Three(x) a, b, c = LayerNormalization(x, n)
        d, e, f = LayerNormalization(x, n) y = Sum(p, q, a, c, e, f) }""")
    original.graph.node[1].output[1] = ""
    outputs = [list(node.output) for node in rewritten(original)[0].graph.node]
    assert outputs == [["p", "", "q"], ["a", "", "c"], ["d", "e", "f"], ["y"]]


@pytest.mark.parametrize(
    ("text", "x"),
    [
        (
            "g (int64[1] x) => (int64[1] y) <int64 k = {65536}> { h = Mul(x, k) d = Div(h, k) y = Neg(d) }",
            np.array([2**50 + 3]),
        ),
        (
            """<ir_version: 8, opset_import: ["" : 11]> g (float[1] x) => (float[] y) <float[1,2,2] w = {1,2,3,4}>
            { s = Softmax <axis = 1> (w) y = Add(x, s) }""",
            counting(1),
        ),
        (
            """g (float[1] x) => (float[1] y, bool z)
            { o = Optional <type = float[1]> () z = OptionalHasElement(o) y = Neg(x) }""",
            counting(1),
        ),
    ],
    ids=["overflow", "old softmax", "optional"],
)
def test_corners_of_the_standard(text, x):
    assert_same(model(text), rewritten(model(text))[0], [{"x": x}])
