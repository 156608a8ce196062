"""A recording as a Result."""

import pandas as pd

from perflab.core import units
from perflab.core.result import Result
from perflab.profiling.hiding import users_part
from perflab.profiling.record import Recording
from perflab.profiling.tables import functions_table, stacks_table

_BRIEF_S = 0.02
_NOTABLE_SHARE = 0.1


def summarise(recording: Recording, name: str, mode: str) -> Result:
    threads = []
    seen: dict[str, int] = {}
    for thread in sorted(recording.threads, key=lambda thread: not thread.owner):
        root = users_part(thread)
        if root is not None:
            seen[thread.name] = seen.get(thread.name, 0) + 1
            threads.append((thread.name + (f" ({seen[thread.name]})" if seen[thread.name] > 1 else ""), root))
    stacks = stacks_table(threads, counted=recording.samples is None)
    by_thread = stacks.groupby("thread", sort=False, as_index=False).agg(total_s=("self_s", "sum"))
    meta = {
        "options": {"mode": mode},
        "wall_s": float(by_thread["total_s"].max()) if len(by_thread) else 0.0,
        "samples": recording.samples,
    }
    tables = {"functions": functions_table(stacks), "stacks": stacks, "threads": by_thread}
    return Result("profile", name, tables, meta, _findings(stacks, by_thread, recording.samples))


def _findings(stacks: pd.DataFrame, threads: pd.DataFrame, samples: int | None) -> list[str]:
    findings = []
    total = stacks["self_s"].sum()
    late = stacks["late_s"].sum()
    if samples is None:
        findings.append(
            "Counting calls slows each one, so many small calls look dearer than they are. "
            "Trust the counts here, and --mode sample for the times."
        )
    elif not total or threads["total_s"].max() < _BRIEF_S:
        findings.append(
            "This ran too briefly to sample: shares need at least 20 ms of work. "
            "Use --mode calls, which records every call."
        )
    elif late > _NOTABLE_SHARE * total:
        findings.append(
            f"For {units.percent(late / total)} of the time no sample could be taken, because native code "
            "held the GIL or the machine was busy. That time is credited to what ran when sampling resumed, "
            "which is usually the caller. Use --mode calls to see the native call itself."
        )
    if len(threads) > 1:
        findings.append(
            f"{len(threads)} threads ran, and each one's time counts, waiting included, "
            "so the rows add up to more than the elapsed time."
        )
    return findings
