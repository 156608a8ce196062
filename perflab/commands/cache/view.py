"""The view of a `cache` result."""

from perflab.core import units
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Layout


def cache_view(result: Result) -> Layout:
    frame, cap, freed = result.frame, result.meta["cap_bytes"], result.meta["freed_bytes"]
    used = units.size(frame.loc[frame["place"] == "disk", "size_bytes"].sum())
    lead = f"The cache takes {used} of the {units.size(cap)} that it may." if cap else "The cache is switched off."
    table = frame_table(frame, {"kept": "kept", "place": "place", "entries": "entries", "size_bytes": "size"}, 20)
    return Layout([], lead if freed is None else f"Cleared {units.size(freed)}. {lead}", [table])
