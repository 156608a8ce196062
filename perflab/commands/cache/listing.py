"""What the cache holds, by kind."""

import pandas as pd

from perflab.core import units
from perflab.core.findings import caveats
from perflab.core.frames import TEXT
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.models.disk_cache import DiskCache
from perflab.models.memo import forget_private, memory_sizes
from perflab.workers.ready import end_servers, server_sizes

_KINDS = {
    "conversion": "converted models",
    "rewrite": "rewritten models",
    "graph": "executed graphs",
    "outputs": "reference outputs",
}
_COLUMNS = {"kept": TEXT, "place": TEXT, "entries": "int64", "size_bytes": "int64"}


def list_cache(clear: bool) -> Result:
    disk = DiskCache()
    frame, freed = _table(disk), None
    findings = caveats(
        "cache unused",
        "The cache's folder is a link, or open to other users, so it is not used. Remove it, or set PERFLAB_CACHE.",
    ) * (disk.folder.exists() and not disk.is_private())
    if clear:
        disk.shrink(0)
        forget_private()
        end_servers()
        before, frame = frame["size_bytes"].sum(), _table(disk)
        freed, left = (
            max(0, int(before - frame["size_bytes"].sum())),
            int(frame.loc[frame["place"] == "disk", "entries"].sum()),
        )
        stays = f"A command that is running elsewhere still holds {units.counted(left, 'model')}."
        findings += caveats("in use", stays) * bool(left)
    meta = {"cap_bytes": disk.cap, "freed_bytes": freed, "folder": without_home(str(disk.folder))}
    return Result("cache", "cleared" if clear else "contents", {"cache": frame}, meta, list(findings))


def _table(disk: DiskCache) -> pd.DataFrame:
    sizes: dict[tuple[str, str], list[int]] = {(words, "disk"): [] for words in _KINDS.values()}
    for entry in disk.entries():
        sizes.setdefault((_KINDS.get(entry.kind, "facts about models"), "disk"), []).append(entry.file_bytes)
    sizes["outputs on your own inputs", "memory"] = memory_sizes()
    sizes["ready workers", "memory"] = server_sizes()
    rows = [(*key, len(each), sum(each)) for key, each in sizes.items()]
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
