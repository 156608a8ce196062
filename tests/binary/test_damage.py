"""Bad files get an error that names the cause. Mutated ones get that or an answer that adds up, and nothing else."""

import os
import random
import resource
import struct
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import perflab
from perflab.binary import apart as apart_module
from perflab.binary.apart import Apart, Failed
from perflab.binary.levels import Ledger
from perflab.binary.reading import Reading
from perflab.binary.subject import read_subject
from perflab.core.progress import Progress
from perflab.experiments.sizing.size_models import find_model
from tests.support.native import cmake_graph, object_file, paddle_files, rows, weighted_model

pytestmark = pytest.mark.usefixtures("one_process")


def refusal(content, name="libbad.so"):
    Path(name).write_bytes(content)
    with pytest.raises(perflab.PerflabError) as caught:
        perflab.size(name)
    assert name in str(caught.value)
    return str(caught.value)


def patched(data, offset, layout, value):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, value)
    return data


@pytest.mark.parametrize("name", ["x86_64.so", "mips.so", "gnu.a", "bsd.a", "arm64.dylib", "fat.dylib", "i686.dll"])
def test_a_truncated_file(native, name):
    data = (native / name).read_bytes()
    for length in (3, 20, 100, len(data) // 2, len(data) - 3):
        assert "cut short" in refusal(data[:length])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            b"/* GNU ld script */\nOUTPUT_FORMAT(elf64-x86-64)\nGROUP ( /lib/libc.so.6 )",
            "linker script.*/lib/libc.so.6",
        ),
        (b"INPUT(libtinfo.so.6 -ltinfo)", "linker script"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"", "is empty"),
        (b"MZ is how this text starts", "is not a library"),
        (b"\xca\xfe\xba\xbe\0\0\0\x41 a Java class", "is not a library"),
        (b"PK\3\4 and no more", "cut short or damaged"),
    ],
)
def test_a_file_that_is_no_library(content, cause):
    Path("libbad.so").write_bytes(content)
    with pytest.raises(perflab.PerflabError, match=cause):
        perflab.size("libbad.so")


def test_a_pipe_is_not_waited_on():
    os.mkfifo("pipe.so")
    with pytest.raises(perflab.PerflabError, match="not an ordinary file"):
        perflab.size("pipe.so")


def test_a_table_that_claims_more_than_the_file_holds(native):
    elf, macho, pe = (object_file("a.o", {"f": 4}), native / "arm64.dylib", native / "x86_64.dll")
    elf, macho, pe = elf.read_bytes(), macho.read_bytes(), pe.read_bytes()
    assert "section table claims 60,000 entries" in refusal(patched(elf, 60, "<H", 60_000))
    assert "section '.symtab' would end at byte" in refusal(patched(elf, len(elf) - 96, "<Q", 24 << 40))
    assert "claims 4,000,000,000 load commands" in refusal(patched(macho, 16, "<I", 4_000_000_000))
    symbols = macho.index(struct.pack("<II", 2, 24))
    assert "symbol table claims 99,999,999 entries" in refusal(patched(macho, symbols + 12, "<I", 99_999_999))
    assert "section table claims 65,535 entries" in refusal(patched(pe, pe.index(b"PE\0\0") + 6, "<H", 65_535))
    archive = (native / "gnu.a").read_bytes()
    assert "would end at byte 10,000,000,067" in refusal(archive[:56] + b"9999999999" + archive[66:])


def test_a_thin_archive_names_its_missing_member_and_is_not_followed_round(native):
    assert "needs 'objects/backward_with_a_long_name.o'" in refusal((native / "thin.a").read_bytes())
    Path("self.a").write_bytes(b"!<thin>\n" + b"self.a/".ljust(48) + b"68".ljust(10) + b"`\n")
    assert perflab.size("self.a").meta["file_bytes"] == 2 * 68


