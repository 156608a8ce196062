import gzip
import json
import marshal
import pstats
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

import perflab
from perflab import PerflabError
from perflab.core.paths import short_path
from tests.support.profiles import PROGRAM, by_function, counted

SCRIPT = """
import time
def rest():
    time.sleep(0.2)
    time.sleep(0.2)
def main():
    rest()
    sorted([1])
main()
"""
SPY = [str(Path(sys.executable).with_name("py-spy")), "record", "--idle", "-o", "out"]
# On a busy machine, pyinstrument's command now and then trims away the script's frames with its own.
PYINSTRUMENT = """
import pathlib, runpy, sys, pyinstrument.renderers
with pyinstrument.Profiler() as profiler:
    runpy.run_path(sys.argv[2])
text = profiler.output(getattr(pyinstrument.renderers, sys.argv[1])())
pathlib.Path("out").write_bytes(text.encode(errors="surrogateescape"))
"""
WRITERS = {
    "cProfile": [sys.executable, "-m", "cProfile", "-o", "out"],
    "profile": [sys.executable, "-m", "profile", "-o", "out"],
    "pyinstrument pstats": [sys.executable, "-c", PYINSTRUMENT, "PstatsRenderer"],
    "pyinstrument speedscope": [sys.executable, "-c", PYINSTRUMENT, "SpeedscopeRenderer"],
    "py-spy speedscope": [*SPY, "-f", "speedscope", "--", sys.executable],
    "py-spy folded": [*SPY, "-f", "raw", "--", sys.executable],
    "py-spy native threads": [*SPY, "-f", "raw", "--native", "--threads", "--", sys.executable],
}
READABLE = ["p.prof", "p.speedscope.json", "p.folded", "P.FOLDED.gz", "dossier é/p.prof.gz"]


@pytest.mark.parametrize(
    "writer", [pytest.param(name, marks=[pytest.mark.system] * ("spy" in name)) for name in WRITERS]
)
def test_what_other_profilers_write(writer):
    # The script does not wait for py-spy to attach.
    Path("job.py").write_text(SCRIPT.replace("0.2", "1.5") if "spy" in writer else SCRIPT)
    # py-spy's exit status is no guide: it fails now and then to collect a child that has ended.
    subprocess.run([*WRITERS[writer], "job.py"], capture_output=True)
    result = perflab.load("out")
    frame = result.frame
    (rest,) = frame[frame["function"] == "rest"].itertuples()
    assert (rest.file, rest.package) == ("job.py", "own code")
    assert rest.total_s > (0 if writer == "profile" else 0.2)  # That one counts CPU time.
    assert rest.calls == 1 if writer.endswith("rofile") else frame["calls"].isna().all()
    assert list(perflab.callers("rest")["function"]) == ["main"]
    assert result.tables["stacks"]["self_s"].sum() == pytest.approx(frame["self_s"].sum())
    assert not frame["file"].str.startswith("/").any()
    assert "rest" in perflab.view("snakeviz")._repr_html_()
    assert perflab.load(result.id).meta["files"] == ["out"]


def test_a_large_cprofile_file_keeps_every_figure():
    Path("job.py").write_text("import asyncio, json; json.dumps([1])")
    subprocess.run([*WRITERS["cProfile"], "job.py"], check=True)
    result, theirs = perflab.load("out"), pstats.Stats("out")
    assert result.frame["calls"].sum() == result.tables["stacks"]["calls"].sum() == theirs.total_calls
    assert result.tables["packages"]["self_s"].sum() == pytest.approx(theirs.total_tt)


@pytest.mark.parametrize(
    "start",
    ["runpy.run_path('job.py')", "runpy.run_module('job')", "exec(compile(open('job.py').read(), 'job.py', 'exec'))"],
)
@pytest.mark.parametrize("own", [100, 10_000])
def test_a_cprofile_file_counts_imported_bodies_as_imports_and_the_script_as_its_own(start, own):
    Path("inner.py").write_text("import clock\nclock.now += 700")
    Path("outer.py").write_text("import clock, inner\nclock.now += 300")
    Path("job.py").write_text(f"import clock, outer\nclock.now += {own}")
    Path("clock.py").write_text("now = 0")
    script = f"import cProfile, clock, runpy\ncProfile.Profile(lambda: clock.now, 1.0).run({start!r}).dump_stats('out')"
    subprocess.run([sys.executable, "-c", script], check=True)
    packages = perflab.load("out").tables["packages"].set_index("package")["self_s"]
    assert (packages["imports"], packages.drop("imports").sum()) == (1000, own)


