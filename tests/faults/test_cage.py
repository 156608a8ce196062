"""The harness itself: it must notice each way in which a reader can go wrong."""

import json
import os
import tomllib

import pytest

from perflab.core.errors import PerflabError
from tests.support.damage import Cage, damaged, restructured

pytestmark = pytest.mark.system


def misbehave(path):
    word = path.read_text()
    while word == "spin":
        pass
    if word == "refuse":
        raise PerflabError("No.")
    actions = {"swell": lambda: len(bytearray(1 << 31)), "crash": os.abort, "read": lambda: 7}
    return actions[word]()


def test_only_an_answer_or_a_refusal_passes():
    with Cage() as cage:
        faults = {"stray": "KeyError", "swell": "MemoryError", "crash": "died with status -6", "spin": "1 s of CPU"}
        for word, sign in faults.items():
            with pytest.raises(AssertionError, match=sign):
                cage.feed(misbehave, "a.txt", [(word, word.encode())], cpu_s=1 if word == "spin" else 60)
        outcomes = cage.feed(misbehave, "a.txt", [("a", b"read"), ("b", b"refuse")])
    assert outcomes == [("a", None, 7), ("b", "No.", None)]


def test_the_same_seed_makes_the_same_files_and_structure_still_parses():
    data = b'{"a": [1, {"b": "c"}], "d": 2.5}'
    assert (
        list(damaged(data, 30, 1, "json")) == list(damaged(data, 30, 1, "json")) != list(damaged(data, 30, 2, "json"))
    )
    assert len({json.dumps(json.loads(text)) for _, text in restructured(data, 50, 1, "json")}) > 30
    tables = [text for _, text in restructured(b"a = [1, 2]\n[b]\nc = 'd'\n", 50, 1, "toml") if b"ud800" not in text]
    assert len({repr(tomllib.loads(text.decode())) for text in tables}) > 30
