import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab.timeline import frameworks
from perflab.timeline.schedules import as_schedule
from tests.support.plugins import register
from tests.support.traces import Clocked, column


def loop(steps, **options):
    with Clocked(**options) as t:
        t.times, t.ready_after = [], []
        for number in range(steps):
            t.work("load", 1, "data")
            t.work(f"work {number}", 3)
            t.times.append(t.step(samples=32))
            t.ready_after.append(len(t.cycles))
    return t


def steps_of(result):
    return sorted(set(result.tables["events"]["step"]))


@given(st.integers(0, 3), st.integers(0, 3), st.integers(0, 3), st.integers(1, 3), st.integers(0, 3))
def test_a_schedule_is_its_cycles_written_out(skip, wait, warmup, record, repeat):
    cycle = ["closed"] * wait + ["ready"] * warmup + ["recorded"] * record
    states = (["closed"] * skip + cycle * (repeat or 40) + ["closed"] * 40)[:40]
    schedule = perflab.schedule(skip, wait, warmup, record, repeat)
    assert [schedule.state(step) for step in range(40)] == states
    ends = [skip + len(cycle) * number - 1 for number in range(1, (repeat or 40) + 1)]
    assert [step for step in range(40) if schedule.ends_cycle(step)] == [end for end in ends if end < 40]


def test_only_recorded_steps_are_kept_and_each_cycle_is_delivered_as_it_ends():
    t = loop(12, schedule=perflab.schedule(skip=1, wait=1, warmup=1, record=2, repeat=2))
    assert [steps_of(cycle) for cycle in t.cycles] == [[3, 4], [7, 8]]
    assert t.ready_after == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2]
    events = t.result.tables["events"]
    assert column(events[events["name"] != "load"], "step") == {f"work {step}": step for step in (3, 4, 7, 8)}
    assert t.result.meta["recorded_s"] == 16
    assert "".join(state[2] for state in t.result.tables["steps"]["state"]) == "ooaccoaccooo"
    # on_ready took 1000 s each time, which no step is charged with.
    assert set(t.result.tables["steps"]["step_s"]) == {4}


@pytest.mark.parametrize(("span", "kept"), [((2, 4), [2, 3]), ((0, 1), [0]), (range(4, 9), [4, 5]), ([1, 2], [1])])
def test_a_range_records_from_its_start_up_to_its_end(span, kept):
    t = loop(6, schedule=span)
    assert steps_of(t.result) == kept
    assert [steps_of(cycle) for cycle in t.cycles] == [kept]


def test_cycles_back_to_back_end_with_no_empty_one():
    t = loop(4, schedule=perflab.schedule(record=2))
    assert [list(cycle.tables["steps"]["step"]) for cycle in t.cycles] == [[0, 1], [2, 3]]
    assert steps_of(t.result) == [0, 1, 2, 3]


def test_work_after_the_last_step_belongs_to_the_next_number():
    with Clocked() as t:
        t.work("a", 1)
        t.step()
        t.work("b", 1)
    assert column(t.result.tables["events"], "step") == {"a": 0, "b": 1}
    assert list(t.result.tables["steps"]["step"]) == [0]


def test_a_span_around_the_end_of_a_cycle_is_cut_there_and_not_called_forgotten():
    with Clocked((0, 1)) as t, perflab.span("epoch"):
        t.wait(2)
        t.step()
        t.wait(5)
    assert column(t.result.frame, "total_s") == {"epoch": 2}
    assert not t.result.findings


@pytest.mark.parametrize("options", [{}, {"timer_only": True}, {"schedule": (1, 2)}])
def test_every_step_gives_its_time_its_loading_time_and_its_rate(options):
    t = loop(3, **options)
    assert t.times == [(step, 4, 1, 32, 8) for step in range(3)]
    assert t.result.tables["steps"][["step_s", "data_s", "samples_per_s"]].values.tolist() == [[4, 1, 8]] * 3
    assert "4.00 s, 1.00 s of it loading data, at 8.00 samples a second" in " ".join(repr(t.result).split())


