"""Tab completion of commands, options and their values, from the commands' definitions."""

import re
from collections.abc import Iterable
from typing import Any

from IPython.core import completer

from perflab.commands import NAMES, find_command
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.commands.syntax.parsing import inner_options, split_words
from perflab.core.errors import PerflabError
from perflab.magics.dispatch import OUT

_MAGIC = re.compile(r"\s*(?:[\w.]+\s*=\s*)?%{1,2}perflab\s(.*)")
_MOST_RESULTS = 200
_OPEN_QUOTE = re.compile(r"""((?:[^"']|"[^"]*"|'[^']*')*)["']([^"']*)""")


class _Possible(str):
    """One of the words for a place that takes code, a variable or a path too."""


def matcher_result(line: str) -> dict[str, Any]:
    if (found := _matches(line)) is None:
        return {"completions": []}
    completions = [completer.SimpleCompletion(text, type="param") for text in found[1]]
    # Beside a word that only may stand there, IPython offers its files.
    is_closed = not any(isinstance(text, _Possible) for text in found[1])
    return {"completions": completions, "suppress": is_closed, "matched_fragment": found[0]}


def word_completions(line: str, word: str) -> list[str]:
    """Each completion takes the place of `word`, which is what IPython takes for the line's last."""
    typed, matches = _matches(line) or ("", [])
    return [(line.removesuffix(typed) + text)[len(line) - len(word) :] for text in matches]


def _matches(line: str) -> tuple[str, list[str]] | None:
    """Where there is nothing of ours to offer, in code or in a path, IPython's own matchers are left to it."""
    magic = _MAGIC.fullmatch(line)
    try:
        offer = _offer(magic[1]) if magic else None
    except PerflabError:
        offer = None
    if offer is None:
        return None
    typed, candidates = offer
    matches = [text for text in dict.fromkeys(candidates) if _begins(text.lower(), typed.lower())]
    return typed, [text for text in matches if _begins(text, typed)] or matches


def _begins(word: str, typed: str) -> bool:
    """A name with spaces in it is offered in quotes, whether or not one has been typed."""
    return word.startswith(typed) or word.startswith(f'"{typed}')


def _offer(line: str) -> tuple[str, Iterable[str]] | None:
    """What has been typed of the current word, and the words that may stand there."""
    quoted = _OPEN_QUOTE.fullmatch(line)
    done, typed = _split(quoted[1] if quoted else line)
    if not done:
        return typed, [*NAMES, "help"]
    if done[0] == "help":
        return typed, NAMES
    command = find_command(done[0])
    options, done = (*command.options, OUT), done[1:]
    if quoted:
        outer = next((each for each in options if each.inner and each.flag in (typed.rstrip("="), *done[-1:])), None)
        if outer is None:
            return None if typed else _offer_among(options, done, f'"{quoted[2]}', nested=False)
        options, (done, typed) = inner_options(options, outer), _split(quoted[2])
    return _offer_among(options, done, typed, nested=bool(quoted))


def _offer_among(
    options: tuple[Option, ...], done: list[str], typed: str, nested: bool
) -> tuple[str, Iterable[str]] | None:
    flags = {option.flag: option for option in options if option.flag}
    pending, placed = None, [option for option in options if option.form in ("word", "words", "code")]
    for word in done:
        if pending:
            pending = None
        elif word in flags:
            pending = flags[word] if flags[word].form != "switch" else None
        elif any(option.form == "code" for option in options) and (word == "--" or not word.startswith("--")):
            return None
        elif not word.startswith("--") and placed and placed[0].form == "word":
            del placed[0]
    if not pending and typed.partition("=")[0] in flags and "=" in typed:
        pending, typed = flags[typed.partition("=")[0]], typed.partition("=")[2]
    if pending:
        choices = list(pending.choices())
        return (typed.rpartition(",")[2], choices) if choices else None
    if typed.startswith("-") or (nested and not typed):
        return typed, [*flags] if nested else [*flags, "--help"]
    # A word that starts none of ours may be code, a variable or a path.
    words = [each for each in _words_for(placed[0]) if _begins(each, typed)] if placed and not nested else []
    return (typed, words) if words and (typed or placed[0].choices()) else None


def _words_for(option: Option) -> list[str]:
    words = ["cell"] * (option.form == "code" or option.takes_cell)
    if option.read in readers.OF_RESULTS or option.metavar.startswith("RESULT"):
        from perflab.store.entries import Query
        from perflab.store.history import history

        names = (each.name for each in history.newest(Query(), _MOST_RESULTS))
        words += [f'"{name}"' if re.search(r"[\s']", name) else name for name in names if '"' not in name]
    return [*option.choices(), *map(_Possible, words)]


def _split(line: str) -> tuple[list[str], str]:
    words = [word.text for word in split_words(line)]
    return (words, "") if not words or line[-1].isspace() else (words[:-1], words[-1])
