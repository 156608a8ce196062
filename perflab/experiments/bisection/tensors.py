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

from perflab.core.agreement import max_error
from perflab.core.errors import PerflabError
from perflab.engines.host import Host
from perflab.engines.protocol import Exposure
from perflab.engines.registry import own_engine
from perflab.experiments.racing.ground import Ground
from perflab.experiments.variants import Variant


class Tensor(NamedTuple):
    """`maker` is empty for an output of a model that can't be seen into."""

    name: str
    maker: str
    error: float


def first_wrong_tensor(ground: Ground, variant: Variant) -> Tensor | None:
    shop, entrant = ground.shop, ground.ready(variant)
    assert ground.reference is not None
    source, tolerance = shop.source(variant), ground.plan.tolerance or 0

    def outputs(each: Variant, names: Sequence[str] = ()) -> dict[str, Any]:
        shop.progress.show(0.95, "looking for the first wrong tensor")
        with tempfile.TemporaryDirectory(dir=shop.folder, ignore_cleanup_errors=True) as folder:
            if exposure and names:
                each = replace(each, model=shop.ask(each.engine, _write, exposure, source, names, Path(folder)))
            shop.ask(each.engine, Host.load, file := shop.file(each), each.settings)
            if names and file != each.model:
                shutil.rmtree(file.parent, ignore_errors=True)
            return shop.ask(each.engine, Host.outputs, entrant.feed.values)

    def first_of(expected: dict[str, Any], found: dict[str, Any], makers: dict[str, str]) -> Tensor | None:
        shared = (name for name in makers if name in expected and name in found)
        tensors = (Tensor(name, makers[name], max_error(expected[name], found[name])) for name in shared)
        return next((each for each in tensors if each.error > tolerance), None)

    @functools.cache
    def wrong_from(start: int) -> Tensor | None:
        try:
            return first_of(expected, outputs(entrant.variant, list(makers)[start:]), makers)
        except PerflabError:
            return None

    if exposure := variant.engine.exposure(source):
        engine = own_engine(source) or variant.engine
        try:
            makers = shop.ask(engine, _tensors, exposure, source)
            expected = outputs(Variant("", engine, variant.model, engine.unoptimised), list(makers))
        except PerflabError:
            makers = {}
        if makers and (tensor := wrong_from(0)):
            return tensor
        start = bisect.bisect_left(range(len(makers)), True, key=lambda start: wrong_from(start) is not None)
        if start < len(makers):
            return wrong_from(start)
    given = ground.reference.outputs
    return first_of(given, ground.reference.by_name(outputs(entrant.variant)), dict.fromkeys(given, ""))


def _tensors(host: Host, exposure: Exposure, model: Path) -> dict[str, str]:
    return exposure.tensors(model)


def _write(host: Host, exposure: Exposure, model: Path, names: Sequence[str], folder: Path) -> Path:
    return exposure.write(model, names, folder)
