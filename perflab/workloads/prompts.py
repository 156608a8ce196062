"""Prompts as users give them, and as the tokens that a language model is run on."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from perflab.core import limits, units
from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.files import as_path, can_be_path, read_json
from perflab.core.paths import whole_text
from perflab.workloads.samples.mix import spread_over
from perflab.workloads.samples.tables import TABLE_SUFFIXES, Rows, read_table

Tokens = tuple[int, ...]
_KEYS = ("prompt", "prompts", "text")


@dataclass(frozen=True)
class Prompts:
    """`tokens` are by each prompt's place among the user's. Each runs as so many equal rows as the `batch` has."""

    tokens: Mapping[int, Tokens]
    new_tokens: int
    batch: int = 1

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def lengths(self) -> list[int]:
        return list(map(len, self.tokens.values()))

    @property
    def order(self) -> list[int]:
        """From one of median length on, so that any stretch has its fair share of each length."""
        numbers = list(self.tokens)
        return [numbers[place] for place in spread_over(self.lengths)]

    @property
    def span(self) -> str:
        return " to ".join(dict.fromkeys(f"{end(self.lengths):,}" for end in (min, max)))

    def rows(self, number: int) -> Any:
        return np.tile(np.array(self.tokens[number], np.int64), (self.batch, 1))

    def part(self, numbers: Iterable[int]) -> "Prompts":
        return replace(self, tokens={number: self.tokens[number] for number in sorted(numbers)})

    def at_length(self, length: int) -> "Prompts":
        """Each is cut short, or goes on with the prompts after it."""
        joined, starts = np.concatenate(list(self.tokens.values())), np.cumsum([0, *self.lengths])
        cuts = (tuple(joined.take(range(start, start + length), mode="wrap").tolist()) for start in starts)
        return replace(self, tokens=dict(zip(self.tokens, cuts, strict=False)))

    def require_within(self, context: int | None, vocabulary: int | None) -> None:
        for number, tokens in self.tokens.items():
            if context and len(tokens) + self.new_tokens > context:
                raise PerflabError(
                    f"{title_of(number)} has {units.counted(len(tokens), 'token')}, and with {self.new_tokens:,} new "
                    f"ones it is beyond the model's context of {context:,}. Shorten it, or lower --new-tokens."
                )
            if vocabulary and max(tokens) >= vocabulary:
                raise PerflabError(
                    f"{title_of(number)} has the token {max(tokens):,}, and the model knows only {vocabulary:,}. "
                    "Name the model's own tokenizer with --tokenizer."
                )


def title_of(number: int) -> str:
    return f"prompts[{number}]"


def read_prompts(given: object) -> list[str | Tokens]:
    """Texts, or token ids."""
    if given is None:
        raise PerflabError('It needs prompts: a list of texts, a file with one a line, or --prompts "One text".')
    prompts: list[str | Tokens] = []
    for number, each in enumerate(_each(given)):
        limits.PROMPTS.check(number + 1, "The number of prompts")
        prompts.append(_checked(_field(each, title_of(number)), title_of(number)))
    if not prompts:
        raise PerflabError("There are no prompts. Give at least one.")
    return prompts


def _each(given: Any) -> Iterable[object]:
    if isinstance(given, os.PathLike) or (isinstance(given, str) and names_a_file(given)):
        return _in_file(as_path(given, "prompts' file"))
    if hasattr(given, "columns"):
        return _column(Rows(given), "The table")
    if isinstance(given, Mapping):
        given = _field(given, "The dict of prompts")
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    is_one = isinstance(given, Sequence) and given and all(isinstance(each, int) for each in given)
    return [given] if is_one else given


def names_a_file(text: str) -> bool:
    """One word with a suffix is taken for a file, so that a misspelt name is not raced as a prompt."""
    is_name = bool(re.fullmatch(r"\S+\.[A-Za-z]\w{0,7}", text))
    return is_name or (bool(text) and can_be_path(text) and os.path.isfile(os.path.expanduser(text)))


def _in_file(path: Path) -> Iterator[object]:
    limits.PROMPTS_FILE.check_file(path)
    if path.suffix.lower() in TABLE_SUFFIXES:
        yield from (each for rows in read_table(path) for each in _column(rows, repr(path.name)))
    elif path.suffix.lower() == ".json":
        yield from [loaded] if isinstance(loaded := read_json(path), str) else _each(loaded)
    elif re.search("[\0\ufffd]", text := Document.read(path).text):
        raise PerflabError(f"{path.name!r} is not Unicode text. Save it as UTF-8.")
    else:
        for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
            try:
                yield from [json.loads(line) if path.suffix.lower() == ".jsonl" else line] if line else ()
            except (ValueError, RecursionError):
                raise PerflabError(f"Line {number} of {path.name!r} is not valid JSON.") from None


def _column(rows: Rows, title: str) -> list[object]:
    return list(rows.frame[_field({name: name for name in rows.columns}, title)])


def _field(record: Any, title: str) -> Any:
    if not isinstance(record, Mapping):
        return record
    by_name = {str(key).strip().lower(): value for key, value in record.items()}
    if (key := next((key for key in (*_KEYS, "input_ids") if key in by_name), None)) is None:
        raise PerflabError(f"{title} has no 'prompt' or 'text'. It has: {', '.join(map(repr, list(record)[:6]))}.")
    return by_name[key]


def _checked(prompt: Any, title: str) -> str | Tokens:
    prompt = prompt.tolist() if hasattr(prompt, "tolist") else prompt
    if prompt is None or prompt != prompt or (isinstance(prompt, str) and not prompt.strip()) or prompt in ([], ()):
        raise PerflabError(f"{title} is empty. A model needs at least one token to go on from.")
    if isinstance(prompt, str):
        return whole_text(prompt)
    if isinstance(prompt, list | tuple) and all(isinstance(each, int | np.integer) and each >= 0 for each in prompt):
        return tuple(map(int, prompt))
    raise PerflabError(
        f"{title} must be a text or a list of token ids, not this {type(prompt).__name__}. For a chat, pass what "
        "tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True) gives."
    )
