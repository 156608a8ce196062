"""Checking a race against a baseline: raced again side by side where that can be done, else by stored times."""

import contextlib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from perflab.accuracy.metrics.catalogue import METRICS
from perflab.accuracy.metrics.max_error import Limit, limit_of
from perflab.accuracy.scores import WORST
from perflab.commands.check.verdicts import check_times, raced_rows, stored_rows
from perflab.commands.shared.generation_view import without_phase
from perflab.core.environment import describe_machine, describe_versions, version_key
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.core.version import VERSION
from perflab.engines.registry import all_engines
from perflab.graph.passes.catalogue import catalogue
from perflab.models.consent import Consent
from perflab.models.files import digest_of, model_of
from perflab.models.language import read_language
from perflab.models.sources import label, locate, short_label
from perflab.models.variants import Variant, library_digests, resolve_variants
from perflab.runner.checking.terms import Terms
from perflab.runner.context import Context
from perflab.runner.language.fixture import GenerationPlan
from perflab.runner.language.race import race_plan
from perflab.runner.plan import RacePlan
from perflab.runner.race import race_models
from perflab.store.trust import not_relying
from perflab.timing.load import load_of

OF_MODELS = ("run", "generate", "tune")
_WIDEST_MARGIN = 0.5
_LEEWAY = 3


class Asked(NamedTuple):
    """What the user gave `check` in the place of the baseline's own terms."""

    tolerance: object = None
    metric: object = None
    aggregate: object = None