def test_timer_only_gives_just_the_steps():
    result = loop(3, timer_only=True).result
    assert [name for name, table in result.tables.items() if len(table)] == ["steps"]
    assert "self_s" in result.frame
    assert len(result.plot().axes[0].lines) == 2


def test_loading_counts_once_and_only_where_the_loop_waits_for_it():
    with Clocked() as t:
        with perflab.span("batch", "data"):
            t.work("decode", 2, "data")
            t.wait(1)
        (thread := threading.Thread(target=t.work, args=("prefetch", 4, "data"))).start()
        thread.join()
        assert t.step()[1:] == (7, 3, None, None)
    assert "A step waits for data 43% of its time" in t.result.findings[0]


def test_a_schedule_that_is_never_reached_says_so():
    t = loop(2, schedule=(5, 6))
    assert t.result.frame.empty
    assert not t.cycles
    assert "starts at step 5, and the loop ended after 2 steps" in t.result.findings[0]


def test_the_result_is_stored_once_and_survives_a_failing_callback():
    def run():
        with tracer:
            for _ in range(3):
                with perflab.span("work"):
                    pass
                perflab.step()

    tracer = perflab.Tracer((0, 2), on_ready=lambda result: {}[result.name], name="mine")
    with pytest.raises(KeyError, match="mine, cycle 0"):
        run()
    assert column(perflab.load("mine").frame, "calls") == {"work": 2}
    assert len(perflab.runs()) == 1
    assert tracer.result.tables["cpu"]["wall_s"].item() > 0


def test_one_trace_runs_at_a_time_and_a_tracer_can_be_used_again():
    tracer, before = perflab.Tracer(), list(sys.meta_path)
    for name in ("first", "second"):
        with tracer, perflab.span(name):
            with pytest.raises(perflab.PerflabError, match="already recording"):
                perflab.trace(lambda: None)
            assert perflab.step().step == 0
        assert list(tracer.result.frame["name"]) == [name]
    assert sys.meta_path == before


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: perflab.schedule(record=0), "record must be a whole number, 1 or more"),
        (lambda: perflab.schedule(wait=-1), "wait must be a whole number, 0 or more"),
        (lambda: as_schedule((3, 3)), "end must be a whole number, 4 or more"),
        (lambda: perflab.Tracer("fast"), r"perflab.schedule\(...\) or a \(start, end\)"),
        (lambda: perflab.Tracer(on_ready=3), "on_ready must be a function"),
        (lambda: perflab.Tracer(limit=0), "limit must be"),
        (lambda: perflab.Tracer(timer_only=True, memory=True), "records no memory"),
        (lambda: perflab.Tracer().step(), "inside the Tracer's"),
        (lambda: perflab.Tracer().result, "once its `with` block has ended"),
        (lambda: perflab.trace(lambda: perflab.step(samples="many")), "samples must be"),
    ],
)
def test_misuse_gets_one_line(misuse, message):
    with pytest.raises(perflab.PerflabError, match=message):
        misuse()


def test_a_framework_is_noticed_when_imported_and_its_failure_costs_only_its_events(tmp_path, monkeypatch):
    register(tmp_path, monkeypatch, "perflab.tracing", "toyflow = toyflow_hooks:Missing")
    (tmp_path / "site" / "toyflow.py").write_text("READY = True")
    frameworks.registered.cache_clear()
    try:
        assert not perflab.trace(lambda: None).findings
        with perflab.Tracer() as tracer, perflab.span("import"):
            import toyflow
        assert "exec_module" not in vars(toyflow.__loader__)
    finally:
        frameworks.registered.cache_clear()
        sys.modules.pop("toyflow", None)
    assert list(tracer.result.frame["name"]) == ["import"]
    assert tracer.result.findings == [
        "toyflow's events are missing: ModuleNotFoundError: No module named 'toyflow_hooks'."
    ]
