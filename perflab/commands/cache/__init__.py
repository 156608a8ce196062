from typing import Annotated

from perflab.commands.shared.defining import command
from perflab.commands.shared.options import Name
from perflab.commands.syntax.definition import Option
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.result import Result


class CacheMeta(Meta):
    folder: str
    cap_bytes: float
    freed_bytes: int | None


@command(
    "%perflab cache",
    "%perflab cache --clear",
    kind=Kind(CacheMeta, ".view:cache_view", diff=Diff(keys=("kept",), figures=("size_bytes", "entries"))),
)
def cache(
    *,
    clear: Annotated[bool, Option("empty it, and end the idle workers", form="switch", flag="--clear")] = False,
    name: Name = None,
) -> Result:
    """Show what is kept from one model command to the next, or clear it."""
    from perflab.commands.cache.listing import list_cache

    return list_cache(clear)
