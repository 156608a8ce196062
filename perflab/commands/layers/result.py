"""The tables and findings of `layers`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perflab.accuracy.comparison import Comparison
from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.commands.layers.comparing import Pair, Side, first_divergence, gap_before, only_hands_on
from perflab.commands.layers.recording import INPUT, Recorded
from perflab.core import units
from perflab.core.findings import Finding, advice, caveats, faults, notes
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.graph.rows import NodeRow
from perflab.graph.table import graph_table
from perflab.models.sources import label, short_label
from perflab.models.variants import Variant
from perflab.runner.checking.terms import Terms
from perflab.runner.fixture import Fixture
from perflab.store.entries import finite
from perflab.workloads.inputs.feed import feed_findings
from perflab.workloads.inputs.shapes import show_shape

_TENSORS = {"tensor": TEXT, "other_tensor": TEXT, "node": TEXT, "op": TEXT, "error": float, "rms_error": float}
_TENSORS |= {
    "added_error": float,
    "other_node": TEXT,
    "other_op": TEXT,
    "shape": TEXT,
    "matched_by": TEXT,
    "module": TEXT,
}
_RANGES = {"model": TEXT, "tensor": TEXT, "node": TEXT, "op": TEXT, "largest": float, "trouble": TEXT}
_WHOSE = ("first", "second")
_LEAST, _MOST = float(np.finfo(np.float16).smallest_normal), float(np.finfo(np.float16).max)
_FEW_MATCHED = 0.2


@dataclass(frozen=True)
class Compared:
    """`outputs` is of the models as they really run, and `case` says on which input if that was not the plain one.

    `accuracy` is what the user's metric makes of all the samples.
    """

    ours: Side
    theirs: Side
    pairs: Mapping[int, Pair]
    outputs: Comparison
    precision: str
    case: str
    output_names: Sequence[str]
    accuracy: str = ""


def layers_result(compared: Compared, fixture: Fixture, second: Variant, terms: Terms) -> Result:
    plan, records, pairs, found = fixture.plan, compared.ours.records, compared.pairs, compared.outputs
    place = first_divergence(pairs, compared.precision, None if terms.metric else terms.tolerance, found.differs)
    gap, upstream = ([], math.nan) if place is None else (gap_before(place, records, pairs), pairs[place].upstream)
    if place is not None and gap and only_hands_on(records[place], compared.theirs.records[pairs[place].other]):
        place, gap = gap[0], []
    frame, ranges = _tensors(compared, place), _ranges(compared)
    odd = [side.first_odd() for side in (compared.ours, compared.theirs)]
    count = sum(each.tensor.op != INPUT for each in records)
    meta = {
        "model": label(plan.model),
        "other": {"model": label(second.model), **second.describe()},
        "first": None if place is None else records[place].tensor.name,
        "upstream_error": finite(upstream),
        "first_not_finite": {
            whose: each[0].tensor.name if each else None for whose, each in zip(_WHOSE, odd, strict=True)
        },
        "outputs": found.status,
        "max_error": finite(found.error),
        "case": compared.case,
        "accuracy": compared.accuracy,
        "tensors": count,
        "precision": compared.precision,
        "versions": fixture.context.pool.versions,
        "options": {"tolerance": finite(found.limit), "samples": len(fixture.samples or ())},
    }
    findings: list[str] = [*_odd_findings(odd), *_range_findings(ranges), *_coverage(compared, frame, count, second)]
    findings += _gap_findings([records[each] for each in gap])
    findings += [] if fixture.samples else feed_findings([fixture.feed])
    findings += notes("converted", *fixture.context.cache.staging.notes)
    other = short_label(second.model)
    name = " against ".join(dict.fromkeys([short_label(plan.model), other]))
    return Result("layers", name, {"tensors": frame, "float16": ranges, "graph": _graph(compared)}, meta, findings)


def _tensors(compared: Compared, first: int | None) -> pd.DataFrame:
    """The pairs, and the first divergence even if it has no counterpart."""
    rows: list[tuple[object, ...]] = []
    for place, record in enumerate(compared.ours.records):
        own, shape = record.tensor, show_shape(record.shape)
        if (pair := compared.pairs.get(place)) is not None and own.op != INPUT:
            other, errors = compared.theirs.records[pair.other].tensor, (pair.error, pair.rms, pair.added)
            rows.append(
                (own.name, other.name, own.node, own.op, *errors, other.node, other.op, shape, pair.how, own.module)
            )
        elif place == first:
            rows.append(
                (own.name, None, own.node, own.op, math.inf, math.inf, 0.0, None, None, shape, None, own.module)
            )
    return pd.DataFrame(rows, columns=list(_TENSORS)).astype(_TENSORS)


def _ranges(compared: Compared) -> pd.DataFrame:
    """Of the second model, only what the first doesn't show, and not the sums and scales of integer kernels."""
    rows, seen = [], set[int]()
    for whose, side in zip(
        _WHOSE, (compared.ours, compared.theirs)[: 1 + (compared.precision != "int8")], strict=False
    ):
        for place, each in enumerate(side.records):
            trouble = "too large" if each.peak > _MOST else "too small" if 0 < each.peak < _LEAST else ""
            if (
                each.is_float
                and each.dtype != "float16"
                and trouble
                and not (side is compared.theirs and place in seen)
            ):
                rows.append((whose, each.tensor.name, each.tensor.node, each.tensor.op, each.peak, trouble))
                seen |= {compared.pairs[place].other} if side is compared.ours and place in compared.pairs else set()
    return pd.DataFrame(rows, columns=list(_RANGES)).astype(_RANGES)


