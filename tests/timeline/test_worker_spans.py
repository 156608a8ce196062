"""What perflab does in its workers appears in the user's trace."""

import os

import pytest

import perflab
from perflab.graph.passes import catalogue
from tests.support.models import RELU, saved


def test_graph_passes_are_spans_on_the_users_clock_even_one_that_fails(monkeypatch):
    monkeypatch.setattr(catalogue, "_own", {})

    @perflab.graph_pass
    def broken(model):
        raise KeyError

    def run():
        with tracer, perflab.span("optimize"):
            perflab.optimize(saved(RELU), only=["dead_code", "broken"], verify=False)

    tracer = perflab.Tracer()
    with pytest.raises(perflab.PerflabError, match="'broken' failed"):
        run()
    outer, *passes = tracer.result.tables["events"].itertuples()
    assert [(each.name, each.category, each.detail) for each in passes] == [
        ("dead_code", "pass", ""),
        ("broken", "pass", "raised KeyError"),
    ]
    assert outer.pid == os.getpid() != passes[0].pid
    assert outer.start_s < passes[0].start_s < passes[1].start_s < outer.start_s + outer.duration_s
