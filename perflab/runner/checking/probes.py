"""Checks that load a variant's own file in a special way: in true float16, and to see which branches run."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from perflab.accuracy.comparison import Comparison, worst_of
from perflab.accuracy.scores import WORST
from perflab.core.errors import PerflabError
from perflab.engines.registry import own_engine
from perflab.engines.server import WorkerServer
from perflab.runner.checking.gaps import branch_gaps
from perflab.runner.checking.reference import Reference
from perflab.runner.context import Context
from perflab.workers.worker import Worker

# An overflow may be harmless, as a mask's is. It is named only if it does more than the rounding.
_FAR_WORSE = 10


def with_true_float16(
    usual: Comparison, file: Path, reference: Reference, context: Context, libraries: Mapping[str, str]
) -> Comparison:
    """The `usual` comparison of a variant, or a worse one if it computes in float16 and the reference doesn't."""
    if reference.precision == "float16" or (engine := own_engine(file)) is None or "onnx" not in engine.formats[:1]:
        return usual
    if (no_halves := context.cache.memo(file).of("plain")).get():
        return usual
    strict = []
    with context.pool.fresh(engine) as worker:
        try:
            worker.ask(WorkerServer.start, engine.with_libraries(libraries))
            if not worker.ask(WorkerServer.load_strict, file):
                no_halves.put(True)
                return usual
            taken = {spec.name for spec in worker.ask(WorkerServer.inputs, file)}
        except PerflabError as error:
            return replace(usual, gaps=(*usual.gaps, f"it could not be tried for overflow ({str(error).rstrip('.')})"))
        if reference.terms.metric or reference.terms.aggregate != WORST:
            return _by_metric(usual, worker, taken, reference)
        for case, comparator in reference.probes():
            values = {name: value for name, value in case.values.items() if name in taken}
            # What the model can't run at all is the usual comparison's to report.
            with contextlib.suppress(PerflabError):
                found = comparator.compare(worker.ask(WorkerServer.outputs, values)).on(case.label)
                worse = not usual.differs or found.error > _FAR_WORSE * usual.error
                if found.differs and worse and (overflow := worker.ask(WorkerServer.notes)):
                    mismatch = f"{overflow[0]}; in true float16, {found.mismatch}"
                    return replace(worst_of([usual, found]), mismatch=mismatch, scores=usual.scores)
                strict.append(found.on("in true float16"))
    if usual.differs or (usual.scores and not any(each.differs for each in strict)):
        return usual
    return replace(worst_of([usual, *strict]), scores=usual.scores)


def _by_metric(usual: Comparison, worker: Worker, taken: set[str], reference: Reference) -> Comparison:
    first = {name: value for name, value in reference.feed.values.items() if name in taken}
    with contextlib.suppress(PerflabError):
        found = reference.judge(reference.ask(lambda values: worker.ask(WorkerServer.outputs, values), first), True)
        if found.differs and not usual.differs:
            return found.on("in true float16")
    return usual


def with_own_branches(
    found: Comparison, file: Path, reference: Reference, context: Context, libraries: Mapping[str, str]
) -> Comparison:
    if found.differs or found.gaps or (engine := own_engine(file)) is None or "onnx" not in engine.formats[:1]:
        return found

    def untaken() -> list[str]:
        if (straight := context.cache.memo(file).of("straight")).get():
            return []
        with context.pool.fresh(engine) as worker:
            worker.ask(WorkerServer.start, engine.with_libraries(libraries))
            if not worker.ask(WorkerServer.traits, file).branches:
                straight.put(True)
                return []
            taken = {spec.name for spec in worker.ask(WorkerServer.inputs, file)}
            feeds = [{name: value for name, value in each.items() if name in taken} for each in reference.feeds()]
            return worker.ask(WorkerServer.untaken_branches, file, feeds, context.folder)

    return replace(found, gaps=tuple(branch_gaps(untaken)))
