"""From a faulty set-up to the passes to blame, and a set-up that works."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from perflab.accuracy.comparison import DIFFER, MATCH, NOT_CHECKED
from perflab.commands.bisect.search import WRONG, Fault, Trials, guilty_sets
from perflab.commands.bisect.tensors import Tensor, first_wrong_tensor
from perflab.commands.shared.explaining import offer_layers
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.findings import advice, faults, notes
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.graph.passes.catalogue import catalogue
from perflab.models.cache import ModelCache
from perflab.models.sources import label, short_label
from perflab.models.variants import Variant
from perflab.runner.checking.summary import UNCHECKED, check_options, reference_findings
from perflab.runner.context import Context
from perflab.runner.plan import RacePlan
from perflab.workloads.inputs.feed import feed_findings

_BLAMED = {"pass": TEXT, "owner": TEXT, "fault": TEXT, "together_with": TEXT, "description": TEXT}
_TRIES = {"try": "int64", "passes_on": "int64", "fault": TEXT, "max_error": "float64", "passes": TEXT}


def bisect_model(plan: RacePlan, context: Context) -> Result:
    trials = Trials.prepare(plan, context)
    given = trials.fixture.enter(plan.variants[0]).variant
    fault = trials.fault(given)
    if fault is None and trials.unrunnable:
        raise trials.unrunnable
    suspects = _suspects(given, context.cache)

    def only(names: Sequence[str]) -> Variant:
        return given.without([name for name in suspects if name not in names], "")

    def kind_with(names: Sequence[str]) -> str | None:
        return found.kind if (found := trials.fault(only(names))) else None

    sets = guilty_sets(list(suspects), kind_with)
    rows = [
        (name, suspects[name][0], kind_with(members), ", ".join(m for m in members if m != name), suspects[name][1])
        for members in sets
        for name in members
    ]
    cures = _cures(given.without([members[0] for members in sets], "")) if fault else ()
    cure = next((each for each in cures if trials.fault(each) is None), None)
    for variant in filter(None, [*map(only, sets), cure] if sets else [given, cure]):
        trials.confirm(variant)
    tensor = first_wrong_tensor(trials.fixture, given, *fault.case) if fault and fault.case else None
    tries = [
        (number, *_outcome(variant, found, suspects)) for number, (variant, found) in enumerate(trials.log.values(), 1)
    ]
    tables = {
        "blamed": pd.DataFrame(rows, columns=list(_BLAMED)).astype(_BLAMED).drop_duplicates("pass", ignore_index=True),
        "tries": pd.DataFrame(tries, columns=list(_TRIES)).astype(_TRIES),
    }
    reference = trials.fixture.reference
    findings = list(_findings(trials, fault, tensor, cure, len(suspects)))
    if fault and fault.kind == WRONG:
        findings += advice("layers", offer_layers(given.describe()))
    meta = {
        "model": label(plan.model),
        "options": given.describe() | check_options(reference),
        "outputs": DIFFER
        if fault and fault.kind == WRONG
        else MATCH
        if reference and not reference.gaps
        else NOT_CHECKED,
        "fault": fault.kind if fault else None,
        "tensor": tensor.name if tensor else None,
        "avoid": cure.describe() if cure else None,
        "versions": context.pool.versions,
    }
    return Result("bisect", short_label(plan.model), tables, meta, findings)


def _suspects(given: Variant, cache: ModelCache) -> dict[str, tuple[str, str]]:
    """Each with its owner and description. A pass that doesn't fire now is one too: it may when another is off."""
    specs, engine = catalogue(), given.engine
    suspects = {name: (specs[name].owner, specs[name].description) for name in given.passes}
    theirs = dict.fromkeys(engine.pass_names(), "")
    # Which passes are on can only be read from a model that loads.
    for variant, loads in ((replace(given, passes=(), settings=engine.unoptimised), False), (given, True)):
        with contextlib.suppress(PerflabError):
            reports = cache.graph(variant).passes
            theirs = {each.name: each.description for each in reports if each.switchable and each.enabled >= loads}
    left_out = (*given.settings.off, *engine.pass_groups)
    return suspects | {name: (engine.name, text) for name, text in theirs.items() if name not in left_out}


def _cures(variant: Variant) -> Iterator[Variant]:
    """Without the guilty passes; and then, for a fault that no switch reaches, with one other change at a time."""
    own, plain = variant.settings, variant.engine.unoptimised
    yield variant
    optional = [key for key in own.options if key not in variant.engine.libraries]
    changes = [replace(own, options={k: v for k, v in own.options.items() if k != key}) for key in optional]
    changes += [replace(own, off=()), replace(own, threads=1)]
    changes += [replace(own, options={**own.options, key: value}) for key, value in plain.options.items()]
    changes += [replace(own, level=level, on=()) for level in variant.engine.levels[-2::-1]]
    yield from (replace(variant, settings=each) for each in (*changes, replace(plain, shapes=own.shapes)))


def _outcome(variant: Variant, fault: Fault | None, suspects: dict[str, tuple[str, str]]) -> tuple[object, ...]:
    theirs = [name for name, (owner, _) in suspects.items() if owner == variant.engine.name]
    on = [*variant.passes, *(name for name in theirs if name not in variant.settings.off)]
    return len(on), fault.kind if fault else "", fault.error if fault else None, ", ".join(on)


def _findings(
    trials: Trials, fault: Fault | None, tensor: Tensor | None, cure: Variant | None, suspects: int
) -> Iterator[str]:
    feed = trials.fixture.feed
    if fault is None:
        yield (
            "Give `bisect` the options that go wrong, with perflab's passes named in --on"
            + (", and real inputs: a fault may not show on generated ones." if feed.generated else ".")
        )
    else:
        yield from faults("fault", fault.detail)
        if tensor:
            where = f"tensor to differ is {tensor.name!r}, from {tensor.maker}" if tensor.maker else None
            where = where or f"output to differ is {tensor.name!r}; the tensors before it can't be seen"
            yield from faults("first tensor", f"The first {where} (error {tensor.error:.2g}).")
        if cure:
            yield f"These options avoid it: {' '.join(cure.spelt()) or 'none at all, that is, the defaults'}"
        else:
            yield "No setting that was tried avoids it. Try another engine."
        tries = units.counted(len(trials.log), "try", "tries")
        yield f"It took {tries}, over {units.counted(suspects, 'pass', 'passes')}."
    if trials.unrunnable:
        yield f"The model was only loaded, not run. {trials.unrunnable}"
    elif trials.fixture.reference is None:
        yield UNCHECKED
    else:
        yield from reference_findings(trials.fixture.reference)
    yield from feed_findings([feed])
    yield from notes("converted", *trials.fixture.context.cache.staging.notes)
