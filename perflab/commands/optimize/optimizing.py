"""`optimize`: run the passes, check the outcome, and only then write it."""

import bisect
import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from perflab.accuracy.comparison import Comparison
from perflab.commands.optimize.verification import Verifier
from perflab.commands.shared.explaining import offer_layers
from perflab.core.errors import PerflabError
from perflab.core.findings import caveats, notes
from perflab.core.result import Result
from perflab.engines.pretrained import is_pretrained
from perflab.engines.protocol import InputSpec
from perflab.graph.passes.catalogue import PassSpec
from perflab.models.drafts import Output
from perflab.models.files import written_meta
from perflab.models.rewriting import PASSES, Rewriter, own_passes, rewriting_of
from perflab.models.sources import label, locate, short_label, stem_of
from perflab.models.variants import Variant
from perflab.runner.checking.terms import Terms
from perflab.runner.context import Context
from perflab.workloads.inputs.feed import Feed, make_feed
from perflab.workloads.inputs.shapes import shapes_of
from perflab.workloads.samples.mix import users_own
from perflab.workloads.samples.sources import files_among


@dataclass(frozen=True)
class OptimizePlan:
    """Of `specs`, those that weren't `named` are left out where they can't run on the model.

    `terms` is None where the outputs go unchecked.
    """

    model: Variant
    specs: list[PassSpec]
    named: tuple[str, ...]
    output: object
    inputs: object
    shapes: object
    terms: Terms | None
    samples: object = None


def optimize_model(plan: OptimizePlan, context: Context) -> Result:
    staging, model = context.cache.staging, plan.model
    inputs, samples = staging.offer_samples(
        model.model, plan.inputs, plan.shapes, plan.samples, lambda: context.cache.inputs(model)
    )
    engine, source = plan.model.engine, context.cache.source(plan.model)
    suffix, usable = rewriting_of(engine, source, plan.named).suffix, own_passes(engine, source)
    plan = replace(plan, specs=[spec for spec in plan.specs if spec.name in usable])
    # The engine may be working from a copy.
    given = locate(plan.model.model, "model", context.progress)
    stem = stem_of(plan.model.model) if is_pretrained(given) else (given if isinstance(given, Path) else source).stem
    output = Output(plan.output, stem, f".optimized{suffix}", given, [plan.inputs, *files_among(plan.samples)])
    terms, lossy = plan.terms, [spec for spec in plan.specs if spec.tolerance]
    if terms and terms.tolerance is None and not terms.metric and lossy:
        terms = replace(terms, tolerance=max(spec.tolerance or 0 for spec in lossy), at_least=True)
    with output.draft() as draft:
        with context.pool.spawn(preload=PASSES) as worker:
            rewriter = Rewriter(worker, engine, source, context.folder)
            specs = rewriter.inputs()
            feed, findings = _feed(specs, inputs, plan)
            sizes = shapes_of(feed.values) if feed else {}
            context.progress.show(0.1, "running the passes")
            plan = replace(
                plan,
                specs=[spec.configured(engine.name, users_own(samples, [feed] if feed else [])) for spec in plan.specs],
            )
            finish = rewriter.begin(plan.specs, draft, sizes)
            # pandas takes as long to import as many a model to rewrite, so the two go side by side.
            from perflab.runner.checking.summary import (
                UNCHECKED,
                accuracy_tables,
                check_meta,
                check_options,
                checks_table,
                own_findings,
                reference_findings,
            )
            from perflab.runner.pass_tables import left_in_float, pipeline_findings, pipeline_tables, plan_meta

            report = finish()
        verifier, found = Verifier(context, engine, source, specs), Comparison()
        if terms and feed:
            verifier.prepare(inputs, plan.shapes, terms, samples)
            context.progress.show(0.7, "checking the outputs")
            if (found := verifier.compare(draft, _may_be_float16(plan.specs))).differs:
                raise _blame(plan.specs, found, verifier, suffix)
        context.pool.shut_down()
        files = output.publish(draft)
    reference = verifier.reference
    tables = pipeline_tables(report)
    tables["passes"] = tables["passes"][tables["passes"]["pass"].isin(usable)].reset_index(drop=True)
    tables["checks"] = checks_table([title for title, _ in verifier.by_case], [each for _, each in verifier.by_case])
    tables |= accuracy_tables({"optimized": found})
    findings += notes("converted", *staging.notes * bool(samples), *(feed.notes if feed else ()))
    findings += caveats("not checked", *verifier.findings) if terms else [UNCHECKED]
    findings += [*reference_findings(reference), *own_findings(found, reference)] if reference else []
    if lossy and reference and not reference.terms.metric:
        caveat = " On generated inputs it says little about accuracy: pass --samples." * bool(
            reference.feed.generated and not samples
        )
        names = " and ".join(spec.name for spec in lossy)
        findings += caveats(
            "generated" if caveat else "lossy",
            f"{names} is lossy, and the error was allowed to reach {reference.limit.tolerance:g}.{caveat}",
        )
    findings += left_in_float(plan.specs, report, "")
    findings += pipeline_findings(report, feed.assumed if feed else {})
    meta = {
        "model": label(plan.model.model),
        "output": label(files[0]),
        "digests": context.cache.digests([plan.model]),
        **written_meta(files),
        "options": {"passes": [spec.name for spec in plan.specs], "verify": bool(terms), **check_options(reference)},
        **check_meta(found),
        "versions": context.pool.versions,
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
        return None, [f"The outputs could not be checked. {error}"] if plan.terms else []


def _may_be_float16(specs: list[PassSpec]) -> bool:
    return not all(spec.standard for spec in specs)


def _blame(specs: list[PassSpec], found: Comparison, verifier: Verifier, suffix: str) -> PerflabError:
    """The guilty pass is the one whose addition, in running order, first makes the model wrong."""
    context = verifier.context

    def spoils(count: int) -> bool:
        context.progress.show(0.8, "looking for the pass that broke the model")
        with tempfile.TemporaryDirectory(dir=context.folder, ignore_cleanup_errors=True) as folder:
            trial = Path(folder, f"trial{suffix}")
            Rewriter(worker, verifier.engine, verifier.source, context.folder).rewrite(specs[:count], trial, {})
            return verifier.compare(trial, _may_be_float16(specs[:count])).differs

    with context.pool.spawn(preload=PASSES) as worker:
        count = bisect.bisect_left(range(len(specs)), True, key=spoils)
    if count == 0:
        return PerflabError(f"The model doesn't survive being read and written: {found.mismatch}. Nothing was written.")
    name = specs[count - 1].name
    cure = f"Leave it out with --off {name}" if specs[count - 1].standard else "Leave it out"
    allow = ", or raise --tolerance" if found.error < 1 or math.isfinite(found.metric) else ""
    offer = offer_layers({"on": [spec.name for spec in specs[:count]]})
    return PerflabError(
        f"The pass {name!r} breaks the model: {found.mismatch}. Nothing was written. {cure}{allow}. {offer}"
    )
