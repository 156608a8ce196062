import itertools
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab.binary.links import Graph, Target, graph_tables, paths_to, unneeded
from tests.support.native import check_whole, cmake_graph

pytestmark = pytest.mark.usefixtures("one_process")


def targets(result, column="file_bytes"):
    return result.tables["targets"].set_index("target")[column].fillna(-1).to_dict()


def test_needed_libraries_are_found_as_the_loader_would(native, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    sizes = {path.name: path.stat().st_size for path in (native / "app").rglob("*.so*")}
    result = perflab.size(native / "app/bin/rpath.so", why="leaf", cut="rpath.so -> middle")
    assert targets(result) == {
        name: sizes.get(name, -1) for name in ("rpath.so", "libmiddle.so", "libleaf.so.1", "libgone.so")
    }
    assert result.tables["paths"]["path"].tolist() == ["rpath.so → libmiddle.so → libleaf.so.1"]
    assert result.tables["dropped"]["file_bytes"].sum() == sizes["libmiddle.so"] + sizes["libleaf.so.1"]

    # Unlike an RPATH, a RUNPATH doesn't hold for what a library needs in its turn.
    assert targets(perflab.size(native / "app/bin/runpath.so"), "type")["libleaf.so.1"] == "not found"
    Path("other").mkdir()
    shutil.copy(native / "i386.so", "other/libleaf.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{Path('other').absolute()}:{native / 'app/lib'}")
    assert targets(perflab.size(native / "app/bin/runpath.so"))["libleaf.so.1"] == sizes["libleaf.so.1"]


def test_a_linked_program_looks_beside_its_real_file_and_what_is_missing_is_said(native):
    Path("program").symlink_to(native / "app/bin/rpath.so")
    result = perflab.size("program")
    assert targets(result, "type")["libmiddle.so"] == "library"
    assert any(each.startswith("Not found") and each.endswith(": libgone.so.") for each in result.findings)


@pytest.mark.parametrize(("name", "needed"), [("arm64.dylib", "app/lib/libleaf.dylib"), ("program.exe", "x86_64.dll")])
def test_needed_libraries_of_macho_and_pe(native, name, needed):
    assert targets(perflab.size(native / name))[Path(needed).name] == (native / needed).stat().st_size


@pytest.fixture
def build():
    sizes = {"app": 1, "core/libcore.a": 10, "libops.a": 100, "libgrad.a": 1000, "libtape.so.1.2": 10_000, "test": 2}
    for name, size in sizes.items():
        Path("build", name).parent.mkdir(parents=True, exist_ok=True)
        Path("build", name).write_bytes(bytes(size))
    shapes = {"app": "egg", "test": "egg", "tape": "doubleoctagon", "headers": "pentagon", "m": "septagon"}
    shapes |= dict.fromkeys(("core", "ops", "grad", "unbuilt"), "octagon")
    links = "app-core app-ops core-ops ops-grad grad-ops grad-tape ops-m core-headers test-tape test-unbuilt"
    return cmake_graph("build/targets.dot", shapes, [link.split("-") for link in links.split()])


def test_a_cmake_graph_has_sizes_paths_and_cuts(build):
    result = perflab.size(build, by="file", why="grad", cut="ops -> grad")
    check_whole(result, 11_113)
    expected = {"app": 1, "core": 10, "ops": 100, "grad": 1000, "tape": 10_000, "test": 2, "headers": 0}
    assert targets(result) == expected | {"m": -1, "unbuilt": -1}
    assert result.tables["paths"]["path"].tolist() == ["app → ops → grad", "app → core → ops → grad"]
    assert result.tables["dropped"]["target"].tolist() == ["grad"]
    assert "drops 1 target (grad): 1.00 kB. As a saving that is an estimate" in result.findings[1]
    assert "No built file was found for unbuilt." in result.findings[2]


def test_the_graph_starts_at_the_file_that_is_measured(build, native):
    shutil.copy(native / "program", "build/app")
    one, both = (perflab.size("build/app", graph=build, cut=["app->ops", "core -> ops"][:n]) for n in (1, 2))
    assert one.findings[0] == "Cutting app → ops drops nothing: core pulls in ops too."
    assert both.tables["dropped"]["target"].tolist() == ["tape", "grad", "ops", "m"]
    assert "test" not in targets(both)
    assert both.tables["links"].iloc[0].tolist() == ["ops", "grad", "private", 2, 11_000, "tape, grad"]


def test_a_graph_above_a_ninja_build_whose_target_names_its_own_file():
    dot = cmake_graph("targets.dot", {"my-lib.x": "octagon"}, [])
    Path("out").mkdir()
    Path("out/CMakeCache.txt").touch()
    Path("out/build.ninja").write_text("build libother.a: C_STATIC_LIBRARY_LINKER__my-lib.2ex_ a.c.o\n")
    Path("out/libother.a").write_bytes(bytes(77))
    assert targets(perflab.size(dot)) == {"my-lib.x": 77}
    shutil.copytree("out", "second")
    with pytest.raises(perflab.PerflabError, match="several builds"):
        perflab.size(dot)
    assert targets(perflab.size("second", graph=dot)) == {"my-lib.x": 77}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"why": "gard"}, "Did you mean 'grad'"),
        ({"cut": "app -> grad"}, "no link to 'grad'. These do: ops"),
        ({"cut": "app"}, "SOURCE -> TARGET"),
        ({"graph": "none.dot"}, "cmake --graphviz=none.dot"),
        ({"graph": "build/app"}, "has no targets"),
    ],
)
def test_bad_questions_of_a_graph(build, options, cause):
    with pytest.raises(perflab.PerflabError, match=cause):
        perflab.size(build, **options)


def graph_of(names, links):
    sizes = {name: Target("static", 2**n) for n, name in enumerate(names)}
    return Graph(sizes, dict.fromkeys(links, "public"), unneeded(names, links))


@given(st.lists(st.sampled_from(list(itertools.permutations("abcde", 2))), max_size=9, unique=True))
def test_cuts_and_paths_agree_with_trying_them_all(links):
    graph = graph_of("abcde", links)
    assert graph.reach().keys() == set("abcde")
    for link in graph_tables(graph)["links"].itertuples():
        assert link.drops_bytes == 31 - graph.weigh(graph.reach(without=[(link.source, link.target)]))
    orders = ([*start, "e"] for length in range(5) for start in itertools.permutations("abcd", length))
    expected = [path for path in orders if path[0] in graph.roots and set(itertools.pairwise(path)) <= set(links)]
    paths, more = paths_to(graph, "e")
    assert (sorted(paths), more) == (sorted(expected), False)
    assert list(map(len, paths)) == sorted(map(len, paths))


def test_a_graph_with_countless_paths_gives_the_first_hundred():
    names = [f"{side}{n}" for n in range(60) for side in "ab"]
    links = [(f"{a}{n}", f"{b}{n + 1}") for n in range(59) for a in "ab" for b in "ab"]
    paths, more = paths_to(graph_of(names, links), "a59")
    assert (len(paths), more) == (100, True)
