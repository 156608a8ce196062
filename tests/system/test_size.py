"""`size` beside the real binutils and CMake, on a library built here, and its treemap in a browser."""

import re
from collections import Counter
from pathlib import Path

import pytest

import perflab
from tests.support.native import FIXTURES, check_whole, object_file, rows, said

pytestmark = pytest.mark.system
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(demo CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(grad STATIC {sources}/backward.cc)
set_target_properties(grad PROPERTIES OUTPUT_NAME renamed)
add_library(demo::grad ALIAS grad)
add_library(headers INTERFACE)
add_library(ops OBJECT {sources}/forward.cc)
add_library(infer SHARED use.cc)
set_target_properties(infer PROPERTIES VERSION 1.2)
target_link_libraries(infer PRIVATE ops demo::grad headers m)
"""
USE = """
#include <vector>
namespace phi { int AddGradKernel(const int*); }
static thread_local int calls[30] = {1};
int use(std::vector<int>& x) { x.push_back(++calls[x[0]]); return phi::AddGradKernel(x.data()); }
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "CMakeLists.txt").write_text(PROJECT.format(sources=FIXTURES.as_posix()))
    (folder / "use.cc").write_text(USE)
    graph = f"--graphviz={folder}/build/targets.dot"
    said("cmake", "-S", folder, "-B", folder / "build", "-DCMAKE_BUILD_TYPE=RelWithDebInfo", graph)
    said("cmake", "--build", folder / "build")
    return folder / "build"


def test_a_library_agrees_with_nm_size_and_readelf(build):
    path = build / "libinfer.so"
    result = perflab.size(path, by="segment,section,unit,symbol")
    check_whole(result, path.stat().st_size)
    frame = result.frame.assign(size=result.frame[["file_bytes", "vm_bytes"]].max(axis=1))

    places = set(re.findall(r"(?m)^(\d+) (\d+) \w ", said("nm", "-S", "-t", "d", path)))
    assert Counter(frame[frame["symbols"] > 0]["size"]) == Counter(int(size) for _, size in places)
    sections = frame.groupby("section")["size"].sum()
    listed = re.findall(r"(?m)^(\.\S+) +(\d+) +\d+$", said("size", "-A", path))
    assert len(listed) > 15
    assert all(sections.get(name, 0) == int(size) for name, size in listed if name != ".tbss")
    loads = re.findall(r"LOAD +\S+ \S+ \S+ (\S+) (\S+)", said("readelf", "-lW", path))
    segments = frame[frame["segment"].str.startswith("LOAD")].groupby("segment")[["file_bytes", "vm_bytes"]].sum()
    assert segments.to_numpy().tolist() == [[int(size, 16) for size in load] for load in loads]

    units = frame.set_index("symbol")["unit"].str.rpartition("/")[2]
    assert list(units[["entry", "table", "phi::Upgrade(int)"]]) == ["forward.cc", "forward.cc", "backward.cc"]
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", said("readelf", "-d", path)))
    targets = result.tables["targets"]
    assert set(targets.query("depth == 1")["target"]) == needed
    loaded = dict(re.findall(r"(\S+) => (/\S+)", said("ldd", path)))
    assert loaded
    assert all(
        targets.set_index("target").at[name, "file_bytes"] == Path(loaded[name]).stat().st_size for name in loaded
    )


def test_stripping_saves_what_was_said(build):
    path = build / "libinfer.so"
    savings = perflab.size(path).tables["savings"].set_index("what")["file_bytes"]
    said("strip", "-o", "stripped.so", path)
    saved = path.stat().st_size - Path("stripped.so").stat().st_size
    assert saved == pytest.approx(savings["debug info"] + savings["symbol tables"], abs=1000)


def test_the_graph_that_cmake_writes(build):
    result = perflab.size(build / "libinfer.so", graph=build / "targets.dot", why="grad", cut="infer -> grad")
    sizes = result.tables["targets"].set_index("target")["file_bytes"]
    assert sizes.dropna().to_dict() == {
        "infer": (build / "libinfer.so").stat().st_size,
        "grad": (build / "librenamed.a").stat().st_size,
        "ops": next(build.rglob("forward.cc.o")).stat().st_size,
        "headers": 0,
    }
    assert result.tables["paths"]["path"].tolist() == ["infer → grad"]
    assert result.tables["dropped"]["target"].tolist() == ["grad"]
    members = rows(perflab.size(build / "librenamed.a", by="unit"))
    assert next(iter(members)).endswith("backward.cc")


def test_the_treemap_drills_in_and_out(browser):
    symbols = {"_ZN3phi3bigEv": 60_000, "_ZN3phi5smallEv": 20_000, "<b>plain</b>": 20_000}
    report = perflab.size(object_file("a.o", symbols), by="namespace").export("report.html")
    page, errors = browser.new_page(viewport={"width": 1100, "height": 1100}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(Path(report).absolute().as_uri())
    frame = page.frame_locator("iframe")

    def area(selector):
        box = frame.locator(selector).bounding_box()
        return box["width"] * box["height"]

    assert area('.tile[title^="phi:"][tabindex]') / area("#map") == pytest.approx(0.8, abs=0.02)
    assert frame.locator(".tile", has_text="<b>plain</b>").count() == 1
    frame.locator('.tile[title^="phi::big"]').click()
    assert frame.locator("#path button").all_inner_texts() == ["a.o", "phi · 80 kB"]
    assert area('.tile[title^="phi::big"]') / area("#map") == pytest.approx(0.75, abs=0.01)
    frame.locator("#search").fill("SMALL")
    assert frame.locator(".match").all_inner_texts() == ["small() 20 kB"]
    frame.locator("#path button").first.click()
    assert frame.locator("#path button").count() == 1
    assert not errors
    page.close()


def test_objects_for_link_time_optimisation_are_explained():
    said("g++", "-flto", "-c", FIXTURES / "forward.cc", "-o", "lto.o")
    result = perflab.size("lto.o")
    assert [label for label in result.frame["label"] if "lto" in label] == [".gnu.lto_*"]
    assert any("built with -flto" in each for each in result.findings)


def test_builds_from_two_folders_get_a_caveat():
    for folder in ("old", "new"):
        Path(folder).mkdir()
        Path(folder, "f.cc").write_text("int f() { return 1; }")
        said("g++", "-g", "-shared", f"{folder}/f.cc", "-o", f"{folder}.so")
    for base, warned in (("old.so", True), ("new.so", False)):
        findings = perflab.size("new.so", by="unit", base=base).findings
        assert any("share no compile unit" in each for each in findings) == warned
