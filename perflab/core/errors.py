"""Errors and warnings that a user can cause."""

import difflib
from collections.abc import Iterable

_LONGEST_CAUSE = 400


class PerflabError(Exception):
    """A problem that the user can mend. The message is one line: the thing, the cause, the next step."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(line.strip() for line in message.splitlines()))

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback, and still fails the cell.
        return [f"PerflabError: {self}"]


class PerflabWarning(UserWarning):
    """perflab carried on, but with less than was asked for."""


def suggest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence that offers the nearest of the `known` names, in any letter case, or else lists them."""
    by_lower = {word.lower(): word for word in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    return otherwise or f"Choose from: {', '.join(by_lower.values())}."


def missing_extra(need: str, extra: str) -> PerflabError:
    """pip finds perflab installed, wherever it came from, and fetches only what the extra adds."""
    return PerflabError(f'{need} needs the {extra!r} extra. Run: pip install "perflab[{extra}]"')


def in_brief(cause: str) -> str:
    """Another library's message as one sentence of bounded length."""
    text = " ".join(cause.split())
    return text.rstrip(". ") + "." if len(text) <= _LONGEST_CAUSE else text[:_LONGEST_CAUSE] + "…"


def summarise(error: BaseException) -> str:
    """An exception as one line: its type and its message."""
    message = " ".join(str(error).split())
    if isinstance(error, PerflabError):
        return message
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
