import gzip
import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

import perflab
from perflab.core.document import Document
from perflab.timeline.chrome_json import parse
from perflab.timeline.perfetto import protos
from tests.support.models import saved
from tests.support.traces import Clocked, column, event, inside, written

US = 1e6
EVENTS = [event("outer }]", 10, 100, note={"deep": ["}"]}), event("größe", 20, 30), event("outer }]", 200, 50)]
TEXT = json.dumps(EVENTS, ensure_ascii=False)
OBJECT = f'{{"displayTimeUnit": "ms", "traceEvents": {TEXT}, "after": {{}}}}'
PAIRS = [
    ("B", "outer }]", 10),
    ("B", "größe", 20),
    ("E", "", 50),
    ("E", "", 110),
    ("B", "outer }]", 200),
    ("E", "", 250),
]
FORMS = {
    "array": TEXT.encode(),
    "object": OBJECT.encode(),
    "no closing bracket": TEXT[:-1].encode(),
    "no closing bracket after a comma": TEXT[:-1].encode() + b",\n",
    "a stray comma": TEXT[:-1].encode() + b",]",
    "gzip": gzip.compress(OBJECT.encode()),
    "BOM and CRLF": json.dumps(EVENTS, indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": OBJECT.encode("utf-16"),
    "numbers in quotes": json.dumps([each | {"ts": str(each["ts"])} for each in EVENTS]).encode(),
    "NaN": json.dumps([each | {"args": {"loss": float("nan")}} for each in EVENTS]).encode(),
    "no ids": json.dumps([{key: each[key] for key in ("ph", "name", "ts", "dur")} for each in EVENTS]).encode(),
    "string ids": json.dumps([each | {"pid": "server", "tid": "main loop"} for each in EVENTS]).encode(),
    "Unix times": json.dumps([each | {"ts": each["ts"] + 1_700_000_000_000_000} for each in EVENTS]).encode(),
    "begin and end": json.dumps(
        [{"ph": ph, "name": name, "ts": ts, "tid": 1} for ph, name, ts in PAIRS[::-1]]
    ).encode(),
    "async": json.dumps([{"ph": ph.lower(), "name": name, "ts": ts, "id": "0x1"} for ph, name, ts in PAIRS]).encode(),
    "a long preamble": json.dumps({"stackFrames": "x" * 100_000, "traceEvents": EVENTS}).encode(),
}


@pytest.fixture
def recorded():
    with Clocked(perflab.schedule(wait=1, record=2, repeat=2)) as t:
        for _ in range(5):
            t.work("load", 0.001000001, "data")
            with perflab.span('a "quoted",\nname', "my, own"):
                t.work("inner", 0.002)
                crossing = perflab.span("crossing").begin()
                t.wait(0.001)
            t.wait(0.001)
            crossing.end()
            t.step(8)
        perflab.span("forgotten").begin()
        t.wait(0.5)
    return t.result


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.filterwarnings("error")
def test_every_form_of_the_format_gives_the_same(form):
    Path("my träce").write_bytes(FORMS[form])
    result = perflab.load("my träce")
    assert (result.kind, result.findings) == ("trace", [])
    assert column(result.frame, "self_s", scale=US) == {"outer }]": 120, "größe": 30}
    assert (result.tables["events"]["start_s"] * US).round(6).tolist() == [0, 10, 190]


def test_string_ids_become_the_names_of_separate_threads():
    result = perflab.load(written([event("a", 0, 9, tid="io"), event("b", 1, 2, tid="ui"), event("c", 1, 2, tid="7")]))
    assert set(result.tables["threads"]["thread"]) == {"io", "ui", "thread 7"}
    assert set(result.tables["events"]["depth"]) == {0}


@pytest.mark.parametrize("text", [TEXT, OBJECT])
def test_a_cut_anywhere_gives_the_whole_events(text):
    data = text.encode()
    ends = [data.index(part := json.dumps(each, ensure_ascii=False).encode()) + len(part) for each in EVENTS]
    for cut in range(ends[0], ends[-1] + 1):
        parsed = parse(Document("cut.json", data[:cut]))
        assert len(parsed.events) == sum(end <= cut for end in ends)
        between = text is TEXT and any(end <= cut <= end + 2 for end in ends)
        assert parsed.damage.startswith("is cut off") != between


@pytest.mark.parametrize("name", ["a.trace.json", "a.trace.json.gz", "a.pftrace"])
def test_an_export_that_is_cut_short_gives_its_start(name):
    whole = perflab.load(written([event(f"e{n}", n * 10, 5) for n in range(2000)]))
    data = whole.export(name).read_bytes()
    Path(name).write_bytes(data[: len(data) // 2 + 3])
    with pytest.warns(perflab.PerflabWarning, match="cut off"):
        result = perflab.load(name)
    names = list(result.tables["events"]["name"])
    assert 500 < len(names) < 1500
    assert names == [f"e{n}" for n in range(len(names))]
    assert "cut off" in result.findings[0]


def test_what_cannot_be_shown_is_counted():
    marks = [{"ph": "E", "ts": 1, "tid": 2}, {"ph": "B", "name": "open", "ts": 5, "tid": 2}]
    result = perflab.load(written([event("a", 0, 20), event("bad", 1, -1), {"ph": "X", "name": "bare"}, *marks]))
    assert column(result.frame, "total_s", scale=US) == {"a": 20, "open": 15}
    assert [finding[:18] for finding in result.findings] == [
        "1 event never ende",
        "1 event ended with",
        "2 events had no us",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"traceEvents": []}', "holds no whole event"),
        ('[{"ph": "X", "na', "holds no whole event.*cut off"),
        ('{"traceEvents": 3}', "not a list of events"),
        ('[{"ph": "M", "name": "perflab", "args": {"format": 99}}]', "format 99.*Upgrade"),
        ('[{"ph": "M", "name": "perflab", "args": {"format": 1}}]', "damaged"),
        ("[1, 2]", "none of the formats"),
        ("\n\n\n\nplain text\n", "none of the formats"),
    ],
)
def test_a_bad_file_gets_one_line(text, message):
    Path("bad.json").write_text(text)
    with pytest.raises(perflab.PerflabError, match=message):
        perflab.load("bad.json")


@pytest.mark.parametrize("name", ["a.trace.json", "A.TRACE.JSON.GZ", "a.pftrace", "a.perfetto-trace.gz"])
def test_what_is_exported_loads_again_unchanged(recorded, name):
    again = perflab.load(recorded.export(name))
    assert (list(again.tables), again.findings) == (list(recorded.tables), recorded.findings)
    for title, table in recorded.tables.items():
        pd.testing.assert_frame_equal(again.tables[title], table, obj=title, check_exact=True)


@pytest.mark.parametrize("name", ["a.trace.json", "a.pftrace"])
def test_a_trace_with_no_events_loads_again_too(name):
    with Clocked(timer_only=True) as t:
        t.wait(2)
        t.step(4)
    assert perflab.load(t.result.export(name)).tables["steps"]["samples_per_s"].tolist() == [2]


def test_the_json_is_chromes(recorded):
    events = json.loads(gzip.decompress(recorded.export("a.trace.json.gz").read_bytes()))["traceEvents"]
    whole = [each for each in events if each["ph"] == "X"]
    assert len(whole) == len(recorded.tables["events"])
    assert whole[0] == {"ph": "X", "name": "load", "cat": "data", "ts": 0, "dur": 1000.001} | {
        key: recorded.tables["events"][key][0] for key in ("pid", "tid")
    }
    assert "MainThread" in [each["args"]["name"] for each in events if each["name"] == "thread_name"]


def test_the_protobuf_has_slices_that_nest_on_described_tracks():
    result = perflab.load(written([event("a", 0, 10, tid=0), event("b", 5, 10, tid=0), event("c", 1, 2, tid=0)]))
    stacks, slices = {}, set()
    for packet in Trace.FromString(result.export("a.pftrace").read_bytes()).packet:
        found = packet.track_event
        if packet.HasField("track_descriptor"):
            assert packet.track_descriptor.parent_uuid in {0, *stacks}
            stacks[packet.track_descriptor.uuid] = []
        elif found.type == TrackEvent.TYPE_SLICE_BEGIN:
            stacks[found.track_uuid].append((found.name, packet.timestamp))
        elif found.type == TrackEvent.TYPE_SLICE_END:
            slices.add((*stacks[found.track_uuid].pop(), packet.timestamp))
        assert packet.trusted_packet_sequence_id
    assert slices == {("a", 0, 10_000), ("b", 5000, 15_000), ("c", 1000, 3000)}
    pd.testing.assert_frame_equal(perflab.load("a.pftrace").tables["events"], result.tables["events"])


def test_without_the_perfetto_package_the_error_gives_the_install_command(recorded, monkeypatch):
    monkeypatch.setitem(sys.modules, "perfetto.protos.perfetto.trace", None)
    with pytest.raises(perflab.PerflabError, match=r'pip install "perflab\[profilers\]"'):
        recorded.export("a.pftrace")


def test_workers_merge_by_the_time_of_day_even_with_one_pid():
    for rank in range(2):
        events = [
            event("ProfilerStep#" + str(rank + 3), 0, 100, "user_annotation"),
            event("aten::mm", 10, 50, "cpu_op"),
        ]
        written(events, f"rank{rank}.json", baseTimeNanoseconds=1_700_000_000_000_000_000 + rank * 30_000)
    merged = perflab.load("rank*.json")
    products = merged.tables["events"].query("name == 'aten::mm'")
    assert (products["start_s"] * US).round(6).tolist() == [10, 40]
    assert (products["pid"].nunique(), list(products["worker"]), list(products["step"])) == (2, [0, 1], [3, 4])
    assert column(merged.tables["overview"], "total_s", scale=US)["operator"] == 80
    assert list(merged.tables["threads"]["process"]) == ["rank0.json: process 1", "rank1.json: process 1"]
    assert not merged.findings
    pd.testing.assert_frame_equal(perflab.load(merged.export("m.pftrace")).tables["events"], merged.tables["events"])


def test_files_with_no_time_of_day_start_together_and_say_so():
    merged = perflab.load([written([event("a", 5, 1)], "a.json"), written([event("b", 900, 1)], "b.json")])
    assert list(merged.tables["events"]["start_s"]) == [0, 0]
    assert "gave no time of day" in merged.findings[0]


def test_a_fresh_file_of_onnxruntime():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    session = onnxruntime.InferenceSession(saved("g (float[4] x) => (float[4] y) { a = Sin(x) y = Neg(a) }"), options)
    for _ in range(3):
        session.run(None, {"x": np.ones(4, np.float32)})
    path = session.end_profiling()
    result = perflab.load(path)
    assert column(result.tables["operators"], "calls") == {"Sin": 3, "Neg": 3}
    own = sum(each["dur"] for each in json.loads(Path(path).read_text()) if each["args"].get("op_name") == "Sin")
    assert column(result.tables["operators"], "total_s", scale=US)["Sin"] == own
    assert column(result.frame, "calls")["model_run"] == 3


def test_a_fresh_file_of_viztracer():
    Path("job.py").write_text("def leaf(): return sum(range(999))\ndef top(): leaf(); leaf()\ntop()")
    subprocess.run([sys.executable, "-m", "viztracer", "-o", "viz.json", "job.py"], check=True, capture_output=True)
    result = perflab.load("viz.json")
    leaf, top = (next(name for name in result.frame["name"] if name.startswith(each)) for each in ("leaf (", "top ("))
    assert column(result.frame, "calls")[leaf] == 2
    assert inside(result.tables["events"], leaf, top)
    assert result.tables["threads"]["thread"].tolist() == ["MainThread"]


def test_async_events_are_told_apart_by_id2():
    marks = [("b", "a", 1, 0), ("b", "b", 2, 10), ("e", "a", 1, 30), ("e", "b", 2, 100)]
    events = [{"ph": ph, "name": name, "id2": {"local": id}, "ts": ts, "pid": 1} for ph, name, id, ts in marks]
    assert column(perflab.load(written(events)).frame, "total_s", scale=1e6) == {"a": 30, "b": 90}


@pytest.mark.parametrize("compressed", [False, True])
def test_a_trace_as_perfettos_sdk_writes_it(compressed):
    """Each thread sets a default track and a clock, and then writes only steps of time."""
    trace = protos().Trace()
    for thread in (1, 2):
        first = trace.packet.add(trusted_packet_sequence_id=thread)
        first.trace_packet_defaults.timestamp_clock_id = 64
        first.trace_packet_defaults.track_event_defaults.track_uuid = thread
        first.clock_snapshot.clocks.add(clock_id=6, timestamp=thread * 10**6)
        first.clock_snapshot.clocks.add(clock_id=64, timestamp=7, is_incremental=True, unit_multiplier_ns=1000)
        track = trace.packet.add(trusted_packet_sequence_id=thread).track_descriptor
        track.uuid, track.thread.pid, track.thread.tid = thread, 9, thread
    for kind, step in ((1, 5), (2, 20)):
        for thread in (1, 2):
            packet = trace.packet.add(trusted_packet_sequence_id=thread, timestamp=step * thread)
            packet.track_event.type, packet.track_event.name = kind, f"work {thread}"
    data = trace.SerializeToString()
    wrapped = protos().Trace(packet=[{"compressed_packets": zlib.compress(data)}]).SerializeToString()
    Path("sdk.pftrace").write_bytes(wrapped if compressed else data)
    events = perflab.load("sdk.pftrace").tables["events"]
    assert column(events, "duration_s", scale=1e6) == {"work 1": 20, "work 2": 40}
    assert column(events, "start_s", scale=1e6) == {"work 1": 0, "work 2": 1005}
    assert column(events, "tid") == {"work 1": 1, "work 2": 2}


def test_torchs_bare_backslashes_on_windows_are_kept():
    names = [r"lib\model.py(7): forward", r"torch\nn\functional.py(1): relu", r"C:\users\t.py(2): say \"hi\""]
    events = [
        f'{{"ph": "X", "cat": "python_function", "name": "{each}", "ts": {n}, "dur": 1}}'
        for n, each in enumerate(names)
    ]
    Path("windows.json").write_text(f'{{"traceEvents": [{",".join(events)}]}}', "utf-8")
    result = perflab.load("windows.json")
    assert list(result.tables["events"]["name"]) == [each.replace(r"\"", '"') for each in names]


@pytest.mark.parametrize("operator", ["Operator", ""])
def test_an_older_torchs_categories_mean_what_todays_do(operator):
    kinds = {"aten::mm": operator, "cudaLaunchKernel": "Runtime", "sgemm": "Kernel", "Memcpy HtoD": "Memcpy"}
    events = [event(name, 10 * n, 5) | {"cat": kind} for n, (name, kind) in enumerate(kinds.items())]
    Path("old.json").write_text(json.dumps(events), "utf-8")
    assert list(perflab.load("old.json").tables["events"]["category"]) == ["operator", "runtime", "kernel", "copy"]
