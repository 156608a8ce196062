import gzip
import json
import os
import re
from pathlib import Path

import pytest

from perflab import PerflabError
from perflab.core import limits
from perflab.core.document import Document
from perflab.core.files import read_json


def test_the_page_states_every_limit_and_no_other():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
    stated = re.findall(r"(?m)^\| (.+?) \| (\d.*?) \|", page)
    defined = [(each.subject, str(each)) for each in vars(limits).values() if isinstance(each, limits.Limit)]
    assert sorted(stated) == sorted(defined)
    assert f"past {limits.FREE_EXPANSION // 10**6} MB" in page


def test_the_limit_itself_is_allowed():
    limits.SWEEP_ROWS.check(10_000, "It")
    with pytest.raises(PerflabError, match=r"^It is over the limit of 10,000 rows for a sweep's grid. Split it.$"):
        limits.SWEEP_ROWS.check(10_001, "It")


@pytest.mark.parametrize("read", [Document.read, read_json])
def test_what_is_no_ordinary_file_is_not_opened(read):
    os.mkfifo("pipe")
    with open("huge", "wb") as file:
        file.truncate(5 * 10**9)
    causes = {"pipe": "not an ordinary file", ".": "is a folder", "absent": "No such file", "huge": "over the limit"}
    for name, cause in causes.items():
        with pytest.raises(PerflabError, match=cause):
            read(Path(name))


@pytest.mark.parametrize(("start", "end"), [("[", "]"), ('{"a":', "}")])
def test_nesting(start, end):
    Path("a.json").write_text(text := start * 200 + "1" + end * 200)
    assert read_json(Path("a.json")) == json.loads(text)
    for depth in (201, 100_000):
        Path("a.json").write_text(start * depth + "1" + end * depth)
        with pytest.raises(PerflabError, match="limit of 200 levels"):
            read_json(Path("a.json"))


def test_only_a_large_gzip_file_is_held_to_its_expansion(monkeypatch):
    Path("a.gz").write_bytes(gzip.compress(bytes(10**6)) * 3)
    assert len(Document.read(Path("a.gz")).data) == 3 * 10**6
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2 * 10**6)
    with pytest.raises(PerflabError, match=r"'a.gz' is over the limit of 250 times"):
        Document.read(Path("a.gz"))