def _graph(compared: Compared) -> pd.DataFrame:
    records = compared.ours.records
    forms = [f"{each.dtype}[{','.join(map(str, each.shape))}]" for each in records]

    def row(each: Recorded, form: str) -> NodeRow:
        own, shapes = each.tensor, " → ".join(filter(None, [", ".join(forms[n] for n in each.sources), form]))
        return NodeRow(
            own.node,
            own.op,
            own.module,
            " ".join(map(str, each.sources)),
            own.name,
            shapes,
            own.attributes,
            own.precision,
        )

    errors = [compared.pairs[place].error if place in compared.pairs else math.nan for place in range(len(records))]
    return graph_table({"": list(map(row, records, forms))}).assign(error=errors)


def _where(record: Recorded) -> str:
    own = record.tensor
    return f"the input {own.name!r}" if own.op == INPUT else f"{own.name!r}, from {own.op} {own.node!r}"


def _odd_findings(odd: list[tuple[Recorded, bool] | None]) -> Iterator[Finding]:
    for whose, each in zip(_WHOSE, odd, strict=True):
        if each and each[1]:
            yield from faults("not finite", f"In the {whose} model, the first {each[0].odd} is in {_where(each[0])}.")
        elif each:
            yield from notes(
                "not finite", f"In the {whose} model, {_where(each[0])}, holds {each[0].odd}, which reaches no output."
            )


def _range_findings(ranges: pd.DataFrame) -> Iterator[Finding]:
    limits = {
        "too large": f"values over {_MOST:,.0f}",
        "too small": f"no value over {_LEAST:.1g}",
    }
    for trouble, rows in ranges.groupby("trouble", sort=False):
        first = rows.iloc[0]
        yield from advice(
            "float16",
            f"{units.counted(len(rows), 'tensor is', 'tensors are')} {trouble} for float16, "
            f"with {limits[str(trouble)]}. The first is {first['tensor']!r}, from {first['op']}, "
            f"at {first['largest']:.2g}.",
        )


def _gap_findings(gap: Sequence[Recorded]) -> Iterator[Finding]:
    if gap:
        yield from caveats(
            "gap",
            f"Just before the divergence, {units.counted(len(gap), 'tensor has', 'tensors have')} no counterpart in "
            f"the second model, so the cause may lie there. The first is {_where(gap[0])}.",
        )


def _coverage(compared: Compared, frame: pd.DataFrame, count: int, second: Variant) -> Iterator[Finding]:
    inner = frame[~frame["tensor"].isin(compared.output_names)]
    for whose, side in zip(_WHOSE, (compared.ours, compared.theirs), strict=True):
        if all(each.tensor.op in (INPUT, "output") for each in side.records):
            yield from caveats(
                "not seen", f"The {whose} model's engine shows no inner tensors, so only outputs were compared."
            )
            return
    if len(inner) < _FEW_MATCHED * (count - len(compared.output_names)):
        yield from caveats(
            "few matched", f"Only {len(frame):,} of {count:,} tensors have a counterpart, so the cause may lie earlier."
        )
    seen = frame.loc[frame["tensor"].isin(compared.output_names), "error"].max()
    if compared.outputs.differs and not seen > max(EXACT_TOLERANCE, min(compared.outputs.error, 1) / 10):
        yield from caveats(
            "hidden",
            f"With every tensor shown, the outputs differ by only {seen:.2g}. That keeps "
            f"{second.engine.name} from fusing operators, so one of its fusions is the cause. `bisect` finds which.",
        )
