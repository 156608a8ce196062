"""A recording as a Result, with what an expert would point to in it and what its mode missed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from perflab.core import units
from perflab.core.findings import Finding, advice, caveats, notes
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.profiling.children import Child
from perflab.profiling.hiding import UNATTRIBUTED
from perflab.profiling.hot_spot import OwnCode
from perflab.profiling.places import IMPORTS, OWN_CODE, is_library
from perflab.profiling.profile import Profile, is_own, label, named, rows
from perflab.profiling.recorder import Recording
from perflab.profiling.tables import all_tables

_DOMINANT_SHARE = 0.4
_NOTABLE_SHARE = 0.2
_WAITING_SHARE = 0.3
_MANY_CALLS, _CHEAP_CALL_S, _CHATTY_SHARE = 10_000, 2e-5, 0.1
_ENGINES = ("onnxruntime", "paddle", "torch", "openvino")
_BRIEF_S = 0.02
_FEWEST_NATIVE_SAMPLES = 10
_NOTABLY_LATE = 0.1
# The kind of the findings that change nothing of the answer, and are folded away.
STANDING = "standing"
_BUSY_CHILDREN = 0.1


def summarise(
    recording: Recording, name: str, mode: str, distortion: str, children: Sequence[Child] = (), obstacle: str = ""
) -> Result:
    tables = all_tables(recording)
    if children and recording.unit == "s":
        types = {"process": TEXT, "pid": "Int64", "cpu_s": "float64", "sampled": "bool"}
        processes = pd.DataFrame(children, columns=list(types)).astype(types)
        tables["processes"] = processes.sort_values("cpu_s", ascending=False, kind="stable", ignore_index=True)
    profile = Profile(tables, recording.unit)
    meta = {"options": {"mode": mode}, "samples": recording.samples, "distortion": distortion, **recording.meta}
    if recording.unit == "s":
        meta |= {"wall_s": profile.elapsed, "late_s": float(tables["stacks"]["late_s"].sum())}
    doubts, decisive = _doubts(profile, meta, recording.tally.pruned)
    said = [*caveats("missed", *recording.caveats), *_children(profile, mode, obstacle), *caveats("missed", *doubts)]
    said += advice("hot spot", *_advice(profile, mode) if decisive else ())
    return Result("profile", name, tables, meta, [*said, *notes("distortion", distortion)])


def children_cpu_s(profile: Profile) -> float:
    """0 where it is too little to matter."""
    if "processes" not in profile.tables:
        return 0.0
    cpu_s = float(profile.tables["processes"]["cpu_s"].sum())
    return cpu_s if cpu_s > _BUSY_CHILDREN * profile.elapsed else 0.0


def _children(profile: Profile, mode: str, obstacle: str) -> list[Finding]:
    if not (cpu_s := children_cpu_s(profile)):
        return []
    table = profile.tables["processes"]
    text = f"Child processes computed for {profile.amount(cpu_s)} in all"
    unseen = table[~table["sampled"]]
    if unseen["cpu_s"].sum() < max(_NOTABLE_SHARE * cpu_s, _BUSY_CHILDREN * profile.elapsed):
        return notes(STANDING, f"{text}. Their stacks are in the profile, by process.")
    largest = ", ".join(f"{row.process} {profile.amount(row.cpu_s)}" for row in unseen[:3].itertuples())
    how = obstacle or "The default mode samples the workers of multiprocessing and joblib." * (mode != "sample")
    part = "" if len(unseen) == len(table) else f" {profile.amount(unseen['cpu_s'].sum())} of"
    return caveats("children", f"{text}, and the profile has no stacks of{part} that work: {largest}. {how}".strip())


def _advice(profile: Profile, mode: str) -> list[str]:
    if profile.unit == "bytes":
        return list(_holder(profile))
    chatty = _most_chatty(profile)
    return [
        *notes(STANDING, *_dominant(profile, mode, chatty)),
        *_too_often(profile, chatty),
        *_imports(profile),
        *_waiting(profile),
        *_stripped(profile),
    ]


def _dominant(profile: Profile, mode: str, chatty: Any) -> Iterator[str]:
    top = next(profile.functions.itertuples())
    covered = top.waiting_s > top.own / 2 or (chatty is not None and chatty.Index == top.Index)
    if top.share < _DOMINANT_SHARE or covered or not top.file or _is_bare(top):
        return
    if profile.stacks.loc[profile.in_models, "own"].sum() >= _DOMINANT_SHARE * profile.whole:
        return  # `ops` is the way into a model.
    text = f"{named(top)} dominates, with {units.percent(top.share)} of the time"
    own = None if top.package == OWN_CODE else _own_caller(profile, top)
    text += f", mostly on behalf of {named(own)}." if own else "."
    if len(profile.tables["threads"]) == 1:
        text += f" At twice its speed, the whole would take {units.percent(top.share / 2)} less."
    if mode == "sample" and top.package != OWN_CODE:
        text += " --mode native looks inside it."
    yield text


def _own_caller(profile: Profile, function: Any) -> Any:
    """Of the user's own functions, the nearest above the function's heaviest stack, if that has most of its time."""
    stacks = profile.stacks
    same = stacks[(stacks["qualified"] == function.qualified) & (stacks["file"] == function.file)]
    same = same[same["line"] == function.line]
    parents, amounts, found = stacks["parent"].tolist(), Counter[int](), dict[int, int]()
    wanted = (is_own(stacks) & ~stacks.index.isin(same.index)).tolist()
    for start, own in rows(same, "node", "own"):
        node = parents[start]
        while node >= 0 and not wanted[node]:
            node = found.get(node, parents[node])
        found[start] = node
        amounts[node] += own
    by_function: dict[tuple[Any, ...], list[Any]] = {}
    for row in stacks.take([node for node, _ in amounts.most_common(50) if node >= 0]).itertuples():
        by_function.setdefault((row.qualified, row.file, row.line), [0.0, row])[0] += amounts[row.node]
    amount, row = max(by_function.values(), key=lambda pair: pair[0], default=(0.0, None))
    return row if amount > function.own / 2 else None


def _most_chatty(profile: Profile) -> Any:
    if not profile.counted:
        return None
    table = profile.functions
    cheap = (table["calls"] >= _MANY_CALLS) & (table["total"] < _CHEAP_CALL_S * table["calls"])
    chatty = table[cheap & (table["total"] >= _CHATTY_SHARE * profile.whole)]
    return next(chatty.nlargest(1, "total").itertuples(), None)


def _too_often(profile: Profile, chatty: Any) -> Iterator[str]:
    if chatty is None:
        return
    caller = next(profile.neighbours(chatty, callers=True).nlargest(1, "calls").itertuples(), None)
    origin = f", {units.percent(caller.calls / chatty.calls)} of them from {named(caller)}" if caller else ""
    yield (
        f"{named(chatty)} is cheap, at {units.seconds(chatty.total / chatty.calls, 2)} a call, but is called "
        f"{chatty.calls:,} times{origin}. Call it less: move it out of the loop, cache it, or work on whole arrays."
    )


def _imports(profile: Profile) -> Iterator[str]:
    stacks = profile.stacks[profile.stacks["package"] == IMPORTS]
    share = stacks["own"].sum() / profile.whole
    if share < _NOTABLE_SHARE:
        return
    modules, inside = Counter[str](), set[int]()
    for node, parent, function, file, total in rows(stacks, "node", "parent", "function", "file", "total"):
        if parent in inside or function == "<module>":
            inside.add(node)
        if function == "<module>" and parent not in inside:
            modules[file.partition("/")[0].removesuffix(".py")] += total
    largest = ", ".join(f"{name} {profile.amount(total)}" for name, total in modules.most_common(3))
    yield (
        f"{units.percent(share)} of the time goes to imports{f' ({largest})' if largest else ''}. A process pays that "
        "once: profile a second run to see the rest, or import a package only where it is needed."
    )


def _waiting(profile: Profile) -> Iterator[str]:
    """Where one thread waits for another's work, the work is the story. So this counts time in which none computed."""
    threads = profile.tables["threads"]
    computing = threads["total_s"] - threads["waiting_s"]
    longest = threads["total_s"].max()
    if computing.isna().any() or children_cpu_s(profile):
        return
    # An engine's threads compute while the one that called it stands by.
    in_models = profile.in_models
    stacks = profile.stacks[~np.array(in_models)] if any(in_models) else profile.stacks
    idle = 1 - (computing.sum() + threads["waiting_s"].sum() - stacks["waiting_s"].sum()) / longest
    if idle < _WAITING_SHARE:
        return
    worst = next((stacks if any(in_models) else profile.functions).nlargest(1, "waiting_s").itertuples())
    yield (
        f"{units.percent(idle)} of the time is spent waiting, not computing, most of all in "
        f"{named(worst)}: for a sleep, a disk, the network, a lock or a device. "
        "Faster Python won't help there. Wait less, or do other work meanwhile."
    )


