"""The store under kills, rivals, a full disk and damage."""

import contextlib
import os
import random
import resource
import signal
import sqlite3
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import perflab
from perflab import PerflabError, PerflabWarning, Result
from perflab.store.database import Database
from perflab.store.entries import Query
from perflab.store.history import history
from tests.support.damage import Cage, damaged
from tests.support.kernel import Kernel
from tests.support.soak import count

FILE = Path(".perflab/results.sqlite")


def numbered(number, rows=2000):
    """Its content follows from its id, and doesn't compress."""
    tables = {name: pd.DataFrame({"x": np.random.default_rng(number).random(rows)}) for name in "abc"}
    return Result("note", f"result {number}", tables, {"number": number}, [str(number)], str(number))


def assert_whole(result, rows=2000):
    expected = numbered(int(result.id), rows)
    assert (result.meta, result.findings, list(result.tables)) == (expected.meta, expected.findings, list("abc"))
    assert all(table.equals(expected.tables[name]) for name, table in result.tables.items())


def write_until_killed(first, delay):
    """The ids that were acknowledged. A fork, since a new process would spend its time on imports."""
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            os.write(writer, b"\n")
            for number in range(first, first + 10_000):
                Database(FILE.parent.absolute()).save(numbered(number))
                os.write(writer, b"%d\n" % number)
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader) as acknowledged:
        acknowledged.readline()
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        return acknowledged.read().split()


@pytest.mark.system
def test_kills_while_saving_lose_nothing_that_was_acknowledged():
    rng, acknowledged, torn, kills = random.Random(0), set(), 0, 0
    Database(Path("warm-up")).save(numbered(0))
    # Some kills must fall inside a transaction, which leaves its journal.
    while kills < count(20, 200) or torn < count(2, 20):
        kills += 1
        acknowledged |= set(write_until_killed(kills * 10_000, rng.uniform(0, 0.06)))
        torn += Path(f"{FILE}-journal").exists()
        assert acknowledged <= set(perflab.runs()["id"])
    print(f"{kills} kills, {torn} inside a transaction, {len(acknowledged)} results acknowledged")
    for id in perflab.runs()["id"]:
        assert_whole(perflab.load(id))
    with contextlib.closing(sqlite3.connect(FILE)) as link:
        assert link.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.system
def test_four_kernels_share_a_store_from_its_first_moment(tmp_path):
    each = count(25, 250)
    cell = (
        "import perflab, warnings\nwarnings.simplefilter('error', perflab.PerflabWarning)\nids = []\n"
        f"for _ in range({each}):\n"
        "    ids.append(perflab.profile(int, 'calls').id)\n"
        "    perflab.annotate(ids[-1], ids[-1])\n"
        "    perflab.runs()"
    )
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        kernels = [stack.enter_context(Kernel(tmp_path)) for _ in range(4)]
        list(pool.map(lambda kernel: kernel.run(cell), kernels))
        made = [id for kernel in kernels for id in kernel.value("ids")]
    listed = perflab.runs()
    assert sorted(listed["id"]) == sorted(listed["notes"]) == sorted(made)
    assert len(made) == 4 * each


@contextlib.contextmanager
def room_for(size):
    """Past this limit a write fails as on a full disk, and it needs no right to mount one."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("spare", [0, 5000, 100_000])
def test_a_full_disk_loses_nothing_and_the_store_catches_up(spare):
    history.add(numbered(1))
    Path("report.json").write_text("the old one")
    with room_for(FILE.stat().st_size + spare):
        with pytest.warns(PerflabWarning, match="disk may be full"):
            history.add(fresh := numbered(2, 50_000))
        with pytest.raises(PerflabError, match="Can't write 'report"):
            fresh.export("report.json")
        assert perflab.load("2") is perflab.last() is fresh
        assert_whole(perflab.load("1"))
    assert (sorted(os.listdir()), Path("report.json").read_text()) == ([".perflab", "report.json"], "the old one")
    history.add(numbered(3))
    history.__init__()
    assert list(perflab.runs()["id"]) == ["1", "2", "3"]
    assert_whole(perflab.load("2"), 50_000)


def test_a_store_that_another_process_holds_is_named():
    history.add(numbered(1))
    with contextlib.closing(sqlite3.connect(FILE)) as rival:
        rival.execute("BEGIN EXCLUSIVE")
        with pytest.raises(PerflabError, match="Another process is holding it"):
            Database(FILE.parent, patience_s=0.1).save(numbered(2))


def use_store(path):
    """What is read is right, and a store that refuses a result is not touched."""
    store, before = Database(path.parent), path.read_bytes()
    try:
        store.save(numbered(9, 20))
    except PerflabError:
        assert path.read_bytes() == before
    for entry in store.newest(Query()):
        if result := store.load(entry.id):
            assert_whole(result, 20)
    return len(store.newest(Query()))


@pytest.mark.system
def test_a_damaged_store_gives_whole_results_or_its_cause():
    for number in range(3):
        history.add(numbered(number, 20))
    with Cage() as cage:
        outcomes = cage.feed(use_store, FILE, damaged(FILE.read_bytes(), count(150, 3000), "store"))
    assert {each.refusal is None for each in outcomes} == {True, False}
