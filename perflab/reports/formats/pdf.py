"""A report as an A4 PDF, with its text as text and its fonts inside."""

import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reportlab import platypus
from reportlab.lib.colors import Color
from reportlab.lib.enums import TA_LEFT, TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader

from perflab.core.errors import PerflabWarning
from perflab.core.findings import is_warning
from perflab.render import fonts
from perflab.render.html import TONE_FILLS
from perflab.render.view import (
    OPEN_FINDINGS,
    WARNING,
    Cell,
    Column,
    Flame,
    Image,
    Listing,
    Still,
    Table,
    Tone,
    View,
    split_code,
    still,
)
from perflab.reports.formats.pages import as_picture, fit_widths
from perflab.reports.formats.pdf_fonts import BOLD, MONO, REGULAR, Lettering
from perflab.reports.outline import CONCLUSION, NOTES, RECOMMENDATION, REPEAT, Outline
from perflab.reports.recommendation import Recommendation, Stance

_MARGIN = 46
# A frame keeps 6 points of its own on each side.
_WIDTH, _HEIGHT = A4[0] - 2 * _MARGIN - 12, A4[1] - 2 * _MARGIN - 60
_GREY = "#555555"
_SIZE, _PADDING = 7.5, 4
# In points: prose gets no narrower, and only a longer word is broken.
_NARROWEST_TEXT, _LONGEST_WORD = 90, 165
_LONG_CELL = 110


def _style(font: str, size: float, **others: Any) -> ParagraphStyle:
    return ParagraphStyle(font, fontName=font, fontSize=size, leading=size * 1.4, bulletFontName=REGULAR, **others)


_STYLES = {
    "title": _style(BOLD, 18, spaceAfter=2),
    "heading": _style(BOLD, 12, spaceBefore=16, spaceAfter=3, keepWithNext=True),
    "label": _style(BOLD, 9, spaceBefore=8, spaceAfter=2, keepWithNext=True),
    "context": _style(REGULAR, 7.5, textColor=_GREY, spaceAfter=4, keepWithNext=True),
    "text": _style(REGULAR, 9, spaceAfter=4),
    "finding": _style(REGULAR, 9, leftIndent=11, spaceBefore=2),
    "action": _style(BOLD, 11.5, spaceAfter=4),
    "faint": _style(REGULAR, 7.5, textColor=_GREY, spaceBefore=2, spaceAfter=2),
    "code": _style(MONO, 7.5, leftIndent=8),
}
_STYLES |= {"minor": _style(REGULAR, 7.5, leftIndent=11, spaceBefore=1, textColor=_GREY)}
_MARK = "#FAEDBF"
_TONES: dict[Stance, Tone] = {Stance.CHANGE: "good", Stance.TRY: "doubt", Stance.STOP: "bad"}
# In points. Beside other results, a plot is for a glance.
_TALLEST_OF_SEVERAL = 130


def pdf_report(outline: Outline) -> bytes:
    lettering = Lettering(set().union(*_texts(outline), "…·"))
    story = list(_Story(lettering).whole(outline))
    if missing := lettering.missing:
        shown = fonts.code_points(missing[:4]) + " and others" * (len(missing) > 4)
        problem = (
            f"No installed font has {shown}, so the PDF shows boxes for them. "
            f"Install the font {fonts.advice(missing)}, and export again."
        )
        story.append(platypus.Paragraph(lettering.markup(problem), _STYLES["faint"]))
        warnings.warn_explicit(problem, PerflabWarning, "perflab", 0)
    margins = {f"{side}Margin": _MARGIN for side in ("left", "right", "top", "bottom")}
    about = {"title": outline.title, "author": "", "subject": "", "creator": "perflab"}
    document = platypus.SimpleDocTemplate(file := io.BytesIO(), pagesize=A4, **margins, **about)
    document.build(story, onFirstPage=_number_page, onLaterPages=_number_page)
    return file.getvalue()


