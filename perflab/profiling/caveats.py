"""What one profile missed, and which mode sees it."""

from typing import Any

from perflab.core import units
from perflab.profiling.profile import Profile, named

_BRIEF_S = 0.02
_FEWEST_NATIVE_SAMPLES = 10
_NOTABLE_SHARE = 0.1


def caveats(profile: Profile, meta: dict[str, Any], pruned: bool) -> tuple[list[str], bool]:
    """Also gives whether there is enough in the profile to draw conclusions from."""
    mode, threads = meta["options"]["mode"], len(profile.tables["threads"])
    if profile.unit == "bytes":
        return ([], True) if profile.whole else (["This code asked the system for no memory."], False)
    if mode in ("sample", "lines") and meta["wall_s"] < _BRIEF_S:
        advice = "Use --mode calls, which records every call."
        brief = f"This ran too briefly to sample: shares need at least 20 ms of work. {advice}"
        return [brief] if mode == "sample" else [], False
    if mode == "native" and meta["samples"] < _FEWEST_NATIVE_SAMPLES:
        return ["py-spy took too few samples: shares need at least a second of work. Repeat the code in a loop."], False
    said = []
    if meta["late_s"] > max(_BRIEF_S, _NOTABLE_SHARE * profile.whole):
        said.append(_lateness(profile, meta))
    if threads > 1:
        said.append(
            f"{threads} threads ran, and each one's time counts, waiting included, "
            "so the rows add up to more than the elapsed time."
        )
    if pruned:
        said.append(
            "There were too many different stacks to keep, so the flame graph and the packages have the lightest as "
            "<small branches>. The figures for functions and callers are whole."
        )
    return said, profile.whole > 0


def _lateness(profile: Profile, meta: dict[str, Any]) -> str:
    worst = next(profile.stacks.nlargest(1, "late_s").itertuples())
    how_much = f"For {units.percent(meta['late_s'] / profile.whole)} of the time ({profile.amount(meta['late_s'])})"
    if meta["gil_share_of_late"] >= 0.5:
        return (
            f"{how_much} no sample could be taken, because native code held the GIL. That time went to what ran next, "
            f"most of it to {named(worst)}. --mode native sees inside such calls, and --mode calls times each."
        )
    return (
        f"{how_much} no sample could be taken, because the sampler got no core, so the shares may be off by as much. "
        "--mode calls needs no sampler."
    )