def _stripped(profile: Profile) -> Iterator[str]:
    table = profile.functions
    for row in table[table["share"] >= _NOTABLE_SHARE].itertuples():
        if _is_bare(row):
            engine = next((each for each in _ENGINES if each in row.file), None)
            advice = f"`ops` gives {engine}'s time by operator." if engine else "A build with symbols would name them."
            if row.function.startswith(("<libgomp", "<libomp", "<libiomp")):
                advice = "That is OpenMP, where threads wait for each other: try fewer of them."
            yield (
                f"{units.percent(row.share)} of the time is in functions of {label(row, 200)[1:-1]} that have no "
                f"names, as the library is stripped. {advice}"
            )


def _is_bare(row: Any) -> bool:
    return bool(row.file) and not row.line and row.function.startswith("<") and is_library(row.file)


def _holder(profile: Profile) -> Iterator[str]:
    top = next(profile.functions.itertuples())
    if top.share < _DOMINANT_SHARE or not top.file:
        return
    lines = profile.tables.get("lines")
    line = next(lines.nlargest(1, "total_bytes").itertuples(), None) if lines is not None else None
    text = f"{named(top)} holds {units.percent(top.share)} of the peak."
    if line and line.source:
        text += f" Of your own lines, {line.file}:{line.line} asked for most ({profile.amount(line.total_bytes)})."
    yield f"{text} Work in smaller pieces or in place, or let go of what is no longer needed."


