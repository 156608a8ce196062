"""Listings and trends as frames."""

from collections.abc import Sequence

import pandas as pd

from perflab.core.frames import TEXT
from perflab.store.entries import Entry
from perflab.store.headlines import Headline

_TIME = "datetime64[us, UTC]"


def entries_frame(entries: Sequence[Entry]) -> pd.DataFrame:
    kinds = {"id": TEXT, "name": TEXT, "kind": TEXT, "created": _TIME, "model": TEXT, "notes": TEXT}
    rows = [(each.id, each.name, each.kind, each.created, each.model, each.notes) for each in entries]
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def trend_frame(entries: Sequence[Entry]) -> pd.DataFrame:
    """A row for each headline of each result. Times are in `value_s`, and sizes in `value_bytes`."""
    rows = [(entry.id, entry.created, *each) for entry in entries for each in entry.headlines]
    table = pd.DataFrame(rows, columns=["id", "created", *Headline._fields])
    value, timed = table["value"].astype(float), table["unit"] == "s"
    return (
        table[["id", "created", "label"]]
        .astype({"id": TEXT, "created": _TIME, "label": TEXT})
        .assign(
            value_s=value.where(timed),
            low_s=table["low"].astype(float),
            high_s=table["high"].astype(float),
            value_bytes=value.where(~timed),
            verdict=table["verdict"].astype(TEXT),
        )
    )
