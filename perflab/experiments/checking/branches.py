"""The branches of another model than the reference, which the reference's inputs may leave untaken."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from perflab.accuracy.comparison import Comparison
from perflab.engines.registry import own_engine
from perflab.engines.server import WorkerServer
from perflab.experiments.checking.gaps import branch_gaps
from perflab.experiments.checking.reference import Reference
from perflab.experiments.workshop import Workshop


def with_own_branches(
    found: Comparison, file: Path, reference: Reference, shop: Workshop, libraries: Mapping[str, str]
) -> Comparison:
    if found.differs or found.gaps or (engine := own_engine(file)) is None or "onnx" not in engine.formats[:1]:
        return found

    def untaken() -> list[str]:
        with shop.spawn() as worker:
            worker.ask(WorkerServer.start, engine.with_libraries(libraries))
            if not worker.ask(WorkerServer.traits, file).branches:
                return []
            taken = {spec.name for spec in worker.ask(WorkerServer.inputs, file)}
            cases = [reference.cases[number] for number in reference.judged]
            feeds = [{name: value for name, value in case.values.items() if name in taken} for case in cases]
            return worker.ask(WorkerServer.untaken_branches, file, feeds, shop.folder)

    return replace(found, gaps=tuple(branch_gaps(untaken)))
