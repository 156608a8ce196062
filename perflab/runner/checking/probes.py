"""Checks that load a variant's own file in a special way: in true float16, and to see which branches run."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from perflab.accuracy.comparison import Comparison, worst_of
from perflab.core.errors import PerflabError
from perflab.engines.registry import own_engine
from perflab.engines.server import WorkerServer
from perflab.runner.checking.gaps import branch_gaps
from perflab.runner.checking.reference import Reference
from perflab.runner.context import Context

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
        for number in reference.judged:
            values = {name: value for name, value in reference.cases[number].values.items() if name in taken}
            # What the model can't run at all is the usual comparison's to report.
            with contextlib.suppress(PerflabError):
                found = reference.compare(number, worker.ask(WorkerServer.outputs, values))
                worse = not usual.differs or found.error > _FAR_WORSE * usual.error
                if found.differs and worse and (overflow := worker.ask(WorkerServer.notes)):
                    return replace(
                        worst_of([usual, found]), mismatch=f"{overflow[0]}; in true float16, {found.mismatch}"
                    )
                strict.append(found.on("in true float16"))
    return usual if usual.differs else worst_of([usual, *strict])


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
            cases = [reference.cases[number] for number in reference.judged]
            feeds = [{name: value for name, value in case.values.items() if name in taken} for case in cases]
            return worker.ask(WorkerServer.untaken_branches, file, feeds, context.folder)

    return replace(found, gaps=tuple(branch_gaps(untaken)))
