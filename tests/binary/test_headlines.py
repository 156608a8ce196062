"""What a size's view leads with, and what it admits there."""

import shutil
import subprocess
from pathlib import Path

import pytest

import perflab
from perflab.render.views import view_of
from tests.support.native import said


def package(name, native, **sizes):
    (folder := Path(name)).mkdir()
    shutil.copy(native / "dwarf5.so", folder)
    for file, size in sizes.items():
        (folder / file).write_bytes(b"x" * size)
    return folder


def first_row(result):
    table = view_of(result).blocks[0]
    return table.columns[0].title, table.rows[0][0].text


def test_a_package_leads_with_its_files_and_keeps_its_frame(native):
    old, new = package("old", native, table=900_000, notes=9), package("new", native, table=900_000, notes=70_000)
    result = perflab.size(old)
    assert first_row(result) == ("file", "table")
    assert "The largest file is table" in view_of(result).lead
    assert result.plot().axes[0].get_yticklabels()[0].get_text() == "table"
    assert "section" in result.frame
    assert first_row(perflab.size(old, by="section"))[0] == first_row(perflab.size(old / "dwarf5.so"))[0] == "section"
    for change in (perflab.size(new, base=old), perflab.diff(result, perflab.size(new))):
        assert first_row(change) == ("file", "notes")


def test_an_unread_file_is_in_the_headline_of_a_size_and_of_a_change(native):
    whole, damaged = package("whole", native, a=1), package("damaged", native, a=1)
    (damaged / "cut.so").write_bytes((native / "dwarf5.so").read_bytes()[:3000])
    a, b = perflab.size(whole), perflab.size(damaged)
    assert view_of(a).doubts == ()
    for result in (b, perflab.size(whole, base=damaged), perflab.diff(a, b), perflab.diff(b, a)):
        assert "Counted whole: 'cut.so'" in view_of(result).lead


def test_a_partial_breakdown_is_in_the_headline(native):
    folder = package("big", native, table=900_000)
    assert "of the bytes belong to no symbol" in view_of(perflab.size(folder, by="symbol")).lead
    few = [perflab.size(each, by="section", top=2) for each in (native / "dwarf5.so", folder)]
    assert "only the largest rows were stored" in view_of(perflab.diff(*few)).lead


@pytest.mark.system
def test_imports_are_not_counted_as_exports_that_could_be_hidden():
    def built(name, source, *flags):
        Path("a.c").write_text(source)
        subprocess.run(["cc", *flags, "a.c", "-o", name], check=True)
        return perflab.size(name).tables["savings"].set_index("what")

    imports = [f"imported_{n}_{'x' * 50}" for n in range(200)]
    calls = "".join(f"void {each}(void);" for each in imports) + "void {}(void) {{" + "();".join(imports) + "();}}"
    own = "".join(f"int own_{n}_{'y' * 40}(void) {{ return {n}; }}" for n in range(50))
    savings = built("open.so", calls.format("entry") + own, "-shared", "-fPIC")
    built("hidden.so", calls.format("entry") + own, "-shared", "-fPIC", "-fvisibility=hidden")
    tables = (".dynsym", ".dynstr", ".hash", ".gnu.hash", ".gnu.version")
    before, after = (
        perflab.size(name).frame.set_index("section")["file_bytes"].filter(tables).sum()
        for name in ("open.so", "hidden.so")
    )
    assert savings.loc["exported names", "count"] == 51
    assert savings.loc["exported names", "file_bytes"] == pytest.approx(before - after, rel=0.03)
    assert "exported names" not in built("module.so", calls.format("PyInit_module"), "-shared", "-fPIC").index
    program = built("program", "#include <stdio.h>\nint main(void) { return fputc(1, stdout); }", "-fno-pie", "-no-pie")
    assert "stdout" in str(said("nm", "-D", "program"))
    assert "exported names" not in program.index
