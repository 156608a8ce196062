"""Splitting a cell at its `# --- name` lines."""

import contextlib
import io
import re
import tokenize
from dataclasses import dataclass

from perflab.core.errors import PerflabError

_MARKER = re.compile(r"#\s*-{3,}\s*(.*?)(?:\s+-{3,})?\s*")


@dataclass(frozen=True)
class Block:
    """`source` starts with blank lines, so that its line numbers are the cell's. `name` may be empty."""

    name: str
    source: str


def split_blocks(source: str) -> tuple[list[Block], list[Block]]:
    """The set-up blocks and the blocks to time. Code above the first marker is set-up too."""
    lines = source.split("\n")
    markers = _markers(source, lines)
    if not markers:
        return [], [Block("", source)]
    starts = [0, *markers]
    setup: list[Block] = []
    timed: list[Block] = []
    for start, end in zip(starts, [*markers, len(lines)], strict=True):
        body = lines[start:end]
        block = Block(markers.get(start, "setup"), "\n" * start + "\n".join(body))
        if block.name.lower() == "setup":
            setup.append(block)
        elif not any(line.strip() and not line.lstrip().startswith("#") for line in body):
            raise PerflabError(f"The block {block.name!r} has no code.")
        elif any(block.name == other.name for other in timed):
            raise PerflabError(f"Two blocks are called {block.name!r}. Give each its own name.")
        else:
            timed.append(block)
    return setup, timed


def _markers(source: str, lines: list[str]) -> dict[int, str]:
    """Each marker's name by its line number. What looks like one inside a string is none."""
    quoted: set[int] = set()
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            quoted.update(range(token.start[0] + 1, token.end[0] + 1))
    found = {number: _MARKER.fullmatch(line) for number, line in enumerate(lines, 1) if number not in quoted}
    return {number: match[1] for number, match in found.items() if match and match[1]}
