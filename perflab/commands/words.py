"""Splitting a magic's line into words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from perflab.core.errors import PerflabError

# A backslash is an ordinary character, so that Windows paths need no doubling. A quote opens only at the
# start of a word or after =, so that an apostrophe in a name needs no escape.
_PIECE = re.compile(r"""(?<![^\s=])(?:"([^"]*)"|'([^']*)'|(["']))|(\S)""")


class Word(NamedTuple):
    """`rest` is the line from this word on, exactly as it was typed."""

    text: str
    rest: str


def split_words(line: str) -> Iterator[Word]:
    """Words are made as they are asked for, so code at the end of a line need not split well."""
    position = 0
    while (position := len(line) - len(line[position:].lstrip())) < len(line):
        start, text = position, ""
        while piece := _PIECE.match(line, position):
            if piece[3]:
                raise PerflabError(f"A quote is not closed in: {line[start:]}")
            text += piece[piece.lastindex or 0]
            position = piece.end()
        yield Word(text, line[start:])