@dataclass
class Rematch:
    """`old_model` is where the user says that the baseline's model is now. It is looked for in `folders` too.

    `notes` say why something could not be raced side by side. `remarks` hold for a race too.
    """

    baseline: Result
    context: Context
    budget: float
    threshold: float
    check: bool
    inputs: object = None
    old_model: object = None
    folders: Sequence[Path] = ()
    consent: Consent = field(default_factory=Consent)
    samples: object = None
    asked: Asked = field(default_factory=Asked)
    prompts: object = None
    tokenizer: object = None
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def measure(self, model: object, names: Sequence[str]) -> Result:
        """Another model, in the named set-ups of the baseline and on its inputs."""
        model = model_of(model)
        setups = {name: self.consent.applied(self.baseline.meta["variants"][name]) | {"model": model} for name in names}
        if self._lack:
            raise PerflabError(self._lack)
        variants, terms = resolve_variants({"model": model}, setups), self._terms(self.baseline)
        locate(model, "model", self.context.progress)
        try:
            result = self._race(model, variants, terms)
        except PerflabError as error:
            rows = pd.DataFrame({"variant": names, "verdict": "failed", "error": str(error)})
            tables = {"summary": rows, "inputs": self.baseline.tables["inputs"]}
            result = Result("run", short_label(model), tables, {"versions": self.context.pool.versions, "options": {}})
            result.meta["options"] |= load_of(self.baseline.meta["options"]).options()
        result.kind, result.meta["machine"] = self.baseline.kind, describe_machine()
        result.meta["versions"] = describe_versions() | result.meta["versions"]
        return result

    def side_by_side(self, old_name: str, new: Result | None, new_name: str, model: object = None) -> Result | None:
        """A race of the two, the baseline's first. The new one is of the result `new`, or else is the `model`."""
        old_setup = self.baseline.meta["variants"][old_name]
        new_setup = new.meta["variants"][new_name] if new else old_setup
        old_file = self._find(self.baseline, old_setup["model"], self.old_model)
        new_file = self._find(new, new_setup["model"], None) if new else model_of(model)
        if old_file is None or new_file is None:
            whose = "baseline's" if old_file is None else "result's"
            advice = " Name it with --baseline-model." if old_file is None else ""
            self.notes.append(f"The {whose} model is not at hand, or has changed since it was measured.{advice}")
            return None
        if self._lack:
            self.notes.append(self._lack)
            return None
        try:
            setups = {
                "baseline": self.consent.applied(old_setup) | {"model": old_file},
                "new": self.consent.applied(new_setup) | {"model": new_file},
            }
        except PerflabError as error:
            self.notes.append(str(error))
            return None
        if cause := self._changed_passes(old_setup["on"]):
            self.notes.append(f"The baseline can't be made again as it was: {cause}.")
            return None
        old, _ = variants = resolve_variants({"model": old_file}, setups)
        self.context.cache.check(old)
        was = self.baseline.meta["versions"].get(version_key(old.engine.name, old_setup.get("python")))
        now = self.context.pool.versions[old.version_key]
        if was != now:
            # Both would run on the new version, and what that cost would cancel out.
            self.notes.append(f"The baseline ran on {old.engine.name} {was}, and {now} is installed.")
            return None
        if not set(library_digests(old.engine).values()) <= set(self.baseline.meta.get("digests", {}).values()):
            self.notes.append("The baseline ran with another build of its library.")
            return None
        terms = self._terms(new or self.baseline)
        if (
            not self.baseline.meta["options"]["check"]
            and old_setup | {"model": ""} == new_setup | {"model": ""}
            and self._is_same(old_file, new_file)
        ):
            # Its outputs may be random, and they are those of the same file.
            terms = None
        race = self._race(old_file, variants, terms)
        then = self.baseline.frame.set_index("variant").loc[old_name, "verdict"]
        if race.frame["verdict"].iloc[0] == "failed" != then:
            self.notes.append(f"The baseline's own set-up fails now: {race.frame['error'].iloc[0]}")
            return None
        return race

    def _is_same(self, old_file: Path, model: object) -> bool:
        file = locate(model_of(model), "model", self.context.progress)
        return isinstance(file, Path) and digest_of(file) == digest_of(old_file)

    def _terms(self, result: Result) -> Terms | None:
        if not self.check:
            return None
        options, (tolerance, metric, aggregate) = result.meta["options"], self.asked
        # A stored result has only the name of the user's function, and a metric is for the samples that it had.
        its_own = options.get("metric") in METRICS and bool(self.samples or not options.get("samples"))
        if metric is None and options.get("metric") and not its_own:
            if tolerance is not None:
                raise PerflabError("That tolerance is on the baseline's metric. Pass its --metric and --samples again.")
            self.remarks.append("Without its --metric and --samples, the baseline's largest error was the guide.")
            limit = Limit(max(limit_of(options).tolerance, _LEEWAY * self._error_then(result)))
        elif metric is None and not its_own and tolerance is None:
            limit = limit_of(options)
        else:
            is_same = metric is None or metric == options.get("metric") or (callable(metric) and not its_own)
            if (is_same and options.get("metric")) or metric is None:
                tolerance = options["tolerance"] if tolerance is None else tolerance
                aggregate = aggregate or options.get("aggregate")
            terms = Terms.checked(tolerance, True, metric or options.get("metric") or None, aggregate)
            return terms and replace(terms, needs_all=True)
        way = aggregate or (not options.get("metric") and options.get("aggregate")) or WORST
        return Terms(limit.tolerance, at_least=limit.follows_noise, needs_all=True, aggregate=str(way).lower())

    @staticmethod
    def _error_then(result: Result) -> float:
        """The largest that the metric let pass."""
        frame = result.frame[: 1 if result.kind == "tune" else None]
        return float(max(frame.loc[frame["verdict"] != "wrong", "max_error"].dropna(), default=0.0))

    def _changed_passes(self, names: Sequence[str]) -> str:
        """Both sides would be rewritten by today's passes, and a loss that those cause would cancel out."""
        specs, was = catalogue(), self.baseline.meta["versions"].get("perflab")
        engines = {name for engine in all_engines() for name in engine.pass_names()}
        if own := [name for name in names if (specs[name].owner == "user" if name in specs else name not in engines)]:
            return f"your pass {own[0]!r} may have changed"
        return f"its passes were those of perflab {was}" if was != VERSION and specs.keys() & set(names) else ""

    @property
    def _lack(self) -> str:
        """What the user must pass for the baseline's work to be done again, if anything."""
        options = self.baseline.meta["options"]
        if options.get("prompts"):
            return "The baseline was measured on prompts. Pass them again with --prompts." * (self.prompts is None)
        if options.get("mix"):
            if self.inputs is not None:
                raise PerflabError("The baseline was timed on its samples, so --inputs has no use. Pass --samples.")
            return "The baseline was measured on samples of your own. Pass them again with --samples." * (
                not self.samples
            )
        if self.inputs is not None or self.baseline.tables["inputs"]["generated"].all():
            return ""
        if self.samples and options.get("samples") == 1:
            return ""
        return "The baseline was measured on inputs of your own. Pass them again with --inputs."

    def _find(self, result: Result, name: str, named: object) -> Path | None:
        wanted = result.meta.get("digests", {}).get(name)
        if named is not None and name == result.meta["model"]:
            file = Path(str(locate(named, "model", self.context.progress)))
            if wanted and digest_of(file) != wanted:
                raise PerflabError(
                    f"{label(named)!r} is not the model that the baseline measured: its contents differ."
                )
            return file
        for place in (name, *(folder / Path(name).name for folder in self.folders)) if wanted else ():
            with contextlib.suppress(PerflabError):
                if digest_of(file := Path(str(locate(place, "model", self.context.progress)))) == wanted:
                    return file
        return None

    def _race(self, model: object, variants: list[Variant], terms: Terms | None) -> Result:
        options, margin = self.baseline.meta["options"], min(self.threshold, _WIDEST_MARGIN)
        if options.get("prompts"):
            work = self.prompts, options["new_tokens"], self.tokenizer, self.context.progress, options["batch"]
            generation = GenerationPlan(model, variants, read_language(model, *work), self.budget, margin, terms)
            with not_relying():
                return race_plan(generation.checked(), self.context)
        table = self.baseline.tables["inputs"]
        made = table[table["generated"] & table["shape"].str.fullmatch(r"[\dx]+")].drop_duplicates("input")
        shapes: dict[str, Any] = dict(zip(made["input"], made["shape"], strict=True))
        load, samples = replace(load_of(self.baseline.meta["options"]), mix=0), self.samples
        plan = RacePlan(model_of(model), variants, self.inputs, shapes, self.budget, margin, terms, None, samples, load)
        with not_relying():
            return race_models(plan, self.context)


