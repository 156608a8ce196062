import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from perflab.commands.shared import options as shared
from perflab.commands.shared.choosing import open_result
from perflab.commands.shared.defining import command
from perflab.commands.shared.options import ResultOrFile, a_result, engine_options
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, refuse_unused
from perflab.core import checks, units
from perflab.core.errors import PerflabError
from perflab.core.files import as_path, can_be_path
from perflab.core.kinds import Kind, Meta, catalogue
from perflab.core.result import Result

_OF_A_REMATCH = (
    "baseline_model",
    "inputs",
    "samples",
    "prompts",
    "tokenizer",
    "metric",
    "aggregate",
    "tolerance",
    "python",
    "options",
    "budget",
)


class CheckMeta(Meta):
    of: str
    passed: bool


@command(
    "%perflab check model.onnx baseline.json",
    "%perflab check after before --threshold 10%",
    kind=Kind(
        CheckMeta,
        ".view:check_view",
        "perflab.commands.diff.view:times_diff_plot",
        recommends=".view:check_recommendation",
    ),
)
def check(
    result: Annotated[
        Any,
        Option(
            "a result, its name or its export; or a model or a library, to be measured as the baseline was",
            "RESULT",
            "word",
            read=readers.result_or_subject,
        ),
    ],
    baseline: Annotated[ResultOrFile, a_result("a result, its name or its export", "BASELINE")],
    threshold: Annotated[float | str, Option("the loss that still passes: 5%, or for a size 200kB", "LIMIT")] = 0.05,
    *,
    baseline_model: Annotated[
        str | os.PathLike[str] | None, Option("where the baseline's model is now, if it has moved", "MODEL")
    ] = None,
    inputs: shared.Inputs = None,
    samples: shared.Samples = None,
    prompts: shared.Prompts = None,
    tokenizer: shared.Tokenizer = None,
    metric: shared.Metric = None,
    aggregate: shared.Aggregate = None,
    tolerance: shared.Tolerance = None,
    python: Annotated[
        str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None,
        Option("an environment that the baseline ran in; none is started unless named here", "PATH", gather="list"),
    ] = None,
    options: Annotated[
        Mapping[str, Any] | None,
        engine_options(
            "one of the baseline's options that names a library or a folder; none is used unless given here"
        ),
    ] = None,
    budget: shared.Budget = 5.0,
    check: shared.Check = True,
    timeout: shared.Timeout = 600.0,
    name: shared.Name = None,
) -> Result:
    """Fail a build for a regression, or unless the outputs are shown to be the baseline's.

    Where the baseline's model is at hand, the two are raced again side by side, under the baseline's load and
    by its metric. `meta["passed"]` is the answer, and the program's exit status is 1 if it is false.
    """
    from perflab.commands.check.rematch import OF_MODELS, Asked, Rematch, check_races
    from perflab.models.consent import Consent
    from perflab.models.recorded import inputs_for, samples_for
    from perflab.runner.checking.terms import Terms
    from perflab.runner.context import open_context
    from perflab.store.trust import relying_on
    from perflab.workloads.prompts import read_prompts
    from perflab.workloads.samples.sources import replayable

    share, most_bytes = _limit(threshold)
    old = open_result(baseline)
    races = [name for name, kind in catalogue().all_kinds().items() if kind.diff.timed_rows]
    if old.kind not in (*races, "size"):
        raise PerflabError(f"`check` takes results of {', '.join(races)} or size. For {old.kind}, there is `diff`.")
    new = open_result(result) if _is_result(result) else None
    if new and new.kind != old.kind:
        raise PerflabError(f"`check` needs two results of one kind, not of {new.kind} and {old.kind}.")
    if new and new.meta.get("ended") == "interrupt":
        raise PerflabError(f"{new.name!r} was interrupted, so it can't pass a check. Run it to its end.")
    if old.kind == "size":
        refuse_unused("on a size", *_OF_A_REMATCH, "check", "timeout")
        with relying_on(*filter(None, [new, old])):
            return _sizes(new or result, old, share, most_bytes)
    if share is None:
        raise PerflabError(f"A threshold on time is a share, such as 5%, not {threshold!r}.")
    is_of_models = old.kind in OF_MODELS and "application" not in old.meta
    if new is None and not is_of_models:
        what = f"{old.kind}{' on code' * ('application' in old.meta)}"
        raise PerflabError(f"A baseline of {what} is checked against another result of {what}, not a model.")
    if not is_of_models:
        refuse_unused(f"on results of {old.kind}, which are not raced again", *_OF_A_REMATCH)
    if old.meta["options"].get("prompts"):
        refuse_unused("on a baseline that was measured on prompts", "inputs", "samples")
        prompts = None if prompts is None else read_prompts(prompts)
    else:
        refuse_unused("on a baseline that was measured without prompts", "prompts", "tokenizer")
    consent = Consent.checked(python, options, [each for each in (old, new) if each and is_of_models])
    samples = samples_for(result, samples, inputs is None and bool(old.meta["options"].get("mix")))
    inputs = None if inputs is None and samples is not None else inputs_for(result, inputs, None)
    asked = Asked(tolerance, metric, aggregate)
    Terms.checked(tolerance, check, metric, aggregate)
    is_path = isinstance(baseline, str | os.PathLike) and can_be_path(baseline)
    folders = [as_path(baseline, "baseline").parent] if is_path else []
    with open_context("check", timeout) as context, relying_on(*filter(None, [new, old])):
        kept = None if samples is None else replayable(samples, context.cache.staging.locate_sample)
        budget = checks.positive("budget", budget)
        rematch = Rematch(
            old,
            context,
            budget,
            share,
            check,
            inputs,
            baseline_model,
            folders,
            consent,
            kept,
            asked,
            prompts,
            tokenizer,
        )
        return check_races(new, result, rematch)


def _limit(given: object) -> tuple[float | None, float | None]:
    """A share, or else a number of bytes."""
    if isinstance(given, str) and given.strip().lower().endswith("b"):
        return None, checks.size("threshold", given)
    number = given
    with contextlib.suppress(ValueError):
        number = units.read_share(given.strip()) if isinstance(given, str) else given
    if (share := checks.positive("threshold", number, or_zero=True)) >= 1 and "%" not in str(given):
        raise PerflabError(f"A threshold of {given} would be {share:.0%}. Write it as a percentage, or as in 200kB.")
    return share, None


def _is_result(given: object) -> bool:
    """A file that is no export is a thing to measure, even where a result has its name."""
    from perflab.commands.sweep.spec import is_spec_file
    from perflab.engines.registry import identify

    if not isinstance(given, str | os.PathLike):
        return isinstance(given, Result)
    if not can_be_path(given):
        return isinstance(given, str)
    path = as_path(given, "result")
    if path.suffix.lower() == ".json":
        return is_spec_file(path) or not path.exists()
    return not (os.path.exists(path) or "://" in str(given) or any(each.model.exists() for _, each in identify(path)))


def _sizes(new: Any, old: Result, share: float | None, most_bytes: float | None) -> Result:
    from perflab.commands.check.verdicts import check_sizes
    from perflab.commands.size import size

    if not isinstance(new, Result):
        new = size(new, **{key: old.meta["options"][key] for key in ("by", "groups", "depth")})
    return check_sizes(new, old, share, most_bytes)
