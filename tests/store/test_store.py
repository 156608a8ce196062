import ctypes
import math
import os
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab import PerflabError, PerflabWarning, Result
from perflab.core.frames import with_text_columns
from perflab.store.database import Database
from perflab.store.history import history

FILE = Path(".perflab/results.sqlite")


def stored(name="result", **fields):
    frame = pd.DataFrame({"label": ["推理", None], "time_s": [1.5, math.nan], "n": [1, 2], "ok": [True, False]})
    frame = with_text_columns(frame)
    result = Result("note", name, {"main": frame, "empty": frame[:0]}, {"a": [1, None]}, ["look"], **fields)
    history.add(result)
    return result


def sql(statement):
    with closing(sqlite3.connect(FILE)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_result_comes_back_whole():
    saved = stored("'; DROP TABLE results; --")
    history.__init__()
    loaded = perflab.load(saved.name)
    for part in ("id", "name", "kind", "created", "meta", "findings"):
        assert getattr(loaded, part) == getattr(saved, part)
    assert list(loaded.tables) == ["main", "empty"]
    for name, table in saved.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table)
    assert perflab.last().id == saved.id


def test_finding_by_id_name_and_prefix():
    first, second = stored("twin", id="abcd1111"), stored("twin", id="abcd2222")
    assert perflab.load("twin").id == perflab.last(name="twin").id == second.id
    assert perflab.load("abcd1").id == perflab.load(first.id).id == first.id
    assert list(perflab.runs())[:7] == ["id", "name", "kind", "created", "model", "notes", "ended"]
    assert list(perflab.runs(name="twin")["id"]) == [first.id, second.id]
    with pytest.raises(PerflabError, match="2 ids start with"):
        perflab.load("abcd")
    with pytest.raises(PerflabError, match="Did you mean 'twin'"):
        perflab.load("twn")


def test_deleting_takes_the_tables_too_and_never_guesses():
    first, second, other = stored("twin"), stored("twin"), stored("other")
    with pytest.raises(PerflabError, match="2 results are called"):
        perflab.delete("twin")
    with pytest.raises(PerflabError, match="No result has"):
        perflab.delete([other, "absent"])
    assert perflab.delete(other) == [other.id]
    assert perflab.last().id == second.id
    assert perflab.delete(name="twin") == [first.id, second.id]
    assert sql("SELECT * FROM tables") == []


def test_looking_creates_nothing(tmp_path):
    assert perflab.runs().empty
    with pytest.raises(PerflabError, match="no result yet"):
        perflab.last()
    assert not list(tmp_path.iterdir())


def test_perflab_home_moves_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFLAB_HOME", str(tmp_path / "é ?#%" / "store"))
    saved = stored()
    assert Database(tmp_path / "é ?#%" / "store").load(saved.id).name == saved.name
    assert not FILE.exists()


def test_a_save_that_fails_half_way_leaves_no_part_of_the_result():
    kept = stored()
    sql("CREATE TRIGGER fault BEFORE INSERT ON tables WHEN new.position = 1 BEGIN SELECT RAISE(FAIL, 'full'); END")
    with pytest.warns(PerflabWarning, match="full"):
        held = stored("held")
    assert sql("SELECT id FROM results UNION SELECT result FROM tables") == [(kept.id,)]
    assert perflab.load("held") is held


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda: sql("PRAGMA user_version = 99"), "format 99"), (lambda: FILE.write_bytes(b"x" * 999), "not a database")],
)
def test_a_store_that_cannot_be_read_is_named_and_left_alone(damage, cause):
    stored()
    damage()
    before = FILE.read_bytes()
    with pytest.raises(PerflabError, match=cause):
        perflab.runs()
    with pytest.warns(PerflabWarning, match=cause):
        stored("held")
    with warnings.catch_warnings(action="error"):
        stored("held too")
    assert list(perflab.runs()["name"]) == ["held", "held too"]
    assert FILE.read_bytes() == before


def obey_permissions():
    """Root ignores them, unless it gives up CAP_DAC_OVERRIDE before it starts the next program."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


@pytest.mark.parametrize("earlier", [[], ["earlier"]])
def test_a_read_only_folder_warns_once_and_carries_on(tmp_path, earlier):
    for name in earlier:
        stored(name)
    for path in [*tmp_path.rglob("*"), tmp_path]:
        path.chmod(0o555)
    script = "import perflab\nfor n in 'ab': perflab.profile(int, name=n)\n"
    script += "print(list(perflab.runs()['name']), perflab.load('a').kind)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, preexec_fn=obey_permissions)
    assert done.stdout == f"{[*earlier, 'a', 'b']} profile\n"
    assert done.stderr.count("PerflabWarning") == 1
