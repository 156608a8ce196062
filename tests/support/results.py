"""One real result of each kind that needs no framework, made once a session, with names that are hard to print."""

import functools
import os
import tempfile
from unittest import mock

import pandas as pd
import pypdfium2

import perflab
from perflab.store.history import history

NAMES = ["<script>", "=1+1", "a|b", "50%_x", "推理"]


def work(count=2000):
    return sorted(str(number) for number in range(count))


def traced():
    for name in NAMES:
        with perflab.span(name):
            work()
        perflab.step(samples=4)


@functools.cache
def of_every_kind():
    """By topic. Tests must leave them as they are."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, PERFLAB_HOME=folder):
        model = perflab.example(f"{folder}/model.onnx")
        made = {
            "compare": perflab.compare(dict.fromkeys(NAMES, work), 0.02, name="race"),
            "time": perflab.time(work, 0.02, name="[/b] \\input{x} & #1 ^~$"),
            "profile": perflab.profile(work, "calls", name="<script>"),
            "trace": perflab.trace(traced, frameworks=False, name="a|b"),
            "run": perflab.run(model, budget=0.05, name="=1+1"),
            "ops": perflab.ops(model, runs=2, name="50%_x"),
            "optimize": perflab.optimize(model, only=["inplace_views"], output=f"{folder}/out.onnx", verify=False),
        }
        made["diff of profile"] = perflab.diff(made["profile"], perflab.profile(lambda: work(10), "calls"))
    history.__init__()
    return made


def with_details(*texts):
    """A result whose view shows these texts in full."""
    checks = pd.DataFrame({"check": [text[:3] for text in texts], "status": "ok", "detail": texts})
    return perflab.Result("doctor", "[long]", {"checks": checks})


def pdf_text(source):
    """On one line, without the page numbers at the very foot."""
    with pypdfium2.PdfDocument(source) as document:
        return " ".join(word for page in document for word in page.get_textpage().get_text_bounded(bottom=36).split())
