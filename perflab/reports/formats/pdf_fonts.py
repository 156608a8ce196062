"""The fonts of a PDF: DejaVu, and one made of the other glyphs that its text needs.

ReportLab embeds only TrueType outlines, and most CJK fonts have PostScript ones, so those glyphs are traced afresh.
"""

import hashlib
import html
import io
import itertools
from collections import defaultdict
from typing import Any

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.cu2quPen import Cu2QuPen
from fontTools.pens.recordingPen import DecomposingRecordingPen
from fontTools.pens.transformPen import TransformPen
from fontTools.pens.ttGlyphPen import TTGlyphPen
from fontTools.ttLib import TTFont, TTLibError
from reportlab.pdfbase import pdfmetrics, ttfonts

from perflab.render import fonts
from perflab.render.text import printable

REGULAR, BOLD, MONO = "DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono"
_EM = 1000
_BOX = "\N{WHITE SQUARE}"


class Lettering:
    """For one document, all of whose text is in `characters`. Those in `missing` are drawn as boxes."""

    def __init__(self, characters: set[str]) -> None:
        for name in {REGULAR, BOLD, MONO} - set(pdfmetrics.getRegisteredFontNames()):
            pdfmetrics.registerFont(ttfonts.TTFont(name, fonts.bundled(name)))
        common = frozenset.intersection(*(fonts.coverage(fonts.bundled(name)) for name in (REGULAR, BOLD, MONO)))
        self._rare = set(printable("".join(characters))) - common
        glyphs = _glyphs(self._rare)
        self.missing = sorted(self._rare - glyphs.keys())
        if self.missing:
            glyphs |= dict.fromkeys(self.missing, _glyphs({_BOX})[_BOX])
        self._name = "perflab" + hashlib.sha256(ascii([sorted(self._rare), self.missing]).encode()).hexdigest()[:12]
        if glyphs and self._name not in pdfmetrics.getRegisteredFontNames():
            pdfmetrics.registerFont(ttfonts.TTFont(self._name, _font_file(self._name, glyphs)))

    def markup(self, text: str) -> str:
        """The text as a Paragraph takes it."""
        runs = ((rare, html.escape(run, quote=False)) for rare, run in self._runs(text))
        return "".join(f'<font name="{self._name}">{run}</font>' if rare else run for rare, run in runs)

    def width(self, text: str, font: str, size: float) -> float:
        return float(
            sum(pdfmetrics.stringWidth(run, self._name if rare else font, size) for rare, run in self._runs(text))
        )

    def _runs(self, text: str) -> list[tuple[bool, str]]:
        return [(rare, "".join(run)) for rare, run in itertools.groupby(printable(text), self._rare.__contains__)]


def _glyphs(characters: set[str]) -> dict[str, tuple[Any, int]]:
    """Each with its width."""
    by_file, glyphs = defaultdict(list), {}
    for character, font in fonts.find_fonts(characters).items():
        by_file[font.path].append(character)
    for path, members in by_file.items():
        try:
            with TTFont(path, fontNumber=0, lazy=True) as source:
                shapes, names, scale = source.getGlyphSet(), source.getBestCmap(), _EM / source["head"].unitsPerEm
                for character in members:
                    shape = shapes[names[ord(character)]]
                    shape.draw(outline := DecomposingRecordingPen(shapes))
                    outline.replay(TransformPen(Cu2QuPen(pen := TTGlyphPen(None), 1), (scale, 0, 0, scale, 0, 0)))
                    glyphs[character] = pen.glyph(), round(shape.width * scale)
        except (TTLibError, KeyError, TypeError):
            continue  # Its characters count as missing.
    return glyphs


def _font_file(name: str, glyphs: dict[str, tuple[Any, int]]) -> io.BytesIO:
    named = {".notdef": (TTGlyphPen(None).glyph(), _EM)} | {f"u{ord(each):05X}": glyphs[each] for each in glyphs}
    builder = FontBuilder(_EM, isTTF=True)
    builder.setupGlyphOrder(list(named))
    builder.setupCharacterMap({ord(each): f"u{ord(each):05X}" for each in glyphs})
    builder.setupGlyf({key: glyph for key, (glyph, _) in named.items()})
    builder.setupHorizontalMetrics({key: (width, getattr(glyph, "xMin", 0)) for key, (glyph, width) in named.items()})
    builder.setupHorizontalHeader(ascent=760, descent=-240)
    builder.setupNameTable({"familyName": name, "styleName": "Regular", "psName": name, "fullName": name})
    builder.setupOS2(fsType=0)
    builder.setupPost()
    builder.save(file := io.BytesIO())
    file.seek(0)
    return file
