"""The views of an `ops` result, and of the difference between two."""

import itertools
from dataclasses import replace
from typing import Any

import pandas as pd

from perflab.core import units
from perflab.core.environment import engine_in_words
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Cell, Column, Layout, Table

MOST_ROWS = 12
_MOST_MODULES = 30
_LEAST_OVERHEAD = 0.85
_UNSTEADY = "A profiler can't make a run faster, so the machine's pace changed, and these times are rough."
_PHASES = {"prompt": "A prompt of {prompt_tokens:,} tokens", "decoding": "A step of decoding"}
_RATES = {"flops_per_s": "FLOP/s", "bytes_per_s": "memory rate"}
_TYPES = {"op": "operator", "nodes": "nodes", "calls": "calls", "per_run_s": "a run", "share": "share"}
_TYPES |= {"mean_s": "mean", "min_s": "min", "max_s": "max", "flops": "FLOPs a run", **_RATES}
_NODES = {"node": "node", "op": "operator", "mean_s": "mean", "share": "share", "shapes": "shapes"}
_NODES |= {"flops": "FLOPs", "bytes": "bytes", "flops_per_s": "FLOP/s"}
_MODULES = {"module": "module", "per_run_s": "a run", "share": "share", "flops": "FLOPs a run"}
_VARIANTS = {"variant": "variant", "engine": "engine", "unprofiled_s": "unprofiled", "profiled_s": "profiled"}
_VARIANTS |= {"overhead": "ratio", "operators_s": "in operators", "outside_s": "outside them"}


def ops_view(result: Result) -> Layout:
    variants = result.tables["variants"]
    good = list(variants[variants["runs"] > 0].itertuples())
    blocks: list[Block] = []
    sentences = []
    phases = [list(own) for _, own in itertools.groupby(good, lambda each: getattr(each, "phase", ""))]
    for base, each in ((first, each) for first, *others in phases for each in others):
        changes = _of(result, "side_by_side", each.variant)
        blocks.append(_changes(changes, base.variant, each.variant))
        sentences.append(_largest_change(changes, base.variant, each.variant))
    for each in good:
        whose = f" of {each.variant!r}" if len(variants) > 1 else ""
        title = f"Types{whose}" * (len(variants) > 1 and len(good) > 1)
        types = frame_table(_of(result, "types", each.variant), _TYPES, MOST_ROWS, title)
        blocks.append(replace(types, folded=len(good) > len(phases)))
        if (nodes := _of(result, "nodes", each.variant))["node"].notna().any():
            blocks.append(frame_table(nodes, _NODES, MOST_ROWS, f"Nodes{whose}"))
        if "modules" in result.tables:
            tree = _of(result, "modules", each.variant)
            largest = tree.loc[tree["total_s"].nlargest(_MOST_MODULES).index].sort_index()
            note = f"The {_MOST_MODULES} dearest of {len(tree):,}. " * (len(tree) > _MOST_MODULES)
            blocks.append(
                frame_table(largest, _MODULES, _MOST_MODULES, f"Modules{whose}", f"{note}Each includes its parts.")
            )
    note = "The first two are a run's median time, and the last two its mean."
    blocks.append(frame_table(variants, _VARIANTS, len(variants), "The profiler's overhead", note))
    for each in good if len(good) == len(phases) else ():
        for top in _of(result, "types", each.variant)[:1].itertuples():
            said = f"{top.op} takes {units.percent(top.share)} of the operators' time."
            if hasattr(each, "phase"):
                phase = _PHASES[each.phase].format(**result.meta["options"])
                said = f"{phase} takes {units.seconds(each.unprofiled_s, 2)}: {said}"
            sentences.append(said)
    samples = result.meta.get("options", {}).get("samples", 0)
    setups = result.meta.get("variants", {}).values() or [{"engine": name} for name in variants["engine"]]
    engines = ", ".join(dict.fromkeys(engine_in_words(setup, result.meta["versions"]) for setup in setups))
    return Layout(
        [engines, units.counted(good[0].runs, "run") + f" over {samples:,} samples" * (samples > 1)],
        " ".join([*sentences, _overhead(good)]),
        blocks,
        doubts=[
            *(f"{name!r} failed." for name in variants.loc[variants["runs"] == 0, "variant"].unique()),
            *[_UNSTEADY] * any(each.overhead < _LEAST_OVERHEAD for each in good),
        ],
    )


def ops_diff_view(result: Result) -> Layout:
    a, b = side_names(result)
    return Layout(["operators, for one run"], _largest_change(result.frame, a, b), [_changes(result.frame, a, b)])


def side_names(diff: Result) -> tuple[str, str]:
    a, b = diff.meta["a"]["name"], diff.meta["b"]["name"]
    return (a, b) if a != b else ("before", "after")


def _of(result: Result, table: str, variant: str) -> pd.DataFrame:
    return result.tables[table][result.tables[table]["variant"] == variant]


def _overhead(variants: list[Any]) -> str:
    if len(variants) > 1:
        ratios = ", ".join(f"{each.overhead:.2f}x for {each.variant!r}" for each in variants)
        return f"The profiler's overhead against an unprofiled run is {ratios}."
    only = variants[0]
    plain = units.seconds(only.unprofiled_s)
    return f"A run takes {plain} unprofiled, and the profiler's overhead is {only.overhead:.2f}x."


def _signed(seconds: float) -> str:
    return f"{'+' * (seconds > 0)}{units.seconds(seconds)}"


def _largest_change(changes: pd.DataFrame, a: str, b: str) -> str:
    if changes.empty:
        return ""
    before, after = (units.seconds(changes[side].sum()) for side in ("before_s", "after_s"))
    sides = {"saving": changes[changes["change_s"] < 0], "loss": changes[changes["change_s"] > 0]}
    largest = [
        f" The largest {kind} is in {top.op} ({_signed(top.change_s)})."
        for kind, rows in sides.items()
        for top in rows[:1].itertuples()
    ]
    return f"Operators take {before} a run in {a!r} and {after} in {b!r}.{''.join(largest)}"


def _changes(changes: pd.DataFrame, a: str, b: str) -> Table:
    figures = changes[["calls_before", "calls_after", "before_s", "after_s", "change_s"]]
    rows = [(op, *row) for op, row in zip(changes["op"][:MOST_ROWS], figures.values.tolist(), strict=False)]
    if len(rest := figures[MOST_ROWS:]):
        rows.append((f"{len(rest)} more", *rest.sum().tolist()))
    ops, calls_before, calls_after, before, after, change = zip(*rows, ("all", *figures.sum().tolist()), strict=True)
    largest = max(map(abs, change)) or 1
    return Table(
        [
            Column.of("operator", list(ops), numeric=False, code=True),
            Column.of(
                "calls a run",
                [f"{x:g}" if x == y else f"{x:g} → {y:g}" for x, y in zip(calls_before, calls_after, strict=True)],
            ),
            Column.of(a, [units.seconds(each) for each in before]),
            Column.of(b, [units.seconds(each) for each in after]),
            Column("change", [Cell(_signed(each), bar=abs(each) / largest) for each in change]),
        ]
    )
