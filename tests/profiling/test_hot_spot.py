"""The headline, the lines under it, and the pruned call graph."""

import asyncio
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab.render.views import view_of
from tests.support.profiles import counted

HERE = "tests/profiling/test_hot_spot.py"


def lead(result):
    return view_of(result).lead


def folded(*stacks):
    Path("job.folded").write_text("\n".join(stacks))
    return perflab.load("job.folded")


def line_of(function, offset):
    return f"({HERE}, line {function.__code__.co_firstlineno + offset})"


def test_it_is_the_deepest_own_function_with_most_of_the_time():
    assert lead(counted()).startswith("`leaf` (program.py:2) takes 75% of the time. Counting calls makes small")
    result = folded(
        "main (job.py:1);fit (job.py:5);svd (numpy/linalg.py:9);f (numpy/f.py:1) 8", "main (job.py:1);log (job.py:9) 2"
    )
    assert lead(result) == "`fit` (job.py:5) takes 80% of the time, mostly in `svd`."


def test_a_recursion_counts_once():
    result = folded("main (job.py:1);walk (job.py:5);walk (job.py:5) 4", "main (job.py:1) 6")
    assert lead(result) == "`main` (job.py:1) takes 100% of the time."


def test_where_nothing_has_most_it_says_so():
    result = folded("a (job.py:1);inner (job.py:9) 40", "a (job.py:1) 5", "b (job.py:3) 35", "c (job.py:5) 20")
    assert lead(result) == "No one function or line has most of the time. `inner` (job.py:9) takes 40% of the time."


def test_with_no_own_code_it_is_the_most_self_time():
    assert lead(folded("a (numpy/a.py:1);b (numpy/b.py:2) 3")) == "b (numpy/b.py:2) has the most self time: 100%."


def test_it_names_the_line_and_a_native_call():
    def rest():
        first = len("x")
        time.sleep(0.2)
        return first

    result = perflab.profile(rest)
    assert lead(result).startswith(f"`rest` {line_of(rest, 2)} takes")
    assert lead(result).endswith("mostly in `time.sleep`.")
    lines = result.tables["lines"].set_index("source")
    assert lines.loc["        time.sleep(0.2)", "total_s"] == pytest.approx(result.frame["total_s"].max(), rel=0.2)
    assert "time.sleep(0.2)" in repr(perflab.view("lines", result))
    assert lead(perflab.load(result.id)) == lead(result)


def test_a_function_whose_time_is_spread_is_named_with_its_dearest_line():
    def rest():
        time.sleep(0.2)
        time.sleep(0.3)
        time.sleep(0.2)
        time.sleep(0.2)

    assert re.match(
        rf"`rest` .* over several lines. The dearest is line {rest.__code__.co_firstlineno + 2},",
        lead(perflab.profile(rest)),
    )


def test_a_line_in_a_recursion_counts_once():
    def descend(depth):
        return descend(depth - 1) if depth else time.sleep(0.1)

    result = perflab.profile(lambda: descend(5))
    lines = result.tables["lines"].query("function == 'descend'")
    assert lines["total_s"].sum() == pytest.approx(result.frame.set_index("function").loc["descend", "total_s"])


def test_an_operator_gets_its_time_and_not_the_line_after_it():
    haystack = list(range(20_000))

    def search():
        for _ in range(2000):
            found = -1 in haystack
            last = found
        return last

    def both():
        for _ in range(1000):
            found = -1 in haystack
            other = -2 in haystack
        return found, other

    assert lead(perflab.profile(search)).startswith(f"`search` {line_of(search, 2)}")
    first = both.__code__.co_firstlineno
    assert re.search(
        rf"lines {first + 2} and {first + 3}\).* only --mode lines can tell them apart", lead(perflab.profile(both))
    )


def test_a_lambda_stands_for_its_whole_line():
    frame = pd.DataFrame({"a": range(10)})

    def total():
        return frame.apply(lambda row: time.sleep(0.02), axis=1)

    assert re.fullmatch(
        rf"`total` {re.escape(line_of(total, 1))} takes .*, mostly in `frame.apply`.", lead(perflab.profile(total))
    )


async def fetch():
    await asyncio.sleep(0)
    await asyncio.sleep(0.2)


async def in_a_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(fetch())


async def gathered():
    await asyncio.gather(fetch(), fetch())


async def with_a_timeout():
    await asyncio.wait_for(fetch(), 60)


@pytest.mark.parametrize("main", [fetch, in_a_group, gathered, with_a_timeout, lambda: asyncio.run(gathered())])
def test_an_idle_loop_counts_for_the_await_that_it_waits_for(main):
    result = perflab.profile(main)
    assert lead(result).startswith(f"`fetch` {line_of(fetch, 2)}")
    assert result.frame["function"][0] == "<awaiting>"


def test_work_in_other_threads_is_named_with_the_line_that_it_is_for():
    def job(_):
        time.sleep(0.2)

    def main():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(job, range(2)))

    said = lead(perflab.profile(main))
    assert said.startswith(f"`job` {line_of(job, 1)}")
    assert f"in 2 other threads, mostly in `time.sleep`. That work is for `main` {line_of(main, 2)}" in said


def test_a_thread_that_nobody_waits_for_is_not_the_answer():
    def main():
        threading.Thread(target=lambda: time.sleep(0.15)).start()
        time.sleep(0.2)

    assert lead(perflab.profile(main)).startswith(f"`main` {line_of(main, 2)}")


def test_standing_caveats_are_folded_and_kept():
    view = view_of(result := counted())
    assert view.findings == []
    assert view.blocks[-1].folded
    assert view.blocks[-1].text.splitlines() == result.findings


def test_the_call_graph_leaves_out_what_only_passes_the_time_on():
    chains = [";".join(f"f{n}_{depth} (lib/part{n}.py:{depth + 1})" for depth in range(20)) for n in range(8)]
    dot = (
        folded(*(f"main (job.py:1);step (job.py:5);{chain} {10 + n}" for n, chain in enumerate(chains)))
        .export("g.dot")
        .read_text()
    )
    names = dict(re.findall(r'^\t(\d+) \[.*label="(\w+)', dot, re.MULTILINE))
    assert {"main", "step", "f7_0", "f7_19"} <= set(names.values())
    assert len(names) <= 24
    dashed = {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+) \[style=dashed", dot)}
    assert ("f7_0", "f7_19") in dashed
    assert ("main", "step") not in dashed
    # Every box can be reached.
    assert set(re.findall(r"-> (\d+)", dot)) == {number for number, name in names.items() if name != "main"}
