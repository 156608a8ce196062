"""One race of the baseline and of each removal, made into a row for each pass."""

import time
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from perflab.commands.ablate.removals import OURS, Removal, Survey
from perflab.core import units
from perflab.core.findings import advice
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.runner.context import Context
from perflab.runner.fixture import prepare_fixture
from perflab.runner.plan import RacePlan
from perflab.runner.results import race_result
from perflab.timing.measurements import Failure, Measurements
from perflab.timing.outcome import Outcome, against_the_clock
from perflab.timing.process_races import DeadlineRace

_TIMED_LOADS = 2
_RACED = ("ratio", "ratio_low", "ratio_high", "verdict", "median_s", "max_error", "error_limit", "outputs", "workers")
_KINDS = {
    "pass": TEXT,
    "owner": TEXT,
    **dict.fromkeys(_RACED, "float64"),
    "verdict": TEXT,
    "outputs": TEXT,
    "workers": "int64",
    **dict.fromkeys(("rewrites", "nodes_change", "load_change_s", "peak_rss_change_bytes"), "float64"),
    "same_graph": "bool",
    "taken_over_by": TEXT,
    "against": TEXT,
    "description": TEXT,
}


def ablate_model(plan: RacePlan, context: Context) -> Result:
    """The plan's budget is wall time. An interrupt carries what there is."""
    began = time.monotonic()
    fixture = prepare_fixture(plan, context)
    survey = Survey(context.cache, [fixture.enter(plan.variants[0]).variant])
    survey.take()
    removals = [*survey.singles, *survey.teams]
    members = {base.name: fixture.ready(base) for base in survey.bases}
    members |= {each.variant.name: (fixture.enter if each.fault else fixture.ready)(each.variant) for each in removals}
    context.pool.shut_down()
    measurements = Measurements(
        list(members), by_process=True, against={each.variant.name: each.base.name for each in removals}
    )
    measurements.alike = True
    measurements.failures |= {each.variant.name: Failure(each.fault) for each in removals if each.fault}
    group = fixture.group(members, measurements, _TIMED_LOADS)
    outcome = Outcome(measurements, plan.budget, plan.margin)

    def result() -> Result:
        race = race_result("ablate", outcome, group, fixture)
        return _ablation_result(race, survey, measurements, plan.budget, time.monotonic() - began)

    # More process runs would only measure noise where the engine executes the same graph.
    brief = [each.variant.name for each in removals if each.same_graph]
    left_s = plan.budget - (time.monotonic() - began) if removals else 0
    with outcome.watch(result, context.progress):
        DeadlineRace(measurements, group, left_s, plan.margin, context.progress.show, brief).run()
    return result()


def _ablation_result(race: Result, survey: Survey, measurements: Measurements, budget: float, took_s: float) -> Result:
    raced = race.frame.set_index("variant")
    passes, teams = (_table(removals, raced, survey) for removals in (survey.singles, survey.teams))
    others = {name: table for name, table in race.tables.items() if name not in ("summary", "changes")}
    tables = {"passes": passes, "together": teams, "variants": race.frame, **others}
    own = advice("passes", *_findings(passes, teams, raced, survey))
    findings = [*own, *against_the_clock(race.findings, measurements, took_s, budget)]
    return replace(race, tables=tables, meta=race.meta | {"wall_s": took_s}, findings=findings)


def _table(removals: list[Removal], raced: pd.DataFrame, survey: Survey) -> pd.DataFrame:
    """The pass that is missed most comes first."""
    rows = []
    for each in removals:
        own, base = raced.loc[each.variant.name], raced.loc[each.base.name]
        owner, rewrites, description = survey.about[each.passes[0]]
        alone = len(each.passes) == 1
        rows.append(
            {
                "pass": " + ".join(each.passes),
                "owner": owner,
                **{column: own[column] for column in _RACED},
                "rewrites": rewrites if alone else None,
                "nodes_change": each.nodes_change,
                "load_change_s": own["load_s"] - base["load_s"],
                "peak_rss_change_bytes": own["peak_rss_bytes"] - base["peak_rss_bytes"],
                "same_graph": each.same_graph,
                "taken_over_by": ", ".join(each.heirs),
                "against": each.base.name,
                "description": description if alone else "",
            }
        )
    table = pd.DataFrame(rows, columns=list(_KINDS)).astype(_KINDS)
    return table.sort_values("ratio", ascending=False, kind="stable", ignore_index=True)


def _findings(passes: pd.DataFrame, teams: pd.DataFrame, raced: pd.DataFrame, survey: Survey) -> Iterator[str]:
    base = survey.bases[0]
    if base.engine.name not in set(passes["owner"]):
        reports = survey.cache.graph(base, thorough=True).passes
        switchable = [each for each in reports if each.switchable]
        if not switchable:
            yield f"{base.engine.name} has no switch for any of its passes. `tune` tries its options."
        elif not any(each.enabled for each in switchable):
            yield f"{base.engine.name} runs no pass at this level. Try --level {base.engine.levels[-1]}."
    for row in passes[(passes["verdict"] == "faster") & (passes["against"] == base.name)].to_dict("records"):
        yield f'The model is faster without {row["pass"]}. To confirm it: run MODEL --vs "--off {row["pass"]}".'
    for row in passes[passes["taken_over_by"] != ""].to_dict("records"):
        heirs = row["taken_over_by"].replace(", ", " and ")
        wanted = {row["pass"], *row["taken_over_by"].split(", ")}
        team = [each for each in teams.to_dict("records") if wanted <= set(each["pass"].split(" + "))][:1]
        tried = [f" With {each['pass']} off, the verdict is {each['verdict']}." for each in team]
        yield f"Without {row['pass']}, {heirs} take{'s' * (' and ' not in heirs)} over.{''.join(tried)}"
    if OURS in raced.index:
        yield (
            "perflab's passes were switched off from a model that had all the standard ones. Against "
            f"{base.name!r}, that model's verdict is {raced.loc[OURS, 'verdict']}."
        )
    doubtful = passes[(passes["verdict"] == "unclear") & ~passes["same_graph"]].dropna(subset="ratio_high")
    if len(doubtful):
        most = max(doubtful["ratio_high"].max() - 1, 1 - doubtful["ratio_low"].min())
        several = bool(raced["threads"].iloc[0] > 1)
        bound = f"No unclear pass changes the time by more than {units.percent(most)}. " * bool(most < 0.5)
        yield f"{bound}A larger --budget narrows the intervals{', and so does --threads 1' * several}."
    yield from survey.notes