@pytest.mark.parametrize("file", READABLE)
def test_what_is_exported_loads_again(file):
    source = PROGRAM + "    [].append(sorted([]))\nclass Other:\n    def step(self): clock.now += 5\n"
    original = counted(source.replace("Model().step()", "Model().step(); Other().step()"))
    loaded = perflab.load(original.export(file))
    columns = ["function", "file", "line", "self_s", "total_s", *(["calls"] if "prof" in file else [])]
    tables = [each.frame if "prof" in file else each.frame.query("total_s > 0") for each in (original, loaded)]
    assert sorted(tables[0][columns].values.tolist()) == sorted(tables[1][columns].values.tolist())
    assert file.lower().endswith(".gz") == Path(file).read_bytes().startswith(b"\x1f\x8b")


def test_pstats_reads_our_prof(capsys):
    stats = pstats.Stats(str(counted().export("p.prof")))
    callers = {("program.py", 10, "main"): (2, 2, 6, 6), ("program.py", 6, "step"): (2, 2, 6, 6)}
    assert stats.stats["program.py", 2, "leaf"] == (4, 4, 12, 12, callers)
    stats.sort_stats("tottime").print_stats().print_callers()
    assert "6 function calls in 16.000 seconds" in capsys.readouterr().out


def test_pprof_is_read_by_protobuf():
    shapes = {
        "Type": {"type": (1, None), "unit": (2, None)},
        "Sample": {"location": (1, None), "value": (2, None)},
        "Line": {"function": (1, None), "line": (2, None)},
        "Location": {"id": (1, None), "line": (4, "Line")},
        "Function": {"id": (1, None), "name": (2, None), "file": (4, None)},
        "Profile": {
            "type": (1, "Type"),
            "sample": (2, "Sample"),
            "location": (4, "Location"),
            "function": (5, "Function"),
            "text": (6, str),
        },
    }
    file = descriptor_pb2.FileDescriptorProto(name="pprof.proto", syntax="proto3")
    for name, fields in shapes.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            typed = {"type": 3} if kind is None else {"type": 9} if kind is str else {"type": 11, "type_name": kind}
            message.field.add(name=field, number=number, label=3, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    data = gzip.decompress(counted().export("p.pb.gz").read_bytes())
    profile = message_factory.GetMessageClass(pool.FindMessageTypeByName("Profile")).FromString(data)
    functions = {each.id[0]: profile.text[each.name[0]] for each in profile.function}
    names = {each.id[0]: functions[each.line[0].function[0]] for each in profile.location}
    stacks = {" ".join(names[id] for id in each.location): each.value[0] / 1e9 for each in profile.sample}
    assert stacks == {"main": 1, "leaf main": 6, "step main": 3, "leaf step main": 6}
    assert (profile.text[0], profile.text[profile.type[0].unit[0]]) == ("", "nanoseconds")


@pytest.mark.parametrize("file", ["p.folded", "p.speedscope.json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_text_file_saved_on_windows(file, encoding):
    text = counted().export(file).read_text()
    text = json.dumps(json.loads(text), indent=2, sort_keys=True) if "json" in file else text
    Path("saved.txt").write_text(text + "\n", encoding, newline="\r\n")
    assert by_function(perflab.load("saved.txt").frame, "self_s") == {"leaf": 12, "step": 3, "main": 1}


@pytest.mark.parametrize("ending", ["prof", "folded", "speedscope.json"])
def test_several_files_merge(ending):
    files = [counted().export(f"worker {number}.{ending}") for number in range(2)]
    for given in (files, f"worker *.{ending}"):
        result = perflab.load(given, name="all")
        assert (result.name, by_function(result.frame, "self_s")["leaf"]) == ("all", 24)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (
            b"Some notes from 2024",
            "is in none of the formats that `load` opens: .*pstats, speedscope, pprof, folded stacks",
        ),
        (b'{"cells": []}', "is in none of the formats"),
        (b"name;size\na;1\n", "is in none of the formats"),
        (random.Random(0).randbytes(500), "is in none of the formats"),
        (marshal.dumps({}), "is a profile with nothing in it"),
        (marshal.dumps({("a", 1, "f"): (1, 1, 1.0, 1.0, {})})[:-9], "is a pstats file, but is damaged"),
        (marshal.dumps({(1, 2, 3): (1, 1, 1.0, 1.0, {})}), "is a pstats file, but is damaged"),
        (b'{"shared": {"frames": [', "is not valid JSON"),
        (b'{"shared": {"frames": []}}', "is a damaged speedscope file: it lacks or misspells 'profiles'"),
        (gzip.compress(b"a;b 1\n" * 9)[:-4], "is a gzip file that is cut short"),
        (b"a;b 1\n" * 30 + b"a;b\n", "is not a stack and a count"),
    ],
    ids=range(12),
)
def test_a_file_that_is_none_of_these_is_refused_by_name(content, message):
    Path("odd.prof").write_bytes(content)
    with pytest.raises(PerflabError, match=f"'odd.prof' {message}"):
        perflab.load("odd.prof")
    assert perflab.runs().empty


def test_other_mistakes_are_named():
    result = counted()
    for call, message in [
        (lambda: perflab.load("absent.prof"), "no file or stored result called 'absent.prof'"),
        (lambda: perflab.load("."), "is a folder"),
        (lambda: perflab.load([result.export("a.prof"), result.export("a.folded")]), "Can't merge 'a.prof'"),
        (lambda: perflab.export("a.prof", [result, result]), "holds one result, not 2"),
        (lambda: perflab.time(int, 0.01).export("a.prof"), "holds a result of profile"),
    ]:
        with pytest.raises(PerflabError, match=message):
            call()


def test_a_result_that_has_the_name_of_its_script_still_loads():
    Path("job.py").write_text("print(1)")
    assert perflab.profile(int, name="job.py").id == perflab.load("job.py").id


def test_unasked_the_latest_profile_is_exported():
    def wanted():
        pass

    perflab.profile(lambda: None, "calls")
    perflab.profile(wanted, "calls")
    perflab.time(int, 0.01)
    assert "wanted" in perflab.export("p.speedscope.json").read_text()


@pytest.mark.parametrize(
    ("path", "short"),
    [
        ("/home/ada/job.py", "job.py"),
        ("/Users/ada/work/deep/job.py", "deep/job.py"),
        (r"C:\Users\ada\job.py", "job.py"),
        (r"C:\Users\ada\env\Lib\site-packages\torch\nn\init.py", "torch/nn/init.py"),
        ("/home/ada/env/lib/python3.9/json/encoder.py", "json/encoder.py"),
        ("./job.py", "job.py"),
    ],
)
def test_paths_from_other_machines_are_short(path, short):
    assert short_path(path) == short


@pytest.mark.system
@pytest.mark.parametrize(
    "ending", ["html", "md", "csv", "prof", "speedscope.json", "folded", "pprof", "dot", "snakeviz.html"]
)
def test_no_export_shows_the_home_folder(tmp_path, monkeypatch, ending):
    home = tmp_path / "ada_lovelace"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    source = f"import time\ndef main():\n    made(); time.sleep(0.05 * bool('{home}/data'))\n"
    (home / "job.py").write_text(source)
    variables = {}
    exec(compile(source, str(home / "job.py"), "exec"), variables)
    exec(compile("def made(): time.sleep(0.05)", f"<generated from {home}/job.py>", "exec"), variables)
    data = perflab.profile(variables["main"], "lines", name=f"load('{home}/data')").export(f"p.{ending}").read_bytes()
    data = gzip.decompress(data) if ending == "pprof" else data
    assert re.search(rb"job\.py", data)
    assert b"ada_lovelace" not in data


def test_torchs_stacks_are_in_microseconds():
    stacks = [
        "train.py(9):_<module>;nn.Module:_Linear_0;<built-in_function_linear> 300000",
        "lib/a.py(3):_my_step 100000",
    ]
    Path("stacks.txt").write_text("\r\n".join(stacks), "utf-8")
    frame = perflab.load("stacks.txt").frame.set_index("function")
    assert frame["self_s"].sum() == pytest.approx(0.4)
    assert frame.loc["my_step", ["file", "line", "self_s"]].tolist() == ["lib/a.py", 3, pytest.approx(0.1)]


@pytest.mark.parametrize(("mode", "figure"), [("calls", "self_s"), ("memory", "self_bytes")])
def test_pprof_is_read_back(mode, figure):
    kept = []
    made = perflab.profile(lambda: kept.extend(sorted(str(n) for n in range(20_000))), mode)
    ours, back = (each.frame.groupby("function")[figure].sum() for each in (made, perflab.load(made.export("a.pb.gz"))))
    assert back[back > 0].to_dict() == pytest.approx(ours[ours > 0].to_dict(), abs=1e-6)
