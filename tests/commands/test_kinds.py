import dataclasses
import pickle

import pytest

import perflab
from perflab.commands.shared.catalogue import all_kinds
from perflab.core.findings import Weight
from perflab.store.history import history
from perflab.store.trust import misfit
from tests.support.every_kind import stored_results


@pytest.mark.parametrize("name", all_kinds())
def test_every_part_of_a_kind_can_be_found(name):
    kind = all_kinds()[name]
    fields = [*dataclasses.asdict(kind).items(), *dataclasses.asdict(kind.diff).items()]
    parts = [part for key, part in fields if isinstance(part, str) and part and key != "package"]
    assert parts
    assert all(kind.load(part) is not None for part in parts)


def test_stored_results_fit_their_kinds_and_a_changed_one_is_told_what_it_lacks():
    stored = stored_results()
    assert {misfit(result) for result in stored} == {""}
    race = next(each for each in stored if each.kind == "run")
    del race.meta["variants"]
    with pytest.raises(perflab.PerflabError, match="missing required field `variants`"):
        repr(race)


@pytest.fixture
def timed():
    return perflab.time(int, 0.001)


def test_a_fault_in_a_view_is_not_put_down_to_the_user(timed, monkeypatch):
    monkeypatch.setattr("perflab.commands.compare.view.race_columns", lambda *_: {}["slip"])
    history.latest = None
    for result in (timed, perflab.load(timed.id)):
        with pytest.raises(KeyError, match="slip"):
            repr(result)


def test_a_changed_table_is(timed):
    del timed.frame["median_s"]
    with pytest.raises(perflab.PerflabError, match=r"median_s.*use the original"):
        repr(timed)


def test_a_fault_in_a_race_is_not_put_down_to_the_baselines_file(transformer, monkeypatch):
    baseline = perflab.run(transformer, budget=1e-4).export("baseline.json")
    assert misfit(perflab.last()) == ""
    monkeypatch.setattr("perflab.commands.check.rematch.race_models", lambda plan, context: {}["slip"])
    with pytest.raises(KeyError, match="slip"):
        perflab.check(transformer, baseline)


def test_a_finding_is_a_string_with_a_kind_and_a_weight_wherever_it_goes():
    result = perflab.compare({"a": lambda: 1, "b": lambda: 2, "c": lambda: 1 / 0}, 0.001)
    records = [(str(each), each.kind, each.weight) for each in result.findings]
    assert records[0] == ("'c' failed: ZeroDivisionError: division by zero", "failed", Weight.FAULT)
    assert records[1][1:] == ("other values", Weight.CAVEAT)
    for again in (perflab.load(result.id), perflab.load(result.export("r.json")), pickle.loads(pickle.dumps(result))):
        assert again.findings == [text for text, _, _ in records]
        assert [(each, each.kind, each.weight) for each in again.findings] == records
