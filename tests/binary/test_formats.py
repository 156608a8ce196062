"""Each format, on files that real tools made, against what nm, size and readelf said of them."""

import re

import pytest

import perflab
from tests.support.native import check_whole, object_file, rows

pytestmark = pytest.mark.usefixtures("one_process")


def oracle(native, name):
    return (native / "oracle" / name).read_text()


def section_sizes(native, name):
    return [
        (found[1], int(found[2])) for found in re.finditer(r"(?m)^(\S+) +(\d+) +\d+$", oracle(native, f"{name}.size"))
    ]


@pytest.mark.parametrize("name", ["i386.so", "armv7.so", "mips.so", "aarch64.so", "powerpc64.so", "program"])
def test_elf_agrees_with_nm_size_and_readelf(native, name):
    result = perflab.size(native / name, by="segment,section,symbol")
    check_whole(result, (native / name).stat().st_size)
    frame = result.frame.assign(size=result.frame[["file_bytes", "vm_bytes"]].max(axis=1))

    listed = {each[2]: int(each[1]) for each in re.finditer(r"(?m)^\d+ (\d+) \w (.*)$", oracle(native, f"{name}.nm"))}
    expected = {symbol: size for symbol, size in listed.items() if size and symbol != "entry_alias"}
    assert frame[frame["symbols"] > 0].set_index("symbol")["size"].to_dict() == expected

    sections = frame.groupby("section")["size"].sum()
    assert all(sections.get(section, 0) == size for section, size in section_sizes(native, name))
    assert rows(result, "file_bytes")[next(label for label in frame["label"] if label.endswith("scratch"))] == 0

    loads = re.findall(r"LOAD +\S+ \S+ \S+ (\S+) (\S+)", oracle(native, f"{name}.segments"))
    segments = frame[frame["segment"].str.startswith("LOAD")].groupby("segment")[["file_bytes", "vm_bytes"]].sum()
    assert segments.to_numpy().tolist() == [[int(size, 16) for size in load] for load in loads]


def test_aliases_and_overlaps_count_once():
    symbols = {"__inner": (0, 100), "outer": (0, 100), "part": (10, 20), "tail": (90, 30), "beyond": (150, 9999)}
    path = object_file("a.o", symbols, text_bytes=200)
    result = perflab.size(path, by="section,symbol")
    check_whole(result, path.stat().st_size)
    text = result.frame.query("section == '.text'").set_index("symbol")["file_bytes"].to_dict()
    assert text == {"outer": 100, "beyond": 50, "[unattributed]": 30, "tail": 20}


def test_common_symbols_take_memory_and_no_bytes(native):
    result = perflab.size(native / "objects/common.o", by="symbol")
    assert (rows(result, "vm_bytes")["pool"], rows(result)["pool"], result.meta["vm_bytes"]) == (400, 0, 440)


def test_a_file_with_no_section_table_has_its_segments(native):
    bare, whole = (perflab.size(native / name, by="segment") for name in ("sectionless.so", "x86_64.so"))
    check_whole(bare, (native / "sectionless.so").stat().st_size)
    assert rows(bare, "vm_bytes") == rows(whole, "vm_bytes")


@pytest.mark.parametrize("name", ["gnu.a", "bsd.a", "thin.a"])
def test_an_archive_by_member(native, name):
    objects = {
        each: (native / "objects" / each).stat().st_size for each in ("forward.o", "backward_with_a_long_name.o")
    }
    result = perflab.size(native / name, by="member")
    check_whole(result, (native / name).stat().st_size + sum(objects.values()) * (name == "thin.a"))
    found = {label.removeprefix("objects/"): size for label, size in rows(result).items()}
    assert found.keys() == {*objects, "[archive index]", "[headers]"}
    assert objects.items() <= found.items()
    (repeat,) = result.tables["repeats"].itertuples()
    assert (repeat.symbol, repeat.copies) == ("int phi::Scale<int>(int const*, int)", 2)
    assert repeat.extra_bytes * 2 == repeat.file_bytes
    assert ".text.*" in set(result.tables["sections"]["section"])


def test_an_archive_of_windows_objects_has_members(native):
    result = perflab.size(native / "windows.lib", by="member")
    check_whole(result, (native / "windows.lib").stat().st_size)
    assert {"forward.o", "backward.o"} <= rows(result).keys()


