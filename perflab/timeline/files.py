"""Trace files as one result: each read, all put on one clock, and their processes kept apart."""

import dataclasses
import itertools
import warnings

import pandas as pd

from perflab.core.document import Document
from perflab.core.errors import PerflabError, PerflabWarning
from perflab.core.paths import whole_text
from perflab.core.result import Result
from perflab.timeline.chrome_json import is_chrome_trace, parse
from perflab.timeline.chrome_reader import read_events
from perflab.timeline.perfetto_reader import parse_perfetto
from perflab.timeline.record import Trace, join
from perflab.timeline.summary import summarise


def read_traces(documents: list[Document]) -> Result:
    traces = [read_trace(document) for document in documents]
    return summarise(traces[0] if len(traces) == 1 else _merge(traces, [whole_text(each.name) for each in documents]))


def read_trace(document: Document) -> Trace:
    parsed = parse(document) if is_chrome_trace(document) else parse_perfetto(document)
    trace = read_events(parsed)
    if trace.events.empty and not trace.steps and not trace.windows:
        cause = f" It {parsed.damage.partition(';')[0]}." if parsed.damage else ""
        raise PerflabError(f"{document.name!r} holds no whole event that has a duration.{cause}")
    if not parsed.damage:
        return trace
    note = f"{document.name!r} {parsed.damage}."
    warnings.warn_explicit(note, PerflabWarning, "perflab", 0)
    return dataclasses.replace(trace, notes=[note, *trace.notes])


def _merge(traces: list[Trace], names: list[str]) -> Trace:
    """Files that say when they were recorded keep their distance. The others start with the earliest."""
    first = min((each.epoch + each.origin for each in traces if each.epoch is not None), default=0)
    used: set[int] = set()
    parts, workers = [], 0
    for trace, name in zip(traces, names, strict=True):
        parts.append(
            _set_apart(
                trace.shifted(-trace.origin if trace.epoch is None else trace.epoch - first), name, used, workers
            )
        )
        workers += 1 + max([0, *trace.events["worker"].unique().tolist(), *(step.worker for step in trace.steps)])
    merged = join(parts)
    if adrift := [repr(name) for trace, name in zip(traces, names, strict=True) if trace.epoch is None]:
        which = "The files" if len(adrift) == len(traces) else ", ".join(adrift)
        note = f"{which} gave no time of day, so each was placed at the start. Overlaps between them mean little."
        return dataclasses.replace(merged, notes=[*merged.notes, note])
    return merged


def _set_apart(trace: Trace, name: str, used: set[int], workers: int) -> Trace:
    """Workers on different machines may have the same pid."""
    own = sorted(
        {
            *trace.events["pid"].unique().tolist(),
            *trace.allocations["pid"].tolist(),
            *(each.pid for each in trace.usage),
        }
    )
    free = (pid for pid in itertools.count(1) if pid not in used and pid not in own)
    pids = {pid: next(free) if pid in used else pid for pid in own}
    used.update(pids.values())

    def renumbered(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(pid=table["pid"].map(pids).astype("int64"))

    return dataclasses.replace(
        trace,
        events=renumbered(trace.events).assign(worker=trace.events["worker"] + workers),
        allocations=renumbered(trace.allocations),
        processes={new: f"{name}: {trace.processes.get(pid) or f'process {pid}'}" for pid, new in pids.items()},
        threads={(pids[pid], tid): thread for (pid, tid), thread in trace.threads.items() if pid in pids},
        steps=[step._replace(worker=step.worker + workers) for step in trace.steps],
        usage=[each._replace(pid=pids[each.pid]) for each in trace.usage],
    )