def check_races(new: Result | None, model: object, rematch: Rematch) -> Result:
    """`new` is the result to check. With None, the `model` is measured as the baseline was."""
    old, threshold, check = rematch.baseline, rematch.threshold, rematch.check
    stored = stored_rows(new, old, threshold, check) if new else []
    pairs = _pairs(old, new)
    if new is None and not pairs:
        raise PerflabError("None of the baseline's rows is of its own model, so a model can't be checked against it.")
    # What fails on the result's own terms stays so.
    own = stored_rows(new, old, math.inf, False) if new else []
    faults = {_setup_of(row) for row in own if not row["passed"]}
    then, raced = {row["variant"]: row for row in old.frame.to_dict("records")}, {}
    for title, (was, now) in pairs.items():
        if title not in faults and (race := rematch.side_by_side(was, new, now, model)):
            raced[title] = list(raced_rows(title, race, then[was], threshold, check))
    if new is None and (left := [title for title in pairs if title not in raced]):
        new = rematch.measure(model, left)
        stored = [row for row in stored_rows(new, old, threshold, check) if row["verdict"] != "gone"]
    rows = [*itertools.chain(*raced.values()), *(row for row in stored if _setup_of(row) not in raced)]
    subject = new or Result(old.kind, short_label(model), {}, {"versions": rematch.context.pool.versions})
    return check_times(subject, old, rows, threshold, rematch.notes, check, rematch.remarks)


def _setup_of(row: Mapping[str, Any]) -> str:
    return str(without_phase(pd.Series([row["variant"]]))[0][0])


def _pairs(old: Result, new: Result | None) -> dict[str, tuple[str, str]]:
    """The set-ups that can be raced again, by the name of their row. Of a tuning, that is the winner."""
    if old.kind not in OF_MODELS or "application" in old.meta:
        return {}
    was, now = (list(each.frame["variant"][: 1 if old.kind == "tune" else None]) for each in (old, new or old))
    if new is None:
        return {name: (name, name) for name in was if old.meta["variants"][name]["model"] == old.meta["model"]}
    if len(was) == len(now) == 1:
        return {" → ".join(dict.fromkeys(was + now)): (was[0], now[0])}
    return {name: (name, name) for name in now if name in was}
