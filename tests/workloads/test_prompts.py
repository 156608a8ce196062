"""Prompts as people give and save them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perflab import PerflabError
from perflab.workloads.prompts import Prompts, read_prompts

TEXTS = ["Café, or tea?", "The second one"]
FILES = {
    "a.txt": "\n".join(TEXTS),
    "b.TXT": "\r\n\r\n".join(f" {each}\t" for each in TEXTS) + "\r\n",
    "no suffix": "\r".join(TEXTS),
    "c.json": json.dumps(TEXTS, ensure_ascii=False),
    "d.json": json.dumps({"prompts": [{"id": 1, "Text": each} for each in TEXTS]}),
    "e.jsonl": "".join(json.dumps({"prompt": each}) + "\r\n" for each in TEXTS),
    "f.csv": pd.DataFrame({"Prompt": TEXTS, "id": [1, 2]}).to_csv(sep=";"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_same_prompts_however_it_was_saved(name, encoding):
    Path(name).write_bytes(FILES[name].encode(encoding))
    assert read_prompts(name) == TEXTS


def test_texts_tables_and_token_ids_are_taken_as_they_are():
    assert read_prompts("Open the file notes.txt") == ["Open the file notes.txt"]
    assert (
        read_prompts(iter(TEXTS))
        == read_prompts(pd.DataFrame({"text": TEXTS}))
        == read_prompts(np.array(TEXTS))
        == TEXTS
    )
    assert read_prompts([1, 2]) == read_prompts(np.array([[1, 2]])) == read_prompts({"input_ids": [[1, 2]]}) == [(1, 2)]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("", r"prompts\[0\] is empty"),
        ([], "There are no prompts"),
        (pd.Series(["a", None]), r"prompts\[1\] is empty"),
        ([[]], "is empty"),
        ([[{"role": "user", "content": "Hi"}]], "apply_chat_template"),
        ([{"question": "Hi"}], "has no 'prompt' or 'text'. It has: 'question'"),
        ("gone.text", "Can't read 'gone.text'"),
        ("latin.txt", "not Unicode text"),
        ("cut.jsonl", "Line 2 of 'cut.jsonl'"),
        (["a"] * 10_001, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(given, cause):
    Path("latin.txt").write_bytes(TEXTS[0].encode("cp1252"))
    Path("cut.jsonl").write_text('"a"\n{"text": "b', "utf-8")
    with pytest.raises(PerflabError, match=cause):
        read_prompts(given)


def test_a_prompt_is_brought_to_a_length_with_the_others_tokens():
    prompts = Prompts({0: (1, 2, 3), 1: (4,)}, 2)
    assert prompts.at_length(2).tokens == {0: (1, 2), 1: (4, 1)}
    assert prompts.at_length(5).tokens == {0: (1, 2, 3, 4, 1), 1: (4, 1, 2, 3, 4)}
