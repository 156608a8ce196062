"""A table fitted to the width of a PDF's page."""

from typing import Any

from reportlab import platypus
from reportlab.lib.colors import Color
from reportlab.lib.enums import TA_LEFT, TA_RIGHT
from reportlab.lib.styles import ParagraphStyle

from perflab.render.templating import TONE_FILLS
from perflab.render.view import Cell, Column, Table
from perflab.reports.formats.pdf_fonts import BOLD, MONO, REGULAR, Lettering
from perflab.reports.formats.widths import fit_widths

_SIZE, _PADDING = 7.5, 4
# In points: prose gets no narrower, and only a longer word is broken.
_NARROWEST_TEXT, _LONGEST_WORD = 90, 165
_LONG_CELL = 110


def pdf_table(table: Table, lettering: Lettering, room: float) -> Any:
    """Text wraps first. If the numbers alone are too wide, the type gets smaller."""
    natural, least = zip(*(_widths(column, lettering) for column in table.columns), strict=True)
    widths = fit_widths(natural, least, room)
    scale = min(1.0, room / sum(widths))

    def paragraph(column: Column, text: str, font: str) -> Any:
        side, size = TA_RIGHT if column.numeric else TA_LEFT, _SIZE * scale
        style = ParagraphStyle(font, fontName=font, fontSize=size, leading=size * 1.3, alignment=side)
        return platypus.Paragraph(lettering.markup(_indented(text)), style)

    rows = [[paragraph(column, column.title, BOLD) for column in table.columns]]
    rows += [
        [paragraph(column, cell.text, _font(column)) for column, cell in zip(table.columns, row, strict=True)]
        for row in table.rows
    ]
    whole = (0, 0), (-1, -1)
    rules: list[tuple[Any, ...]] = [
        ("FONTNAME", *whole, REGULAR),
        ("VALIGN", *whole, "TOP"),
        *((f"{side}PADDING", *whole, _PADDING * scale) for side in ("LEFT", "RIGHT")),
        *((f"{side}PADDING", *whole, 0.5 if table.is_source else 2) for side in ("TOP", "BOTTOM")),
        *[("LINEBELOW", *whole, 0.3, Color(0.85, 0.85, 0.85))] * (not table.is_source),
        ("LINEBELOW", (0, 0), (-1, 0), 0.6, Color(0.4, 0.4, 0.4)),
    ]
    for y, row in enumerate(table.rows, 1):
        rules += [("BACKGROUND", (x, y), (x, y), fill) for x, cell in enumerate(row) if (fill := _fill(cell))]
    scaled = [width * scale for width in widths]
    # A page break leaves no row or two on their own, unless a row may itself be taller than a page.
    tall = any(len(cell.text) > _LONG_CELL for row in table.rows for cell in row)
    breaks = {"splitInRow": 40} if tall else {"rowSplitRange": (4, -3)}
    return platypus.Table(rows, scaled, style=rules, repeatRows=1, hAlign="LEFT", spaceAfter=3, **breaks)


def _font(column: Column) -> str:
    return MONO if column.code else REGULAR


def _indented(text: str) -> str:
    return "\N{NO-BREAK SPACE}" * (len(text) - len(text.lstrip(" "))) + text.lstrip(" ")


def _widths(column: Column, lettering: Lettering) -> tuple[float, float]:
    """The width at which nothing wraps, and the least that will do."""
    texts = [(column.title, BOLD), *((cell.text, _font(column)) for cell in column.cells)]
    whole = [lettering.width(text, font, _SIZE) for text, font in texts]
    word = max((lettering.width(each, font, _SIZE) for text, font in texts for each in text.split()), default=0)
    least = max(min(word, _LONGEST_WORD), *(whole[1:] if column.numeric else [_NARROWEST_TEXT]))
    return max(whole) + 2 * _PADDING + 1, least + 2 * _PADDING + 1


def _fill(cell: Cell) -> Any:
    if cell.heat:
        return Color(235 / 255, 90 / 255, 30 / 255, cell.heat**0.6 * 0.65)
    if cell.tone in (None, "plain"):
        return None
    red, green, blue, opacity = TONE_FILLS[cell.tone]
    return Color(red / 255, green / 255, blue / 255, opacity)
