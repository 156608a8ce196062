"""The in-place rules, and the memory plan that follows from them."""

from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from onnx.reference import ReferenceEvaluator

from perflab.graph.census import graphs, subgraphs
from perflab.graph.dataflow import Dataflow, Operation, decide_views, live_bytes, plan_buffers
from perflab.graph.example import example_transformer
from tests.graph.test_traps import trap
from tests.support.errors import max_error
from tests.support.graphs import rewritten, session
from tests.support.models import model as text_model
from tests.support.view_graphs import view_graphs


def plan_of(model, feed):
    return rewritten(model, ["inplace_views"], {name: value.shape for name, value in feed.items()})[1].plan


def execute(model, feed, flow, in_place, sound=True):
    """Run in the planned buffers, and return the outputs and the most bytes that were held at once.

    A tensor is a holder of an array. An in-place view reshapes its input's holder, as Paddle does, and a buffer
    past its last step is filled with rubbish. So a wrong plan gives wrong outputs.
    """
    buffers, opsets = plan_buffers(flow, in_place), {each.domain: each.version for each in model.opset_import}
    holders = {each.name: [onnx.numpy_helper.to_array(each)] for each in model.graph.initializer}
    holders |= {name: [value.copy()] for name, value in feed.items()}
    peak = 0
    for index, (node, step) in enumerate(zip(model.graph.node, flow.steps, strict=True)):
        inner = [name for body in subgraphs(node) for each in graphs(body) for n in each.node for name in n.input]
        visible = {name: holders[name][0] for name in (*node.input, *inner) if name in holders}
        describe = onnx.helper.make_empty_tensor_value_info
        alone = onnx.helper.make_graph([node], "g", list(map(describe, visible)), list(map(describe, node.output)))
        for name, result in zip(node.output, ReferenceEvaluator(alone, opsets=opsets).run(None, visible), strict=True):
            if step in in_place:
                holders[name] = holders[node.input[0]]
                holders[name][0] = holders[name][0].reshape(result.shape)
            else:
                holders[name] = [np.array(result, order="C")]
        live = [buffer for buffer in buffers if buffer.first <= index <= buffer.last]
        assert not sound or all(buffer.bytes in (None, holders[buffer.values[0]][0].nbytes) for buffer in live)
        peak = max(peak, sum(holders[buffer.values[0]][0].nbytes for buffer in live))
        for buffer in live:
            if buffer.last == index < len(flow.steps) - 1:
                holders[buffer.values[0]][0].fill(-77)
    return [holders[value.name][0] for value in model.graph.output], peak


def allowed(plan):
    return [each.step for each in plan.decisions if each.inplace and any(each.step is step for step in plan.flow.steps)]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, "it is its input's only reader"),
        ({"inputs": {"a"}}, "its input is a graph input"),
        ({"weights": {"a"}}, "its input is a weight"),
        ({"outputs": {"a"}}, "its input is a graph output"),
        ({"outputs": {"b"}}, "its output is a graph output"),
        ({"last": Operation("", "add", ("a", "b"), ())}, "its input has another reader"),
        ({"last": Operation("", "if", (), (), captured=("a",))}, "its input is used by a control-flow body"),
        ({"last": Operation("", "if", (), (), captured=("b",))}, "its output is used by a control-flow body"),
        ({"first": Operation("", "nothing", (), ())}, "its input comes from outside its control-flow body"),
    ],
)
def test_each_rule_on_a_program_that_is_not_onnx(changes, reason):
    parts = {"first": Operation("", "relu", (), ("a",)), "last": Operation("", "neg", ("b",), ())} | changes
    steps = parts["first"], Operation("view", "reshape", ("a",), ("b",), view=True), parts["last"]
    (decision,) = decide_views(
        Dataflow(steps, *(parts.get(key, set()) for key in ("inputs", "weights", "outputs")), {"a": 8})
    )
    assert (decision.inplace, decision.reason, decision.bytes) == (not changes, reason, 8)


def test_a_second_reader_forbids_it_and_the_harness_shows_why():
    model, feed = trap("input_has_two_readers")
    plan, expected = plan_of(model, feed), session(model).run(None, feed)
    assert [(each.inplace, each.reason, each.bytes) for each in plan.decisions] == [
        (False, "its input has another reader", 48)
    ]
    assert max_error(expected, execute(model, feed, plan.flow, [])[0]) == 0
    assert max_error(expected, execute(model, feed, plan.flow, [plan.decisions[0].step], sound=False)[0]) > 0


def test_what_a_branch_reads_is_not_taken_over():
    reasons = [each.reason for each in plan_of(*trap("branch_reads_the_middle")).decisions]
    assert reasons == ["its input is used by a control-flow body", "its output is a graph output"]


def test_the_transformer_runs_in_its_plan_and_peaks_where_the_plan_says():
    model = rewritten(example_transformer())[0]
    feed = {"input_ids": np.arange(10).reshape(2, 5), "attention_mask": np.ones((2, 5), np.int64)}
    plan = plan_of(model, feed)
    outputs, peak = execute(model, feed, plan.flow, allowed(plan))
    assert len(allowed(plan)) == 8
    assert max_error(session(model).run(None, feed), outputs) < 1e-5
    assert peak == max(live_bytes(plan_buffers(plan.flow, allowed(plan)), len(plan.flow.steps)))


def test_random_graphs_run_in_their_plans():
    seen = Counter()

    @settings(max_examples=120, suppress_health_check=list(HealthCheck))
    @given(view_graphs())
    def check(case):
        model, (feed, *_) = case
        try:
            expected = ReferenceEvaluator(model).run(None, feed)
        except Exception:
            return  # The reference operators refuse some empty tensors.
        plan = plan_of(model, feed)
        assert max_error(expected, execute(model, feed, plan.flow, allowed(plan))[0]) == 0
        shared, apart = (
            live_bytes(plan_buffers(plan.flow, steps), len(plan.flow.steps)) for steps in (allowed(plan), [])
        )
        seen.update(ran=1, saved=sum(shared) < sum(apart))

    check()
    assert seen["ran"] > 60
    assert seen["saved"] > 20


@pytest.mark.parametrize(
    ("split", "sizes"),
    [("<axis = 1> (x, sizes)", [40, 32]), ("<axis = -1> (x, two)", [40, 8]), ("<keepdims = 0> (x)", [40, 20])],
)
def test_sizes_are_followed_through_a_sequence(split, sizes):
    original = text_model(f"""g (float[N,5] x) => (float[] y) <int64[2] sizes = {{1,4}}, int64 two = {{2}},
        int64 last = {{-1}}> {{ s = SplitToSequence {split} y = SequenceAt(s, last) }}""")
    feed = {"x": np.ones((2, 5), np.float32)}
    known = plan_of(original, feed).flow.sizes
    assert [known["s"], known["y"]] == sizes == [40, session(original).run(None, feed)[0].nbytes]
