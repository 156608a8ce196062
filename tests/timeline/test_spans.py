import asyncio
import inspect
import os
import threading

import pytest

import perflab
from perflab.core.span import active_log
from tests.support.traces import Clocked, column


def test_the_three_forms_nest():
    @perflab.span("decorated", category="io")
    def work(seconds):
        """Docs."""
        t.wait(seconds)
        return seconds

    with Clocked() as t, perflab.span("block"):
        t.wait(1)
        manual = perflab.span("manual").begin()
        assert work(2) + work(4) == 6
        t.wait(8)
        manual.end()
    frame = t.result.frame
    assert list(frame) == ["name", "category", "calls", "total_s", "self_s", "mean_s", "min_s", "max_s"]
    assert frame.values.tolist() == [
        ["block", "user", 1, 15, 1, 15, 15, 15],
        ["manual", "user", 1, 14, 8, 14, 14, 14],
        ["decorated", "io", 2, 6, 6, 3, 2, 4],
    ]
    assert list(t.result.tables["events"]["depth"]) == [0, 1, 2, 2]
    assert (work.__name__, work.__doc__) == ("work", "Docs.")


def test_with_no_trace_a_span_does_nothing_and_leaves_nothing_for_the_next():
    early = perflab.span("early").begin()
    with perflab.span("idle"):
        assert perflab.span("f")(lambda: 3)() == 3
    assert perflab.step() is None
    with Clocked() as t:
        early.end()
        t.work("kept", 1)
    assert list(t.result.frame["name"]) == ["kept"]


def test_a_recursion_counts_once_in_the_total_even_through_one_object():
    shared = perflab.span("down")

    def down(depth):
        with shared:
            t.wait(1)
            if depth:
                down(depth - 1)

    with Clocked() as t:
        down(2)
    assert t.result.frame.iloc[0].tolist()[2:] == [3, 3, 3, 2, 1, 3]


def test_threads_that_share_a_span_each_end_their_own():
    shared, entered, leave = perflab.span("shared"), threading.Event(), threading.Event()

    def other():
        with shared:
            entered.set()
            leave.wait()

    thread = threading.Thread(target=other, name="helper")
    with Clocked() as t:
        with shared:
            t.wait(1)
            thread.start()
            entered.wait()
            t.wait(2)
        t.wait(4)
        leave.set()
        thread.join()
    split = perflab.summary(t.result, by_thread=True)
    assert column(split, "self_s", "thread") == {"MainThread": 3, "helper": 6}
    assert set(split["tid"]) == {threading.get_native_id(), thread.native_id}


def test_many_threads_lose_no_span():
    shared = perflab.span("shared")

    def work():
        for _ in range(500):
            with perflab.span("outer"), shared:
                pass

    with perflab.Tracer() as tracer:
        threads = [threading.Thread(target=work) for _ in range(8)]
        [each.start() for each in threads]
        [each.join() for each in threads]
    assert column(tracer.result.frame, "calls") == {"outer": 4000, "shared": 4000}
    assert not tracer.result.findings


def test_a_span_may_end_on_another_thread():
    with Clocked() as t:
        handed = perflab.span("request").begin()
        t.wait(2)
        (thread := threading.Thread(target=handed.end)).start()
        thread.join()
        t.wait(1)
    assert column(t.result.frame, "total_s") == {"request": 2}


def test_tasks_that_overlap_do_not_nest_in_each_other():
    async def job(name, turns):
        @perflab.span(name)
        async def body():
            with perflab.span(f"in {name}"):
                for _ in range(turns):
                    await asyncio.sleep(0)
                    t.wait(1)
            return name

        assert inspect.iscoroutinefunction(body)
        return await body()

    async def main():
        assert await asyncio.gather(job("long", 3), job("short", 1)) == ["long", "short"]

    with Clocked() as t:
        asyncio.run(main())
    assert column(t.result.frame, "self_s") == {"long": 0, "in long": 4, "short": 0, "in short": 2}
    lanes = column(t.result.tables["events"], "tid")
    assert lanes["long"] == lanes["in long"] != lanes["short"] == lanes["in short"]


