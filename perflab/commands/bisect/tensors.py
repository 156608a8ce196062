"""The first tensor that differs.

A tensor is seen by making it an output, which keeps passes from fusing across it, and so may hide the fault.
But the fault stays while only later tensors are outputs. The longest such tail holds the first that is wrong.
"""

import bisect
import functools
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from perflab.accuracy.comparator import Comparator
from perflab.accuracy.padding import Padding
from perflab.core.errors import PerflabError
from perflab.engines.registry import own_engine
from perflab.engines.server import WorkerServer
from perflab.models.variants import Variant
from perflab.runner.checking.cases import Case
from perflab.runner.fixture import Fixture


class Tensor(NamedTuple):
    """`maker` is empty for an output of a model that can't be seen into."""

    name: str
    maker: str
    error: float


def first_wrong_tensor(fixture: Fixture, variant: Variant, case: Case, comparator: Comparator) -> Tensor | None:
    context, prepared, reference = fixture.context, fixture.ready(variant), fixture.reference
    assert reference is not None
    source = context.cache.source(variant)
    values = {name: case.values[name] for name in prepared.feed.values}

    def outputs(each: Variant, names: Sequence[str] = ()) -> dict[str, Any]:
        context.progress.show(0.95, "looking for the first wrong tensor")
        with tempfile.TemporaryDirectory(dir=context.folder, ignore_cleanup_errors=True) as folder:
            if exposure and names:
                each = replace(each, model=context.pool.reader().call(exposure.write, source, names, Path(folder)))
            context.pool.runner_of(each).ask(WorkerServer.load, file := context.cache.file(each), each.settings)
            if names and file != each.model:
                shutil.rmtree(file.parent, ignore_errors=True)
            return context.pool.runner_of(each).ask(WorkerServer.outputs, values)

    def first_of(expected: Comparator, found: dict[str, Any], makers: dict[str, str]) -> Tensor | None:
        shared = (name for name in makers if name in expected.expected and name in found)
        compared = ((name, expected.compare_one(name, found[name])) for name in shared)
        return next((Tensor(name, makers[name], each.error) for name, each in compared if each.differs), None)

    @functools.cache
    def wrong_from(start: int) -> Tensor | None:
        try:
            return first_of(expected, outputs(prepared.variant, list(makers)[start:]), makers)
        except PerflabError:
            return None

    if exposure := variant.engine.exposure(source):
        engine = (own_engine(source) or variant.engine).with_libraries(variant.engine.libraries)
        try:
            makers = context.pool.started(engine).call(exposure.tensors, source)
            inner = outputs(Variant("", engine, variant.model, engine.unoptimised), list(makers))
            expected = Comparator(inner, reference.limit, Padding.of(values))
        except PerflabError:
            makers = {}
        if makers and (tensor := wrong_from(0)):
            return tensor
        start = bisect.bisect_left(range(len(makers)), True, key=lambda start: wrong_from(start) is not None)
        if start < len(makers):
            return wrong_from(start)
    return first_of(comparator, comparator.by_name(outputs(prepared.variant)), dict.fromkeys(comparator.outputs, ""))
