"""A finding: a sentence on what to look at or try, which also says what it is about and how much it matters."""

import enum
from collections.abc import Iterable
from typing import Self


class Weight(enum.IntEnum):
    NOTE = 0
    # Something to try.
    ADVICE = 1
    # A reason to trust the figures less.
    CAVEAT = 2
    # Something failed, or is wrong.
    FAULT = 3


class Finding(str):
    """It reads, compares and is stored as its sentence. Code picks findings by `kind`, never by their words."""

    kind: str
    weight: Weight

    def __new__(cls, text: str, kind: str = "note", weight: int = Weight.NOTE) -> Self:
        finding = super().__new__(cls, text)
        finding.kind, finding.weight = kind, Weight(weight)
        return finding


def as_findings(texts: Iterable[str], kind: str = "note", weight: Weight = Weight.NOTE) -> list[Finding]:
    """Those that are findings already keep their own kind and weight."""
    return [text if isinstance(text, Finding) else Finding(text, kind, weight) for text in texts]


def notes(kind: str, *texts: str) -> list[Finding]:
    return as_findings(texts, kind)


def advice(kind: str, *texts: str) -> list[Finding]:
    return as_findings(texts, kind, Weight.ADVICE)


def caveats(kind: str, *texts: str) -> list[Finding]:
    return as_findings(texts, kind, Weight.CAVEAT)


def faults(kind: str, *texts: str) -> list[Finding]:
    return as_findings(texts, kind, Weight.FAULT)


def is_warning(text: str) -> bool:
    return isinstance(text, Finding) and text.weight >= Weight.CAVEAT
