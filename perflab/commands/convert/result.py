"""What a probe saw, as a Result."""

import sys
from collections.abc import Iterator, Sequence

import pandas as pd

from perflab.commands.profile import Profiler
from perflab.conversion.probe import Probe
from perflab.conversion.routes import converters
from perflab.conversion.stages import IMPORT, OTHER, Stretch
from perflab.core import units
from perflab.core.findings import advice, faults, notes
from perflab.core.result import Result
from perflab.engines.registry import all_engines

_DOMINANT_SHARE = 0.4
_NOTABLE_IMPORT_SHARE = 0.1
_NEGLIGIBLE_S = 0.02
_OTHER_ADVICE = "It is time outside the stages that perflab knows, such as your own code's."
_timed_before: set[str] = set()


def conversion_result(probe: Probe, name: str, profiler: Profiler | None = None, causes: Sequence[str] = ()) -> Result:
    """`causes` say why it ended early, if it did."""
    events = pd.DataFrame(probe.log.stretches, columns=Stretch._fields)
    seconds = events.groupby("stage", sort=False)["duration_s"].sum()
    # Stages interleave, so each is placed by its longest stretch.
    starts = events.sort_values("duration_s").groupby("stage")["start_s"].last()
    order = sorted(seconds.index, key=lambda stage: ((stage != IMPORT) + (stage == OTHER), starts[stage]))
    wall = float(seconds.sum())
    frame = pd.DataFrame({"stage": order, "seconds": seconds[order].to_numpy()})
    frame["share"] = frame["seconds"] / (wall or 1)
    frame["calls"] = [probe.log.calls[stage] for stage in order]
    tables = {"stages": frame, "events": events} | {
        key: pd.DataFrame(rows) for key, rows in probe.tables.items() if rows
    }
    work = set(order) - {IMPORT, OTHER}
    start = "cached" if probe.cached else "warm" if work <= _timed_before and not _imports_matter(frame) else "cold"
    _timed_before.update(work)
    meta: dict[str, object] = {
        "wall_s": wall,
        "import_s": float(seconds.get(IMPORT, 0)),
        "start": start,
        "failed_stage": probe.log.failed,
    }
    meta["versions"] = _versions()
    if profiler:
        tables["profile"], meta["profile_id"] = profiler.result.frame, profiler.result.id
    findings = faults("failed", *causes) + advice("stage", *_dominant(frame, tables.get("lines"), probe))
    return Result(
        "convert", name, tables, meta, [*findings, *notes("start", *_start(frame, start, bool(work))), *probe.findings]
    )


def _versions() -> dict[str, str]:
    """Of the frameworks that this process has imported."""
    modules = {engine.name: sys.modules.get(engine.package) for engine in all_engines() if engine.extra}
    return {name: str(module.__version__) for name, module in modules.items() if hasattr(module, "__version__")}  # type: ignore[union-attr]


def _imports_matter(frame: pd.DataFrame) -> bool:
    return bool(frame.loc[frame["stage"] == IMPORT, "share"].sum() >= _NOTABLE_IMPORT_SHARE)


def _dominant(frame: pd.DataFrame, lines: pd.DataFrame | None, probe: Probe) -> Iterator[str]:
    work = frame[frame["stage"] != IMPORT]
    top = work.loc[work["seconds"].idxmax()]
    if top["seconds"] < _NEGLIGIBLE_S or (share := top["seconds"] / work["seconds"].sum()) < _DOMINANT_SHARE:
        return
    apart = ", imports apart" if _imports_matter(frame) else ""
    text = f"The stage {top['stage']!r} takes {units.percent(share)} of the time{apart}."
    own = lines[lines["stage"] == top["stage"]] if lines is not None else ()
    if len(own):
        line = own.iloc[0]  # type: ignore[union-attr]
        part = units.percent(min(1, line["seconds"] / top["seconds"]))
        text += f" Its costliest line, with {part} of it, is {line['file']}:{line['line']} in {line['function']}"
        text += f": `{line['code']}`." if line["code"] else "."
    elif top["stage"] in probe.stages_apart:
        text += " It is the converter's own code, in a worker process."
    elif "lines" not in probe.tables:
        text += " --profile traces it to a line."
    tips = {OTHER: _OTHER_ADVICE} | {stage: tip for each in converters() for stage, tip in each.advice.items()}
    yield f"{text} {tips.get(top['stage'], '')}".strip()


def _start(frame: pd.DataFrame, start: str, converted: bool) -> Iterator[str]:
    if not converted:
        yield "No stage of a conversion ran. Either there was none, or the framework had all of it cached."
    elif start == "cached":
        yield "This was a cached conversion: the framework reused earlier work. Restart the kernel for a cold one."
    if converted and _imports_matter(frame):
        spent = frame.loc[frame["stage"] == IMPORT, "seconds"].sum()
        yield f"{units.seconds(spent, 2)} went on importing frameworks, which a process does once."