def test_macho_agrees_with_size_and_nm(native):
    result = perflab.size(native / "arm64.dylib", by="section,symbol")
    check_whole(result, (native / "arm64.dylib").stat().st_size)
    frame = result.frame[result.frame["section"].str.contains(",")]
    sections = frame.groupby("section")["vm_bytes"].sum()
    found = [(name.partition(",")[2], size) for name, size in sections.items()]
    assert sorted(found) == sorted(section_sizes(native, "arm64.dylib"))
    starts = {each[2]: int(each[1]) for each in re.finditer(r"(?m)^(\d+) \w (.*)$", oracle(native, "arm64.dylib.nm"))}
    sizes = frame.set_index("symbol")["vm_bytes"]
    build, hidden = "paddle::dialect::Build(short const*)", "paddle::dialect::Hidden(int)"
    assert (sizes[build], sizes["table"], sizes["scratch"]) == (starts[hidden] - starts[build], 4096, 8192)
    assert any("estimate" in finding and "Mach-O" in finding for finding in result.findings)


def test_a_fat_file_by_architecture(native):
    result = perflab.size(native / "fat.dylib", by="arch")
    check_whole(result, (native / "fat.dylib").stat().st_size)
    assert all(rows(result)[arch] == (native / f"{arch}.dylib").stat().st_size for arch in ("arm64", "x86_64"))
    archive = perflab.size(native / "fat.a", by="arch,member")
    check_whole(archive, (native / "fat.a").stat().st_size)
    assert archive.frame.query("arch == 'arm64'")["file_bytes"].sum() == (native / "darwin-arm64.a").stat().st_size
    # One for each architecture: the copies in two of them are no repeats.
    assert archive.tables["repeats"]["copies"].tolist() == [2, 2]


@pytest.mark.parametrize("name", ["i686.dll", "x86_64.dll"])
def test_pe_agrees_with_readobj(native, name):
    result = perflab.size(native / name)
    check_whole(result, (native / name).stat().st_size)
    pattern = r"(?s)Name: (\S+).*?VirtualSize: (\S+).*?RawDataSize: (\d+)"
    expected = re.findall(pattern, oracle(native, f"{name}.sections"))
    assert len(expected) >= 3
    for section, memory, stored in expected:
        assert (rows(result)[section], rows(result, "vm_bytes")[section]) == (int(stored), int(memory, 16))
    assert result.tables["savings"].set_index("what").loc["exported names", "count"] == 1


@pytest.mark.parametrize("name", ["dwarf4.so", "dwarf5.so", "compressed.so", "dwarf.a"])
def test_compile_units(native, name):
    result = perflab.size(native / name, by="unit,section,symbol")
    check_whole(result, (native / name).stat().st_size)
    units = result.frame.set_index("symbol")["unit"]
    assert list(units[["entry", "table", "scratch"]]) == ["forward.cc"] * 3
    assert list(units[["phi::Upgrade(int)", "paddle::primitive::saved"]]) == ["backward.cc"] * 2
    owners = set(result.frame.query("section == '.debug_info'")["unit"])
    assert owners == ({"[unattributed]"} if name == "compressed.so" else {"forward.cc", "backward.cc"})


def test_a_stripped_library_says_what_is_covered_and_takes_a_debug_file(native):
    whole, stripped = (perflab.size(native / name, by="symbol") for name in ("dwarf5.so", "stripped.so"))
    hidden = "paddle::dialect::Hidden(int)"
    assert stripped.meta["covered_code_bytes"] == whole.meta["covered_code_bytes"] - rows(whole)[hidden]
    share = stripped.meta["covered_code_bytes"] / stripped.meta["code_bytes"]
    assert f"stripped: its symbols cover {share:.0%} of its code" in stripped.findings[0]

    helped = perflab.size(native / "stripped.so", by="unit,symbol", debug=native / "dwarf5.debug")
    check_whole(helped, (native / "stripped.so").stat().st_size)
    assert helped.frame.query("symbol == @hidden")[["unit", "file_bytes"]].to_numpy().tolist() == [
        ["forward.cc", rows(whole)[hidden]]
    ]
    assert not any("stripped" in finding for finding in helped.findings)


@pytest.mark.parametrize(
    ("name", "debug", "cause"),
    [
        ("stripped.so", "dwarf4.so", "from another build"),
        ("stripped.so", "stripped.so", "has no symbol table"),
        ("stripped.so", "gnu.a", "is not an ELF file"),
        ("gnu.a", "dwarf5.debug", "goes with one ELF library"),
    ],
)
def test_a_debug_file_that_does_not_fit_is_refused(native, name, debug, cause):
    with pytest.raises(perflab.PerflabError, match=cause):
        perflab.size(native / name, debug=native / debug)
