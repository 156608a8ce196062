"""A recording as a Result."""

from perflab.core.result import Result
from perflab.profiling.findings import caveats, findings
from perflab.profiling.profile import Profile
from perflab.profiling.recorder import Recording
from perflab.profiling.tables import all_tables
from perflab.profiling.tally import OTHER_THREADS


def summarise(recording: Recording, name: str, mode: str, distortion: str) -> Result:
    tables = all_tables(recording)
    profile = Profile(tables, recording.unit)
    meta = {"options": {"mode": mode}, "samples": recording.samples, "distortion": distortion, **recording.meta}
    if recording.unit == "s":
        totals = [tree.total for thread, tree in recording.tally.trees.items() if thread != OTHER_THREADS]
        meta |= {"wall_s": max(totals, default=0.0), "late_s": float(tables["stacks"]["late_s"].sum())}
    doubts, decisive = caveats(profile, meta, recording.tally.pruned)
    said = [*recording.caveats, *doubts, *(findings(profile, mode) if decisive else []), distortion]
    return Result("profile", name, tables, meta, said)