def test_tasks_in_turn_stay_on_their_thread_and_many_at_once_reuse_lanes():
    async def job():
        with perflab.span("job"):
            await asyncio.sleep(0)
            t.wait(1)

    async def waves(width):
        for _ in range(20):
            await asyncio.gather(*(job() for _ in range(width)))

    for width in (1, 3):
        with Clocked() as t:
            asyncio.run(waves(width))
        assert len(t.result.tables["threads"]) == width
        assert (set(t.result.tables["events"]["tid"]) == {threading.get_native_id()}) == (width == 1)


def test_spans_that_cross_keep_their_whole_time():
    with Clocked() as t:
        a, b = perflab.span("a").begin(), perflab.span("b")
        t.wait(1)
        b.begin()
        t.wait(2)
        a.end()
        t.wait(4)
        b.end()
    assert column(t.result.frame, "self_s") == {"a": 3, "b": 6}
    assert column(t.result.tables["overview"], "total_s") == {"user": 7, "<unattributed>": 0}


def test_a_generator_is_timed_only_while_it_runs():
    @perflab.span("batches", "data")
    def batches():
        t.wait(1)
        try:
            sent = yield "first"
            t.wait(2)
            yield sent
        except KeyError:
            yield "caught"
        return "done"

    @perflab.span("stream")
    async def stream():
        for number in range(2):
            t.wait(1)
            yield number

    async def drain():
        return [(number, t.wait(10))[0] async for number in stream()]

    with Clocked() as t:
        running = batches()
        assert next(running) == "first"
        t.wait(100)
        assert (running.send("x"), running.throw(KeyError())) == ("x", "caught")
        with pytest.raises(StopIteration, match="done"):
            next(running)
        assert asyncio.run(drain()) == [0, 1]
    assert column(t.result.frame, "total_s") == {"batches": 3, "stream": 2}
    assert not t.result.findings


def test_a_span_left_open_or_ended_twice_or_raised_in_loses_nothing():
    def run():
        with t:
            perflab.span("forgotten").begin()
            twice = perflab.span("twice").begin()
            t.wait(1)
            twice.end()
            t.wait(2)
            twice.end()
            with perflab.span("failing"):
                t.wait(4)
                raise KeyError

    t = Clocked()
    with pytest.raises(KeyError):
        run()
    assert column(t.result.frame, "total_s") == {"forgotten": 7, "failing": 4, "twice": 1}
    assert list(t.result.tables["events"]["detail"]) == ["still open", "", "raised KeyError"]
    assert "Never ended, and counted up to the end of the recording: 'forgotten'." in t.result.findings
    assert "'failing' raised KeyError." in t.result.findings


def test_the_limit_says_what_it_dropped():
    def run():
        with tracer:
            for category in ["user"] * 5 + ["io"]:
                with perflab.span("x", category):
                    pass

    tracer = perflab.Tracer(limit=3)
    with pytest.warns(perflab.PerflabWarning, match=r"limit of 3 events .* 3 later ones were dropped \(2 user, 1 io\)"):
        run()
    assert len(tracer.result.tables["events"]) == 3
    assert tracer.result.meta["dropped"] == {"user": 2, "io": 1}
    assert "limit of 3 events" in perflab.load(tracer.result.id).findings[0]


def test_a_name_need_not_be_clean_text():
    with perflab.Tracer() as tracer:
        for name in (7, ["a"], "bad \udcff byte", ""):
            with perflab.span(name):
                pass
    assert set(perflab.load(tracer.result.id).frame["name"]) == {"7", "['a']", "bad ? byte", ""}


def test_a_decorator_without_a_name_is_refused():
    with pytest.raises(perflab.PerflabError, match="needs a name"):
        perflab.span(lambda x: x)(len)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_process_records_nothing():
    with perflab.Tracer():
        if (child := os.fork()) == 0:
            os._exit(int(active_log() is not None or perflab.step() is not None))
        assert os.waitpid(child, 0)[1] == 0
