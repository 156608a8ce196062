"""What changed between two stored size results, of which only the largest rows are known."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perflab.binary.rollup import AMOUNTS, BASE_AMOUNTS, REST, finished, ranked
from perflab.core import units
from perflab.core.findings import as_findings, caveats
from perflab.core.paths import clipped
from perflab.core.result import Result

_LONGEST_NAME = 80
ONE_IS_STRIPPED = "Only one side is stripped, so a symbol can seem added or removed when only its name is."


def diff_sizes(a: Result, b: Result) -> Result:
    """The frame is that of `size` with a base. Its changes add up to the change of the whole.

    A row that one side lists may lie in the other's rest. Its size there is then missing, and its change is the least
    that is certain; what is not goes to the rest.
    """
    keys = ("by", "groups", "depth")
    alike = all(a.meta["options"][key] == b.meta["options"][key] for key in keys)
    levels = a.meta["options"]["by"] if alike else ["section"]
    frame, limits = _compared(a, b, levels, "rows" if alike else "sections")
    tables, findings = {"rows": frame}, list(_gaps(a, b))
    if not alike:
        findings += caveats("unread", "The two were broken down in different ways, so they are compared by section.")
    findings += change_findings(frame)
    if limits:
        findings += caveats(
            "unlisted",
            f"Not every row was stored: one of up to {units.size(max(limits))} may be in {REST}, and where only one "
            "side lists a row, its change is the least it can be, and the remainder is in that of the rest. "
            "For every row, raise --top or use `size --base`.",
        )
    meta = {"options": b.meta["options"] | {"by": levels}, "base": a.name}
    meta |= {name: b.meta[name] for name in AMOUNTS[:2]} | {f"base_{name}": a.meta[name] for name in AMOUNTS[:2]}
    if "leads_with" in b.meta and all("files" in each.tables for each in (a, b)):
        tables["file_changes"], meta["leads_with"] = _compared(a, b, ["file"], "files")[0], "file"
    return Result("diff", "", tables, meta, findings)


def _gaps(a: Result, b: Result) -> Iterator[str]:
    """What was not read on either side is not known to be unchanged."""
    for side, result in (("earlier", a), ("later", b)):
        unread = (each for each in as_findings(result.findings) if each.kind == "unread")
        yield from caveats("unread", *(f"In the {side} one: {each}" for each in unread))
    if {a.meta.get("stripped"), b.meta.get("stripped")} == {True, False}:
        yield from caveats("unread", ONE_IS_STRIPPED)


def _compared(a: Result, b: Result, levels: list[str], table: str) -> tuple[pd.DataFrame, list[int]]:
    """The rows that changed and, for each side that has a rest, the most that one row in it can take."""
    (old, old_limit), (new, new_limit) = (_listed(each, levels, table) for each in (a, b))
    rows = new.merge(old.rename(columns=dict(zip(AMOUNTS, BASE_AMOUNTS, strict=True))), how="outer", on=levels)
    unlisted = {}
    for side, other, limit in ((AMOUNTS, BASE_AMOUNTS, new_limit), (BASE_AMOUNTS, AMOUNTS, old_limit)):
        missing = rows[side[0]].isna()
        unlisted[side] = missing & (limit is not None)
        for name, counterpart in zip(side, other, strict=True):
            # As near to the other side as it can be, so that no change is claimed that may not be one.
            nearest = 0 if limit is None else rows[counterpart].clip(upper=limit if name == side[0] else None)
            rows[name] = rows[name].where(~missing, nearest)
    rows = rows.astype(dict.fromkeys(AMOUNTS + BASE_AMOUNTS, "int64"))
    chosen = ranked(rows)
    frame = rows.iloc[chosen]
    totals = {name: b.frame[name].sum() for name in AMOUNTS} | {f"base_{name}": a.frame[name].sum() for name in AMOUNTS}
    rest = {name: total - frame[name].sum() for name, total in totals.items()}
    if any(rest.values()) or old_limit is not None or new_limit is not None:
        frame = pd.concat([frame, pd.DataFrame([dict.fromkeys(levels, REST) | rest])])
    frame = finished(frame, levels)
    for side, status in ((AMOUNTS, "shrank or removed"), (BASE_AMOUNTS, "grew or added")):
        if len(unsure := np.flatnonzero(unlisted[side].to_numpy()[chosen])):
            # What was assumed for these rows is in that side's rest.
            frame.loc[len(frame) - 1, list(side)] += frame.loc[unsure, list(side)].sum()
            frame[list(side)] = frame[list(side)].astype("float64")
            frame.loc[unsure, [*side, "vm_change_bytes"]] = np.nan
            frame.loc[len(frame) - 1, "vm_change_bytes"] = np.nan
            frame.loc[unsure, "status"] = status
    frame["share"] = frame["file_bytes"] / (b.meta["file_bytes"] or 1)
    return frame, [limit for limit in (old_limit, new_limit) if limit is not None]


def change_findings(frame: pd.DataFrame) -> Iterator[str]:
    for status in ("added", "removed"):
        if len(rows := frame[frame["status"] == status]):
            name = rows["label"].iloc[0]
            name = clipped(name, _LONGEST_NAME)
            size = units.size(abs(rows["change_bytes"].sum()))
            count = units.counted(len(rows), "listed row was", "listed rows were")
            yield f"{count} {status}, with {size}. The largest is {name}."


def _listed(result: Result, levels: list[str], table: str) -> tuple[pd.DataFrame, int | None]:
    """The rows that it lists, and the most that one in its rest can take; None if it has no rest."""
    frame = result.tables[table]
    rest = frame[levels[0]] == REST
    rows = frame.loc[~rest & (frame[list(AMOUNTS)].sum(axis=1) > 0), [*levels, *AMOUNTS]]
    if not rest.any():
        return rows, None
    return rows, result.meta["rest_largest_bytes"] if table == "rows" else int(rows["file_bytes"].min())
