"""What happened outside each bound of a free axis, as a table, findings and a refusal."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from perflab.commands.convert.check_sizes import Edge
from perflab.core.errors import PerflabError
from perflab.core.frames import TEXT

AGREES, DIFFERS, NOT_TRIED = "agrees", "differs", "not tried"
SOURCE_FAILS, CONVERTED_FAILS = "source fails", "converted fails"
_OUTSIDE = {
    DIFFERS: "At {at} it gives another answer than the source, with no error.",
    CONVERTED_FAILS: "At {at} it raises an error, though the source runs.",
    SOURCE_FAILS: "The source doesn't run at {at} either.",
    NOT_TRIED: "It may be wrong at {at}, which was not checked: {why}.",
}


@dataclass
class Bounds:
    """`unread` has the exporter's conditions that perflab can't evaluate."""

    checked: bool
    unread: Sequence[str] = ()
    outcomes: list[tuple[Edge, str]] = field(default_factory=list)

    @property
    def table(self) -> pd.DataFrame:
        rows = [(edge.bound, edge.at, outcome) for edge, outcome in self.outcomes]
        return pd.DataFrame(rows, columns=["bound", "at", "outcome"], dtype=TEXT)

    def record(self, edge: Edge, outcome: str, mismatch: str = "") -> None:
        """A different answer with no error ends the conversion. `mismatch` says how it differs."""
        self.outcomes.append((edge, outcome))
        if outcome == DIFFERS and not edge.of_mask:
            raise PerflabError(
                f"the converted model holds only where {edge.bound}, since the tracer kept one side of a branch on "
                f"that size. With {edge.at}, {mismatch} Or leave that axis out of --dynamic, or write the model "
                "without the branch."
            )

    def findings(self) -> list[str]:
        why = "that would take too much time or memory" if self.checked else "the check is off"
        findings, said = [], set()
        for outcome, text in _OUTSIDE.items():
            edges = [edge for edge, each in self.outcomes if each == outcome]
            edges = [edge for edge in edges if (edge.of_mask if outcome == DIFFERS else not edge.optional)]
            tightest: dict[str, Edge] = {}
            for edge in edges:
                if edge.side not in said:
                    tightest.setdefault(edge.side, edge)
            said |= set(tightest)
            if tightest:
                bounds, at = (
                    dict.fromkeys(getattr(edge, key) for edge in tightest.values()) for key in ("bound", "at")
                )
                outside = text.format(at=" or ".join(at), why=why)
                findings.append(f"The converted model holds only where {' and '.join(bounds)}. {outside}")
        if self.unread:
            findings.append(
                f"The converted model may hold only where {' and '.join(self.unread)}. That was not checked."
            )
        return findings
