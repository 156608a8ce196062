"""On random graphs of views, every pass keeps the outputs at every size that the original accepts."""

import contextlib
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from onnx.printer import to_text

from tests.support.graphs import OWN, STANDARD, assert_same, rewritten, session
from tests.support.view_graphs import view_graphs

EXAMPLES = 200


def accepted(model, feeds):
    """onnxruntime refuses some graphs at load, where its inference doubts a size, and many at some sizes."""
    kept = []
    with contextlib.suppress(Exception):
        loaded = session(model)
        for feed in feeds:
            with contextlib.suppress(Exception):
                loaded.run(None, feed)
                kept.append(feed)
    return kept


@pytest.mark.system
@pytest.mark.parametrize("names", [*([name] for name in OWN), STANDARD, None], ids=[*OWN, "all", "subsets"])
def test_outputs_stay_and_rewrites_happen(names):
    seen = Counter()

    @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
    @given(view_graphs(), st.just(names) if names else st.lists(st.sampled_from(STANDARD), min_size=2, unique=True))
    def check(case, chosen):
        model, feeds = case[0], accepted(*case)
        if feeds:
            changed, report = rewritten(model, chosen)
            note(f"{to_text(model)}\n{to_text(changed)}")
            assert_same(model, changed, feeds)
            rewrites = sum(account.rewrites for name, account in report.accounts.items() if name != "inplace_views")
            assert (rewrites > 0) >= (len(changed.graph.node) != len(model.graph.node))
            empty = any(not value.size for feed in feeds[2:] for value in feed.values())
            seen.update(ran=1, rewritten=rewrites > 0, empty=rewrites > 0 and empty)

    check()
    assert seen["ran"] > EXAMPLES * 0.7
    assert seen["rewritten"] > EXAMPLES * 0.2
    assert seen["empty"] > EXAMPLES * 0.05
