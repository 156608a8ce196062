from pathlib import Path

import pytest

import perflab
from perflab import PerflabError
from perflab.render.views import view_of
from tests.support.profiles import PROGRAM, counted, finding

MOVED = "\n\n\n" + PROGRAM.replace("+= 3\n\n", "+= 1\n\n").replace("Model().step()", "Model().step(); extra()")
MOVED += "def extra(): clock.now += 2"


def test_functions_are_matched_though_their_lines_moved():
    result = perflab.diff(counted(name="old"), counted(MOVED, name="new"))
    columns = ["function", "line", "before_s", "after_s", "change_s", "total_change_s", "verdict"]
    assert sorted(result.frame[columns].values.tolist()) == [
        ["extra", 17, 0, 2, 2, 2, "new"],
        ["leaf", 5, 12, 4, -8, -8, "faster"],
        ["main", 13, 1, 1, 0, -6, "unclear"],
        ["step", 9, 3, 3, 0, -4, "unclear"],
    ]
    assert (result.kind, result.name, result.frame["function"][0]) == ("diff", "old → new", "leaf")
    assert "leaf (program.py:5): from 12.0 s to 4.00 s" in finding(result, "largest gain")
    assert "from 16 s to 10 s" in repr(perflab.load(result.id))


def test_the_differential_flame_graph_shows_what_grew_and_what_shrank():
    boxes = view_of(perflab.diff(counted(), counted(MOVED))).blocks[1].fallback.boxes
    assert [(box.label, box.depth, round(box.width * 18), round(box.change, 2)) for box in boxes] == [
        ("main", 0, 18, -0.38),
        ("Model.step", 1, 9, -0.44),
        ("leaf", 2, 6, -0.67),
        ("leaf", 1, 6, -0.67),
        ("extra", 1, 2, 1),
    ]


def test_namesakes_are_not_mixed_up():
    source = """
class A:
    def run(self): clock.now += 1
class B:
    def run(self): clock.now += 2
def tick(n): clock.now += n
one = lambda: tick(1)
two = lambda: tick(2)
def main(): A().run(); B().run(); one(); two()
"""
    swapped = "\n" + source.replace("class A", "class C").replace("class B", "class A").replace("class C", "class B")
    frame = perflab.diff(counted(source), counted(swapped, "renamed.py")).frame
    assert frame.set_index("qualified")["change_s"][["A.run", "B.run"]].tolist() == [1, -1]
    assert frame.loc[frame["function"] == "<lambda>", "total_change_s"].tolist() == [0, 0]


def test_a_profile_and_a_file_which_names_no_classes():
    result = perflab.diff(counted().export("old.prof"), counted("\n" + PROGRAM))
    assert result.frame["change_s"].tolist() == [0, 0, 0]
    assert "modes differ" in result.findings[0]


def test_a_change_within_the_noise_of_sampling_is_unclear():
    def verdict(before, after):
        for name, count in (("a", before), ("b", after)):
            Path(name).write_text(f"main (m.py:1);f (m.py:3) {count}\n")
        return perflab.diff("a", "b").frame["verdict"][0]

    assert (verdict(6, 9), verdict(600, 900)) == ("unclear", "slower")


def test_empty_profiles_and_other_kinds():
    empty = perflab.profile(int)
    assert "went from" in repr(perflab.diff(empty, empty))
    assert set(perflab.diff(empty, counted()).frame["verdict"]) >= {"new"}
    timed = perflab.time(int, 0.01)
    with pytest.raises(PerflabError, match="two results of one kind"):
        perflab.diff(empty, timed)
    assert perflab.diff(timed, timed).frame["ratio"].tolist() == [1]
