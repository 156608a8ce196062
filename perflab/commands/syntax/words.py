"""Splitting a magic's line into words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from perflab.core.errors import PerflabError

# A backslash is an ordinary character, so that Windows paths need no doubling. A quote opens only at the
# start of a word or after =, so that an apostrophe in a name needs no escape.
_PIECE = re.compile(r"""(?<![^\s=])(?:"([^"]*)"|'([^']*)'|(["']))|(\S)""")


class Word(NamedTuple):
    """`rest` is the line from this word on, exactly as it was typed. `closed` is false if a quote is left open."""

    text: str
    rest: str
    closed: bool = True

    @property
    def value(self) -> str:
        """The text, for a word that is not code."""
        if not self.closed:
            raise PerflabError(f"A quote is not closed in: {self.rest}")
        return self.text


def split_words(line: str) -> Iterator[Word]:
    """Words are made as they are asked for, so code at the end of a line need not split well."""
    position = 0
    while (position := len(line) - len(line[position:].lstrip())) < len(line):
        start, text, closed = position, "", True
        while piece := _PIECE.match(line, position):
            closed = closed and not piece[3]
            text += piece[piece.lastindex or 0]
            position = piece.end()
        yield Word(text, line[start:], closed)