def test_a_name_that_overflows_the_demanglers_stack_still_has_its_row():
    name = "_Z1f" + "P" * 2_000_000 + "i"
    result = perflab.size(object_file("deep.o", {name: 10}), by="symbol")
    assert sorted(rows(result).values())[0] == 10


def test_a_call_apart_survives_a_crash_and_a_hang(monkeypatch):
    with Apart() as apart:
        with pytest.raises(Failed, match="crashed"):
            apart.call(os._exit, 1)
        with pytest.raises(Failed, match="ValueError"):
            apart.call(int, "no number")
        assert 0 < apart.call(resource.getrlimit, resource.RLIMIT_DATA)[0] < 1 << 30
        assert apart.call(len, "again") == 5
        monkeypatch.setattr(apart_module, "_SECONDS", 0.05)
        with pytest.raises(Failed, match="took more than"):
            apart.call(time.sleep, 1000)


def mutants(data, count, seed):
    """Most changes fall on bytes that are not zero, or beside them, which is where headers and tables are."""
    rng, busy = random.Random(seed), np.flatnonzero(np.frombuffer(data, np.uint8)).tolist()
    extremes = [b"\0", b"\xff", b"\x80", b"\xff" * 4, b"\xff" * 8, b"\0" * 8, b"\xff\xff\xff\x7f", b"9", b"/"]
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(rng.choice((1, 1, 2, 4, 16))):
            at = rng.choice(busy[:64] if rng.random() < 0.2 else busy) + rng.randrange(4)
            piece = rng.choice(extremes) if rng.random() < 0.5 else rng.randbytes(1)
            changed[at : at + len(piece)] = piece
        yield changed[: rng.randrange(len(data))] if rng.random() < 0.05 else changed[: len(data)]


def fuzz(path, count, apart, others=0):
    """`others` are the bytes of the files that count with it."""
    outcomes, data = set(), path.read_bytes()
    for number, mutant in enumerate(mutants(data, count * int(os.environ.get("PERFLAB_FUZZ", 1)), path.name)):
        path.unlink()
        path.write_bytes(mutant)
        try:
            subject = read_subject(path, Reading(apart, "dwarf" in path.name), Progress(""), None, find_model)
        except perflab.PerflabError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        ledger = Ledger(subject.pieces, apart)
        assert min(ledger.file_bytes.min(initial=0), ledger.vm_bytes.min(initial=0)) >= 0, number
        assert others is None or ledger.file_bytes.sum() == len(mutant) + others, number
        for level in ("namespace", "template"):
            ledger.labels(level)
    assert outcomes == {"read", "refused"}


ROUNDS = {"app/bin/rpath.so": 120, "mips.so": 100, "objects/common.o": 100, "gnu.a": 60, "bsd.a": 60, "fat.a": 12}
ROUNDS |= {"arm64.dylib": 50, "program.exe": 50, "dwarf5.so": 25}


@pytest.mark.parametrize(("name", "count"), ROUNDS.items())
def test_fuzzed_native_files(native, apart, name, count):
    path = Path(Path(name).name)
    path.write_bytes((native / name).read_bytes())
    fuzz(path, count, apart)


def test_fuzzed_wheels_graphs_and_models(apart):
    Path("m.onnx").write_bytes(weighted_model(rows=1).SerializeToString())
    fuzz(Path("m.onnx"), 60, apart)
    with zipfile.ZipFile("a.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("a/b.py"), "x = 1\n" * 9)
    fuzz(Path("a.whl"), 60, apart, None)
    fuzz(cmake_graph("a.dot", {"a": "egg", "b": "octagon"}, [("a", "b")]), 60, apart, None)
    for changed, other in (("m.pdiparams", "m.json"), ("m.json", "m.pdiparams")):
        paddle_files("m", {"w": np.zeros((2, 3)), "b": np.ones(3)})
        fuzz(Path(changed), 80, apart, Path(other).stat().st_size)
