"""A result laid out for reading, with every number already a string. Each output format draws this."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from perflab.core import units
from perflab.core.findings import is_warning

Tone = Literal["good", "bad", "doubt", "plain"]
# Further findings are folded away, where the format can.
OPEN_FINDINGS = 3
WARNING = "Warning"


@dataclass(frozen=True)
class Cell:
    """`bar` is a share from 0 to 1, drawn beside the text where the format can. `heat` is one drawn behind it.

    The bar of a text that starts with + has the colour of a loss.
    """

    text: str
    tone: Tone | None = None
    bar: float | None = None
    heat: float | None = None


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[Cell]
    numeric: bool = True
    code: bool = False

    @functools.cached_property
    def has_bars(self) -> bool:
        return any(cell.bar is not None for cell in self.cells)

    @staticmethod
    def of(title: str, texts: list[str], numeric: bool = True, code: bool = False) -> "Column":
        return Column(title, [Cell(text) for text in texts], numeric, code)


@dataclass(frozen=True)
class Table:
    """A table with a `title` is `folded` away under it, where the format can."""

    columns: list[Column]
    title: str = ""
    note: str = ""
    folded: bool = True

    @functools.cached_property
    def is_source(self) -> bool:
        """Lines of code stand close together, with no rules between them."""
        return any(cell.heat is not None for column in self.columns for cell in column.cells)

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


@dataclass(frozen=True)
class Box:
    """A frame of a flame graph. `start` and `width` are shares of the whole. A diff's `change` is from -1 to 1."""

    depth: int
    start: float
    width: float
    label: str
    place: str
    time: str
    own_code: bool
    change: float | None = None
    model: bool = False


@dataclass(frozen=True)
class Flame:
    """Each box is followed by those below it."""

    title: str
    boxes: list[Box]
    note: str = ""
    legend: str = "Callers are above their callees, and width is time."


@dataclass(frozen=True)
class Listing:
    title: str
    text: str
    folded: bool = True


@dataclass(frozen=True)
class Image:
    """`draw` is called only by formats that show pictures. The others show `note` alone."""

    title: str
    draw: Callable[[], bytes]
    media_type: str = "image/png"
    note: str = ""


Still = Table | Flame | Listing | Image


@dataclass(frozen=True)
class Interactive:
    """A page with scripts (see `pages.page`), `height` pixels tall, in a frame of its own.

    `fallback` stands in its place in text, on paper, and wherever scripts or frames are stripped.
    """

    page: Callable[[], str]
    height: int
    fallback: Still


Block = Still | Interactive


def still(block: Block) -> Still:
    return block.fallback if isinstance(block, Interactive) else block


def split_code(text: str) -> list[str]:
    """A finding or a note as prose and what stands between backticks, in turns."""
    return re.split(r"(?<![\w`])`([^`]+)`(?![\w`])", text)


class Layout(NamedTuple):
    """The part of a view that depends on the result's kind. With `findings`, only those are listed.

    `doubts` are sentences that the lead must not be read without, beyond those that its findings give.
    """

    context: list[str]
    lead: str
    blocks: list[Block]
    findings: list[str] | None = None
    doubts: Sequence[str] = ()


@dataclass(frozen=True)
class View:
    """`lead` is the conclusion. The first of `blocks` is the main table. Findings follow it, the weightiest first.

    `doubts` are the sentences of the lead that qualify it. A format that can marks them.
    """

    title: str
    context: str
    lead: str
    findings: list[str]
    blocks: list[Block]
    doubts: tuple[str, ...] = ()

    @property
    def lead_parts(self) -> list[str]:
        """The lead as plain text and doubts, in turns."""
        return re.split(f"({'|'.join(map(re.escape, self.doubts))})", self.lead) if self.doubts else [self.lead]


def more_findings(view: View) -> str:
    """The title over those that are folded."""
    more = view.findings[OPEN_FINDINGS:]
    warnings = sum(map(is_warning, more))
    return f"{len(more)} more to note" + f", with {units.counted(warnings, 'warning')}" * bool(warnings)
