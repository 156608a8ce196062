"""The view of a `cache` result."""

from perflab.core import units
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Layout


def cache_view(result: Result) -> Layout:
    frame, cap, freed = result.frame, result.meta["cap_bytes"], result.meta["freed_bytes"]
    used = units.size(frame.loc[frame["place"] == "disk", "size_bytes"].sum())
    lead = f"The cache holds {used} on disk" + (
        f", and its cap is {units.size(cap)}." if cap else ", and is switched off."
    )
    table = frame_table(frame, {"kept": "kept", "place": "place", "entries": "entries", "size_bytes": "size"}, 20)
    return Layout(
        [result.meta["folder"]],
        lead if freed is None else f"Freed {units.size(freed)} of disk and memory. {lead}",
        [table],
    )
