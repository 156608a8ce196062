"""A report's tables as LaTeX that needs no package. The file compiles alone, and also works under \\input."""

import re
import unicodedata
from collections.abc import Iterator
from importlib import resources

from perflab.core.findings import is_warning
from perflab.render import fonts
from perflab.render.text import printable
from perflab.render.view import WARNING, Column, Table, View, still
from perflab.reports.formats.pages import fit_widths
from perflab.reports.outline import CONCLUSION, NOTES, RECOMMENDATION, REPEAT, Outline

_SPELLINGS = {each: "\\" + each for each in "#$%&_{}"} | {each: f"{{{each}}}" for each in "[]*`"}
_SPELLINGS |= {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "…": r"\ldots{}",
    "µ": r"\ensuremath{\mu}",
    "→": r"\ensuremath{\rightarrow}",
    "·": r"\ensuremath{\cdot}",
    "\N{MULTIPLICATION SIGN}": r"\ensuremath{\times}",
    "\N{MINUS SIGN}": r"\ensuremath{-}",
    "±": r"\ensuremath{\pm}",
    "\N{EN DASH}": r"\textendash{}",
    "—": r"\textemdash{}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_LATIN = frozenset(map(chr, range(0xC0, 0x100))) - set("ÐðÞþ÷")
_CHARACTERS_ACROSS = 110
_LINES_A_PAGE = 45
_NARROWEST_TEXT, _LONGEST_WORD = 28, 24


def latex_report(outline: Outline) -> str:
    body = "\n\n".join(filter(None, _parts(outline)))
    # What `escape` has left as it was is what TeX's own fonts lack.
    foreign = {each for each in body if not each.isascii() and each not in _LATIN}
    found = fonts.find_fonts(foreign)
    families = {each: found[each].family if each in found else fonts.usual_family(each) for each in foreign}
    families = {each: re.sub(r"[^A-Za-z0-9 -]", "", family) for each, family in families.items()}
    note = ""
    for family in sorted(set(families.values())):
        members = "".join(each for each in foreign if families[each] == family)
        body = re.sub(
            f"[{members}]{{1,8}}",
            lambda run: rf"\perflabtext{{{families[run[0][0]]}}}{{{run[0]}}}{{{fonts.code_points(run[0])}}}",
            body,
        )
    if foreign:
        needs = f"LuaLaTeX or XeLaTeX, and the font {' and '.join(sorted(set(families.values())))}"
        note = f"% Some characters need {needs}.\n% Otherwise they are printed as code points.\n"
        remark = _small(f"To print the likes of [{fonts.code_points(min(foreign))}], use {needs}.")
        body += f"\n\n\\ifperflabgaps{remark}\\fi"
    frame = (resources.files("perflab.render") / "templates" / "report.tex").read_text("utf-8")
    return note + frame.replace("BODY", body)


def escape(text: str) -> str:
    words = unicodedata.normalize("NFC", printable(text)).split(" ")
    pieces = (
        re.findall(rf".{{1,{_LONGEST_WORD}}}$|.{{1,{_LONGEST_WORD}}}[./_]|.{{{_LONGEST_WORD}}}", each) for each in words
    )
    spelt = " ".join(r"\allowbreak{}".join("".join(map(_character, each)) for each in word) for word in pieces)
    # Two hyphens would be set as a dash.
    return re.sub("-(?=-)", r"-{\\kern0pt}", spelt)


def _character(character: str) -> str:
    if character in _SPELLINGS or character.isascii() or character in _LATIN:
        return _SPELLINGS.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return " " if character.isspace() else character


def _parts(outline: Outline) -> Iterator[str]:
    yield from (rf"\section*{{{escape(outline.title)}}}", escape(outline.byline))
    yield _heading(RECOMMENDATION) * bool(outline.recommendations)
    for each in outline.recommendations:
        yield rf"\textbf{{{escape(each.action)}}}"
        yield from (rf"\textbf{{{label}}}: {escape(text)}" for label, text in each.facts)
    yield _heading(CONCLUSION)
    for view in outline.conclusions:
        yield (rf"\textbf{{{escape(view.title)}}}: " if outline.results[1:] else "") + escape(view.lead)
    if outline.paragraphs:
        yield _heading(NOTES)
        yield from ("\\newline\n".join(map(escape, lines)) for lines in outline.paragraphs)
    for view in outline.tables:
        yield from _section(view)
    yield _heading(REPEAT)
    for setup in outline.setups:
        yield from (f"{label}: {escape(text)}" for label, text in setup.facts)
        for recipe in setup.recipes:
            yield rf"\textbf{{{escape(recipe.title)}}}: {escape(recipe.origin)}"
            lines = "".join(f"\\mbox{{}}{_code(line)}\\par\n" for line in recipe.command.splitlines())
            yield f"{{\\small\\ttfamily\\parskip=0pt\\leftskip=1em\n{lines}}}" if lines else ""


def _section(view: View) -> Iterator[str]:
    yield from (_heading(view.title), _small(view.context), escape(view.lead))
    tables = [block for block in map(still, view.blocks) if isinstance(block, Table) and block.rows]
    for table in tables[:1]:
        yield from _table(table)
    if view.findings:
        mark = rf"\textbf{{{WARNING}}}: "
        items = (rf"\item {mark * is_warning(each)}{escape(each)}" for each in view.findings)
        yield "\n".join([r"\begin{itemize}", *items, r"\end{itemize}"])
    for table in tables[1:]:
        yield from _table(table)


def _table(table: Table) -> Iterator[str]:
    """A long one is cut into several, since `tabular` can't break across pages."""
    natural = [2 + max(map(len, [column.title, *(cell.text for cell in column.cells)])) for column in table.columns]
    least = [whole if column.numeric else _NARROWEST_TEXT for column, whole in zip(table.columns, natural, strict=True)]
    widths = fit_widths(natural, least, _CHARACTERS_ACROSS)
    shapes = [
        "r" if column.numeric else "l" if width >= whole else f"p{{{width / _CHARACTERS_ACROSS - 0.02:.2f}\\linewidth}}"
        for column, width, whole in zip(table.columns, widths, natural, strict=True)
    ]

    def line(texts: list[str]) -> str:
        cells = (r"\raggedright " * shape.startswith("p") + text for shape, text in zip(shapes, texts, strict=True))
        return " & ".join(cells) + (r" \tabularnewline" if shapes[-1].startswith("p") else r" \\")

    pages: list[list[str]] = [[]]
    height = 0
    for row in table.rows:
        lines = max(1 + int(len(cell.text) / width) for cell, width in zip(row, widths, strict=True))
        if pages[-1] and height + lines > _LINES_A_PAGE:
            pages.append([])
            height = 0
        height += lines
        pages[-1].append(line([_cell(column, cell.text) for column, cell in zip(table.columns, row, strict=True)]))
    head = line([rf"\textbf{{{escape(column.title)}}}" for column in table.columns])
    yield rf"\subsubsection*{{{escape(table.title)}}}" if table.title else ""
    for page in pages:
        rows = "\n".join([r"\hline", head, r"\hline", *page, r"\hline"])
        yield f"\\perflabtable{{%\n\\begin{{tabular}}{{{''.join(shapes)}}}\n{rows}\n\\end{{tabular}}}}"
    yield _small(table.note)


def _cell(column: Column, text: str) -> str:
    return rf"\texttt{{{_code(text)}}}" if column.code and text else escape(text)


def _code(text: str) -> str:
    return re.sub(r"(?<![^ ]) ", r"\\ ", escape(text.expandtabs(4)))


def _heading(text: str) -> str:
    return rf"\subsection*{{{escape(text)}}}"


def _small(text: str) -> str:
    return rf"{{\footnotesize {escape(text)}\par}}" if text else ""