@dataclass(frozen=True)
class _Story:
    lettering: Lettering

    def prose(self, text: str) -> str:
        parts = map(self.lettering.markup, split_code(text))
        return "".join(f'<font name="{MONO}">{part}</font>' if n % 2 else part for n, part in enumerate(parts))

    def say(self, text: str, style: str = "text") -> list[Any]:
        markup = self.lettering.markup if style in ("title", "heading", "label", "code") else self.prose
        return [platypus.Paragraph(markup(text), _STYLES[style])] if text else []

    def labelled(self, label: str, markup: str, style: str = "text", bullet: str | None = None) -> Any:
        start = f'<font name="{BOLD}">{self.lettering.markup(label)}</font>: ' * bool(label)
        return platypus.Paragraph(start + markup, _STYLES[style], bullet)

    def headline(self, view: View) -> str:
        parts = map(self.prose, view.lead_parts)
        return "".join(f'<font backColor="{_MARK}">{part}</font>' if n % 2 else part for n, part in enumerate(parts))

    def whole(self, outline: Outline) -> Iterator[Any]:
        several = bool(outline.results[1:])
        yield from self.say(outline.title, "title") + self.say(outline.byline, "faint")
        yield from self.say(RECOMMENDATION * bool(outline.recommendations), "heading")
        for place, each in enumerate(outline.recommendations):
            yield self.boxed(each)
            yield from self.block(chart) if not place and (chart := outline.chart) else ()
        yield from self.say(CONCLUSION, "heading")
        yield from (self.labelled(view.title * several, self.headline(view)) for view in outline.conclusions)
        yield from self.say(NOTES * bool(outline.paragraphs), "heading")
        for lines in outline.paragraphs:
            yield platypus.Paragraph("<br/>".join(map(self.lettering.markup, lines)), _STYLES["text"])
        for view in outline.printed:
            yield from self.section(view, several)
        yield from self.say(REPEAT, "heading")
        for setup in outline.setups:
            yield from (self.labelled(label, self.lettering.markup(text)) for label, text in setup.facts)
            for recipe in setup.recipes:
                yield self.labelled(recipe.title, self.prose(recipe.origin), "faint")
                yield from self.code(recipe.command)
            yield platypus.Spacer(0, 8)

    def boxed(self, recommendation: Recommendation) -> Any:
        red, green, blue = (each / 255 for each in TONE_FILLS[_TONES.get(recommendation.stance, "plain")][:3])
        facts = [self.labelled(label, self.prose(text)) for label, text in recommendation.facts]
        rules = [
            ("FONTNAME", (0, 0), (0, 0), REGULAR),
            ("BACKGROUND", (0, 0), (0, 0), Color(red, green, blue, 0.1)),
            ("LINEBEFORE", (0, 0), (0, 0), 3, Color(red, green, blue)),
            *((f"{side}PADDING", (0, 0), (0, 0), 8) for side in ("LEFT", "RIGHT", "TOP", "BOTTOM")),
        ]
        cell = [*self.say(recommendation.action, "action"), *facts]
        return platypus.Table([[cell]], [_WIDTH], style=rules, spaceBefore=5, splitInRow=40)

    def section(self, view: View, brief: bool) -> Iterator[Any]:
        """Paper can't fold, so a `brief` one names what a notebook folds away. Its lead has been read already."""
        yield platypus.CondPageBreak(110)
        yield from self.say(view.title, "heading") + self.say(view.context, "context")
        stills = list(map(still, view.blocks))
        folded = [each for each in stills[1:] if brief and each.title and getattr(each, "folded", False)]
        tallest = _TALLEST_OF_SEVERAL if brief else _HEIGHT
        blocks = [self.block(each, tallest) for each in stills if not any(each is other for other in folded)]
        listed = [each for n, each in enumerate(view.findings) if not brief or n < OPEN_FINDINGS or is_warning(each)]
        findings = [self.finding(each, place < OPEN_FINDINGS) for place, each in enumerate(listed)]
        for part in [*blocks[:1], findings, *blocks[1:]]:
            yield from part
        more = len(view.findings) - len(listed)
        left = "; ".join([*[f"{more} more to note"] * bool(more), *(each.title for each in folded)])
        yield from self.say(f"In the HTML report, or a PDF of this result alone: {left}." * bool(left), "faint")

    def finding(self, text: str, is_open: bool) -> Any:
        if is_warning(text):
            return self.labelled(WARNING, f'<font backColor="{_MARK}">{self.prose(text)}</font>', "finding", "•")
        return self.labelled("", self.prose(text), "finding" if is_open else "minor", "•")

    def block(self, block: Still, tallest: float = _HEIGHT) -> list[Any]:
        title = self.say(block.title, "label")
        if isinstance(block, Listing):
            return title + self.code(block.text)
        if isinstance(block, Image | Flame):
            data, note = as_picture(block)
            return title + ([_picture(data, tallest)] if data else []) + self.say(note, "faint")
        if not block.rows:
            return []
        # A label that is kept with a long table would take all of it to the next page.
        if title and len(block.rows) > 15:
            title[0].keepWithNext = False
            title.insert(0, platypus.CondPageBreak(100))
        return [*title, pdf_table(block, self.lettering, _WIDTH), *self.say(block.note, "faint")]

    def code(self, text: str) -> list[Any]:
        lines = (line.expandtabs(4) for line in text.splitlines())
        indented = ("\N{NO-BREAK SPACE}" * (len(line) - len(line.lstrip())) + line.lstrip() for line in lines)
        return [each for line in indented for each in self.say(line or "\N{NO-BREAK SPACE}", "code")]


def _picture(data: bytes, tallest: float) -> Any:
    """It shrinks towards `tallest` only while its labels stay readable."""
    width, height = ImageReader(io.BytesIO(data)).getSize()
    scale = min(_WIDTH / width, _HEIGHT / height, max(tallest / height, 0.75 * _WIDTH / width))
    picture = platypus.Image(io.BytesIO(data), width * scale, height * scale, hAlign="LEFT")
    picture.spaceBefore = 6
    return picture


def _number_page(canvas: Any, document: Any) -> None:
    canvas.setFont(REGULAR, 7.5)
    canvas.setFillColor(_GREY)
    canvas.drawCentredString(A4[0] / 2, _MARGIN / 2, str(document.page))


def _texts(outline: Outline) -> Iterator[str]:
    yield from (outline.title, outline.notes, *(view.lead for view in outline.conclusions))
    for each in outline.recommendations:
        yield from (each.action, *(text for _, text in each.facts))
    for setup in outline.setups:
        yield from (setup.machine, setup.versions, *(each.origin + each.command for each in setup.recipes))
    for view in outline.printed:
        yield from (view.title, view.context, *view.findings)
        for block in map(still, view.blocks):
            yield block.title + (block.text if isinstance(block, Listing) else block.note)
            for column in block.columns if isinstance(block, Table) else ():
                yield from (column.title, *(cell.text for cell in column.cells))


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
