"""What changed between two stored size results, of which only the largest rows are known."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perflab.binary.rollup import AMOUNTS, BASE_AMOUNTS, REST, finished, ranked
from perflab.core import units
from perflab.core.paths import clipped
from perflab.core.result import Result

_LONGEST_NAME = 80


def diff_sizes(a: Result, b: Result) -> Result:
    """The frame is that of `size` with a base. Its changes add up to the change of the whole.

    A row that one side lists may lie in the other's rest. Its size there is then missing, and its change is the least
    that is certain; what is not goes to the rest.
    """
    keys = ("by", "groups", "depth")
    alike = all(a.meta["options"][key] == b.meta["options"][key] for key in keys)
    levels = a.meta["options"]["by"] if alike else ["section"]
    (old, old_limit), (new, new_limit) = (_listed(each, levels, alike) for each in (a, b))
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
    findings = [] if alike else ["The two were broken down in different ways, so they are compared by section."]
    for side, status in ((AMOUNTS, "shrank or removed"), (BASE_AMOUNTS, "grew or added")):
        if len(unsure := np.flatnonzero(unlisted[side].to_numpy()[chosen])):
            # What was assumed for these rows is in that side's rest.
            frame.loc[len(frame) - 1, list(side)] += frame.loc[unsure, list(side)].sum()
            frame[list(side)] = frame[list(side)].astype("float64")
            frame.loc[unsure, [*side, "vm_change_bytes"]] = np.nan
            frame.loc[len(frame) - 1, "vm_change_bytes"] = np.nan
            frame.loc[unsure, "status"] = status
    frame["share"] = frame["file_bytes"] / (b.meta["file_bytes"] or 1)
    findings += change_findings(frame)
    if limits := [limit for limit in (old_limit, new_limit) if limit is not None]:
        findings.append(
            f"Not every row was stored: one of up to {units.size(max(limits))} may be in {REST}, and where only one "
            "side lists a row, its change is the least it can be, and the remainder is in that of the rest. "
            "For every row, raise --top or use `size --base`."
        )
    meta = {"options": b.meta["options"] | {"by": levels}, "base": a.name}
    meta |= {name: b.meta[name] for name in AMOUNTS[:2]} | {f"base_{name}": a.meta[name] for name in AMOUNTS[:2]}
    return Result("diff", "", {"rows": frame}, meta, findings)


def change_findings(frame: pd.DataFrame) -> Iterator[str]:
    for status in ("added", "removed"):
        if len(rows := frame[frame["status"] == status]):
            name = rows["label"].iloc[0]
            name = clipped(name, _LONGEST_NAME)
            size = units.size(abs(rows["change_bytes"].sum()))
            count = units.counted(len(rows), "listed row was", "listed rows were")
            yield f"{count} {status}, with {size}. The largest is {name}."


def _listed(result: Result, levels: list[str], main: bool) -> tuple[pd.DataFrame, int | None]:
    """The rows that it lists, and the most that one in its rest can take; None if it has no rest."""
    frame = result.frame if main else result.tables["sections"]
    rest = frame[levels[0]] == REST
    rows = frame.loc[~rest & (frame[list(AMOUNTS)].sum(axis=1) > 0), [*levels, *AMOUNTS]]
    if not rest.any():
        return rows, None
    return rows, result.meta["rest_largest_bytes"] if main else int(rows["file_bytes"].min())
