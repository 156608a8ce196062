"""Bad files get an error that names the cause."""

import os
import resource
import struct
import time
from pathlib import Path

import pytest

import perflab
from perflab.binary import isolation
from perflab.binary.isolation import Failed, IsolatedProcess
from tests.support.native import object_file, rows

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
    with IsolatedProcess() as isolated:
        with pytest.raises(Failed, match="crashed"):
            isolated.call(os._exit, 1)
        with pytest.raises(Failed, match="ValueError"):
            isolated.call(int, "no number")
        assert 0 < isolated.call(resource.getrlimit, resource.RLIMIT_DATA)[0] < 1 << 30
        assert isolated.call(len, "again") == 5
        monkeypatch.setattr(isolation, "_SECONDS", 0.05)
        with pytest.raises(Failed, match="took more than"):
            isolated.call(time.sleep, 1000)
