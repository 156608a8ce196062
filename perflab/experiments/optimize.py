"""`optimize`: run the passes, check the outcome, and only then write it."""

import bisect
import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.files import as_path
from perflab.core.result import Result
from perflab.engines.protocol import InputSpec
from perflab.experiments.inputs import Feed, make_feed
from perflab.experiments.pipeline_report import pipeline_findings, pipeline_tables, plan_meta
from perflab.experiments.rewriting import open_rewriter
from perflab.experiments.shapes import shapes_of
from perflab.experiments.sources import label, locate, short_label
from perflab.experiments.variants import Variant
from perflab.experiments.verification import Mismatch, Verifier
from perflab.experiments.workshop import Workshop
from perflab.graph.files import external_files, read_model, weights_name
from perflab.graph.passes.catalogue import PassSpec

_EXACT_TOLERANCE = 1e-4


@dataclass(frozen=True)
class OptimizePlan:
    model: Variant
    specs: list[PassSpec]
    output: object
    inputs: object
    shapes: object
    verify: bool
    tolerance: float | None


def optimize_model(plan: OptimizePlan, shop: Workshop) -> Result:
    engine, source = plan.model.engine, shop.source(plan.model)
    target = _target(plan, source)
    tolerance = plan.tolerance
    if tolerance is None:
        tolerance = max([_EXACT_TOLERANCE, *(spec.tolerance or 0 for spec in plan.specs)])
    with _draft(target) as draft:
        with open_rewriter(shop.hire()) as rewriter:
            specs = rewriter.inputs(engine, source)
            feed, findings = _feed(specs, locate(plan.inputs, "inputs", shop.progress), plan)
            sizes = shapes_of(feed.values) if feed else {}
            shop.progress.show(0.1, "running the passes")
            report = rewriter.rewrite(source, plan.specs, draft, sizes)
        verifier = Verifier(shop, engine, source, specs, tolerance)
        if plan.verify and feed:
            verifier.prepare(feed, plan.shapes)
            shop.progress.show(0.7, "checking the outputs")
            if mismatch := verifier.mismatch(draft):
                raise _blame(plan.specs, mismatch, verifier)
        shop.dismiss()
        _publish(draft, target, source)
    checks = [(case.label, error) for case, error in zip(verifier.cases, verifier.errors, strict=True) if case.outputs]
    tables = pipeline_tables(report)
    tables["checks"] = pd.DataFrame(checks, columns=["inputs", "max_error"]).astype(
        {"inputs": "str", "max_error": float}
    )
    findings += verifier.findings if plan.verify else ["Outputs were not checked."]
    if lossy := [spec.name for spec in plan.specs if spec.tolerance]:
        caveat = " On generated inputs it says little about accuracy: pass --inputs." if feed and feed.generated else ""
        findings.append(f"{' and '.join(lossy)} is lossy, and the error was allowed to reach {tolerance:g}.{caveat}")
    findings += pipeline_findings(report, feed.assumed if feed else {})
    meta = {
        "model": label(plan.model.model),
        "output": label(target),
        "options": {"passes": [spec.name for spec in plan.specs], "verify": plan.verify, "tolerance": tolerance},
        "max_error": max((error for _, error in checks), default=None),
        "versions": shop.versions,
        **plan_meta(tables),
    }
    return Result("optimize", short_label(plan.model.model), tables, meta, findings)


def _feed(specs: list[InputSpec], inputs: object, plan: OptimizePlan) -> tuple[Feed | None, list[str]]:
    """A fault in what the user gave is an error. Inputs that can't be made up only leave the model unchecked."""
    try:
        return make_feed(specs, inputs, plan.shapes), []
    except PerflabError as error:
        if inputs is not None or plan.shapes:
            raise
        return None, [f"The outputs could not be checked. {error}"] if plan.verify else []


def _target(plan: OptimizePlan, source: Path) -> Path:
    default = f"{source.stem}.optimized.onnx"
    target = as_path(default if plan.output is None else plan.output, "output")
    if target.is_dir():
        raise PerflabError(f"{label(target)!r} is a folder. Name the file to write, such as {default!r}.")
    if target.exists() and target.samefile(source):
        raise PerflabError(
            f"{label(target)!r} is the model itself, which perflab never changes. Choose another output."
        )
    return target


@contextlib.contextmanager
def _draft(target: Path) -> Iterator[Path]:
    """A place on the target's own disk, from which a rename is atomic."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".perflab-", dir=target.parent) as folder:
            yield Path(folder, target.name).absolute()
    except OSError as error:
        raise PerflabError(f"Can't write {label(target)!r}: {error.strerror}.") from None


def _publish(draft: Path, target: Path, source: Path) -> None:
    moves = [(draft.with_name(name), target.with_name(name)) for name in (weights_name(target.name), target.name)]
    has_weights = moves[0][0].exists()
    if has_weights and (taken := [new for _, new in moves if new.exists()]):
        owned = [source, *(source.parent / name for name in external_files(read_model(source)))]
        if clash := next((new for new in taken if any(map(new.samefile, owned))), None):
            raise PerflabError(f"{label(clash)!r} holds the original's weights. Choose another output.")
    for old, new in moves if has_weights else moves[1:]:
        os.replace(old, new)


def _blame(specs: list[PassSpec], mismatch: Mismatch, verifier: Verifier) -> PerflabError:
    """The guilty pass is the one whose addition, in running order, first makes the model wrong."""
    shop = verifier.shop

    def spoils(count: int) -> bool:
        shop.progress.show(0.8, "looking for the pass that broke the model")
        with tempfile.TemporaryDirectory(dir=shop.folder) as folder:
            rewriter.rewrite(verifier.source, specs[:count], Path(folder, "trial.onnx"), {})
            return verifier.mismatch(Path(folder, "trial.onnx")) is not None

    with open_rewriter(shop.hire()) as rewriter:
        count = bisect.bisect_left(range(len(specs)), True, key=spoils)
    if count == 0:
        return PerflabError(
            f"The model doesn't survive being read and written: {mismatch.evidence} Nothing was written."
        )
    name = specs[count - 1].name
    cure = f"Leave it out with --off {name}" if specs[count - 1].standard else "Leave it out"
    allow = f", or raise --tolerance from {verifier.tolerance:g}" if mismatch.error < 1 else ""
    return PerflabError(f"The pass {name!r} breaks the model: {mismatch.evidence} Nothing was written. {cure}{allow}.")
