"""Traces with known times: recorded against a clock that the test moves, or written as files."""

import json
from pathlib import Path

import perflab
from perflab.timeline.recorder import Plan, Recorder
from perflab.timeline.schedules import as_schedule
from perflab.timeline.summary import summarise


class Clocked:
    """A recording whose time passes only in `wait`, which takes seconds."""

    def __init__(self, schedule=None, timer_only=False, limit=1000):
        self.now, self.cycles = 10**9, []
        plan = Plan(as_schedule(schedule), limit, timer_only, memory=False, frameworks=False)
        self.recorder = Recorder(plan, self._ready, lambda: self.now)

    def wait(self, seconds):
        self.now += round(seconds * 1e9)

    def work(self, name, seconds, category="user"):
        with perflab.span(name, category):
            self.wait(seconds)

    def step(self, samples=None):
        return self.recorder.step(samples)

    def _ready(self, trace):
        self.cycles.append(summarise(trace))
        self.wait(1000)

    def __enter__(self):
        self.recorder.start()
        return self

    def __exit__(self, *exception):
        self.recorder.stop(lambda trace: setattr(self, "result", summarise(trace)))


def event(name, ts, dur, cat="", pid=1, tid=1, **args):
    return {"ph": "X", "name": name, "cat": cat, "ts": ts, "dur": dur, "pid": pid, "tid": tid, "args": args}


def written(events, name="trace.json", **more):
    Path(name).write_text(json.dumps({**more, "traceEvents": events}), "utf-8")
    return name


def column(table, value, key=None, scale=1):
    """A dict from a table's first column, or `key`, to the rounded values of another."""
    keys = table[key or table.columns[0]]
    return {name: round(each * scale, 6) for name, each in zip(keys, table[value], strict=True)}


def inside(events, inner, outer):
    """Whether every event called `inner` lies in one called `outer`, on its own thread."""
    ends = events.assign(end_s=events["start_s"] + events["duration_s"])
    holders = ends[ends["name"] == outer]
    held = [
        ((holders["tid"] == each.tid) & (holders["start_s"] <= each.start_s) & (holders["end_s"] >= each.end_s)).any()
        for each in ends[ends["name"] == inner].itertuples()
    ]
    return bool(held) and all(held)