def _doubts(profile: Profile, meta: dict[str, Any], pruned: bool) -> tuple[list[str], bool]:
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
    said: list[str] = []
    # What holds the GIL inside a library is still counted for the right line of the user's.
    in_doubt = profile.stacks.loc[profile.stacks["package"].isin([OWN_CODE, UNATTRIBUTED.name]), "late_s"].sum()
    notable_s = max(_BRIEF_S, _NOTABLY_LATE * profile.elapsed)
    if in_doubt > notable_s or meta["late_s"] > max(_BRIEF_S, _NOTABLY_LATE * profile.whole):
        spot = OwnCode(profile).hot_spot
        stands = spot is not None and (spot.lines_share or spot.share) - in_doubt / profile.elapsed > 0.5
        harmless = meta["gil_share_of_late"] >= 0.5 and (in_doubt <= notable_s or stands)
        said += notes(STANDING, _lateness(profile, meta)) if harmless else [_lateness(profile, meta)]
    if threads > 1:
        said += notes(
            STANDING,
            f"{threads} threads or processes ran, and all of each one's time counts, "
            "so the rows add up to more than the elapsed time.",
        )
    if pruned:
        said += notes(
            STANDING,
            "There were too many different stacks to keep, so the flame graph and the packages have the lightest as "
            "<small branches>. The figures for functions and callers are whole.",
        )
    return said, profile.whole > 0


def _lateness(profile: Profile, meta: dict[str, Any]) -> str:
    worst = next(profile.stacks.nlargest(1, "late_s").itertuples())
    whose = "the time" if len(profile.tables["threads"]) == 1 else "all threads' time"
    how_much = f"For {units.percent(meta['late_s'] / profile.whole)} of {whose} ({profile.amount(meta['late_s'])})"
    if meta["gil_share_of_late"] >= 0.5:
        return (
            f"{how_much} no sample could be taken, because native code held the GIL. That time went to what ran next, "
            f"most of it to {named(worst)}. --mode native sees inside such calls, and --mode calls times each."
        )
    return (
        f"{how_much} no sample could be taken, because the sampler got no core, so the shares may be off by as much. "
        "--mode calls needs no sampler."
    )
