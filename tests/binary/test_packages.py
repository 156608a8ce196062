import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

import perflab
from tests.support.native import check_whole, rows

pytestmark = pytest.mark.usefixtures("one_process")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def wheel(files, name="demo-1.0-py3-none-any.whl"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for label, content in files.items():
            archive.writestr(label, content)
    return Path(name)


def test_a_wheel_adds_up_unpacked_and_leaves_nothing_behind(native, scratch):
    files = {f"demo/{name}": (native / "app" / name).read_bytes() for name in ("bin/runpath.so", "lib/libmiddle.so")}
    files |= {"demo/données.py": b"x = 1\n" * 500, "demo/empty": b""}
    path = wheel(files)
    result = perflab.size(path, by="file,section")
    check_whole(result, sum(map(len, files.values())))
    assert result.frame.groupby("file")["file_bytes"].sum().to_dict() == {k: len(v) for k, v in files.items()}
    assert result.meta["packed_bytes"] == path.stat().st_size
    packed = result.tables["files"].set_index("file")["packed_bytes"]
    assert all(packed[each.filename] == each.compress_size for each in zipfile.ZipFile(path).infolist()[:3])
    assert ("runpath.so", "libmiddle.so") in set(result.tables["links"][["source", "target"]].itertuples(False))
    assert not os.listdir(scratch)


@pytest.mark.parametrize("name", ["../outside.txt", "a/../../../outside.txt", "..\\outside.txt", "C:/outside.txt"])
def test_a_wheel_that_would_write_outside_is_refused(scratch, name):
    with pytest.raises(perflab.PerflabError, match="outside its folder"):
        perflab.size(wheel({name: b"x"}))
    assert not list(scratch.parent.rglob("*outside*"))


def test_a_wheel_that_expands_past_the_limit_is_refused(scratch):
    data = bytearray(wheel({"zeros": bytes(1000)}).read_bytes())
    at = data.index(b"PK\1\2") + 24
    data[at : at + 4] = (3_000_000_000).to_bytes(4, "little")
    Path("bomb.whl").write_bytes(data)
    with pytest.raises(perflab.PerflabError, match=r"would expand from \d+ B to 3.00 GB, is over the limit of 250"):
        perflab.size("bomb.whl")


def test_a_wheel_that_understates_a_size_is_damaged(scratch):
    data = bytearray(wheel({"zeros": bytes(1_000_000)}).read_bytes())
    at = data.index(b"PK\1\2") + 24
    data[at : at + 4] = (10).to_bytes(4, "little")
    Path("liar.whl").write_bytes(data)
    with pytest.raises(perflab.PerflabError, match="damaged"):
        perflab.size("liar.whl")
    assert not os.listdir(scratch)


def test_a_folder_counts_each_file_once_whatever_it_is(native):
    folder = Path("my libs é")
    shutil.copytree(native / "objects", folder / "objects")
    for name in ("x86_64.so", "thin.a"):
        shutil.copy(native / name, folder)
    (folder / "cut.so").write_bytes((native / "x86_64.so").read_bytes()[:900])
    (folder / "libc.so").write_text("GROUP ( libc.so.6 )")
    for name in ("a.bin", os.fsdecode(b"b\xff.bin")):
        (folder / name).write_bytes(bytes(200_000))
    total = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    (folder / "inside.so").symlink_to("x86_64.so")
    (folder / "loop").symlink_to(".")
    (folder / "broken").symlink_to("nowhere")
    for name in ("outside.so", "outside_again.so"):
        (folder / name).symlink_to(native / "slim.so")
    os.mkfifo(folder / "pipe")
    result = perflab.size(folder, by="file")
    check_whole(result, total + (native / "slim.so").stat().st_size)
    assert rows(result)["cut.so"] == 900
    assert result.findings[0].startswith("Counted whole: 'cut.so' is cut short")
    assert result.tables["savings"].iloc[0].tolist() == ["duplicate files", 200_000, 1, False]
    assert rows(perflab.load(result.id)) == rows(result)


def test_an_empty_folder_has_no_rows():
    os.mkdir("nothing")
    result = perflab.size("nothing", by="file,namespace,symbol")
    assert (result.meta["file_bytes"], len(result.frame)) == (0, 0)
    assert "0 B" in repr(result)
    assert result._repr_html_()


def test_an_installed_package_is_found_by_either_name_and_not_imported(native, tmp_path, monkeypatch):
    site = tmp_path / "site"
    files = {"boomy/__init__.py": b"raise SystemExit", "boomy_dist.libs/libx.so": (native / "slim.so").read_bytes()}
    files["boomy_dist-1.dist-info/METADATA"] = b"Name: boomy-dist\nVersion: 1\n"
    record = "".join(f"{name},,\n" for name in files).encode()
    for name, content in (files | {"boomy_dist-1.dist-info/RECORD": record, "other.libs/liby.so": b"y"}).items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(content)
    monkeypatch.syspath_prepend(site)
    sizes = {name: len(content) for name, content in files.items()}
    assert rows(perflab.size("boomy-dist", by="file")) == sizes
    assert rows(perflab.size("boomy", by="file")) == {name: size for name, size in sizes.items() if "info" not in name}
    assert "boomy" not in sys.modules


def test_a_missing_name_suggests_a_neighbour():
    Path("libinfer.so").touch()
    with pytest.raises(perflab.PerflabError, match=r"no file, folder or installed package .* mean 'libinfer.so'"):
        perflab.size("libinfr.so")
