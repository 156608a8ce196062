"""A report as an Excel workbook: a summary, then a sheet for each table, with numbers as numbers."""

import io
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from perflab.core.errors import missing_extra
from perflab.core.findings import is_warning
from perflab.core.paths import clipped, whole_text
from perflab.render.view import WARNING
from perflab.reports.outline import CONCLUSION, NOTES, RECOMMENDATION, REPEAT, Outline

# Excel's limits. A sheet's first row holds the columns' names.
MOST_ROWS = 1_048_575
_LONGEST_TEXT, _LONGEST_NAME = 32_767, 31
_SUMMARY_WIDTHS = (34, 110)
_SMALL_OR_PLAIN = "[=0]0;[<0.001]0.00E+00;#,##0.0000"


def workbook(outline: Outline) -> bytes:
    try:
        import xlsxwriter
    except ImportError:
        raise missing_extra("Writing .xlsx", "reports") from None
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"title": re.sub(r"[\x00-\x1f]", " ", outline.title[:255])})
        summary, index = book.add_worksheet("Summary"), []
        for number, result in enumerate(outline.results, 1):
            for name, table in result.tables.items():
                for start in range(0, max(1, len(table)), MOST_ROWS):
                    sheet = book.add_worksheet(_free_name(book, f"{number} {name}" if outline.results[1:] else name))
                    _fill(book, sheet, part := table[start : start + MOST_ROWS])
                    rows = f"rows {start + 1:,} to {start + len(part):,}" if len(part) else "no rows"
                    index.append((sheet.name, f"{result.kind}: {result.name}, table {name!r}, {rows}"))
        _summarise(book, summary, outline, index)
    return buffer.getvalue()


def _free_name(book: Any, wanted: str) -> str:
    base = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", wanted)[:_LONGEST_NAME] or "table"
    # Excel keeps the name History for itself.
    taken = {"history", *(sheet.name.lower() for sheet in book.worksheets())}
    names = (base, *(f"{base[: _LONGEST_NAME - 8]} ({count})" for count in range(2, len(taken) + 2)))
    return next(name for name in names if name.lower() not in taken)


def _fill(book: Any, sheet: Any, table: pd.DataFrame) -> None:
    for place, (name, column) in enumerate(table.items()):
        numeric = column.dtype.kind in "iuf"
        head = book.add_format({"bold": True, "bottom": 1, "align": "right" if numeric else "left"})
        _write(sheet, 0, place, str(name), head)
        values = column.to_numpy(dtype=object, na_value=None).tolist()
        width = 12 if numeric else max((len(str(value)) for value in values[:200]), default=0)
        style = book.add_format({"num_format": _number_format(str(name), column)}) if numeric else None
        sheet.set_column(place, place, min(70, max(width, len(str(name))) + 3))
        for row, value in enumerate(values, 1):
            _write(sheet, row, place, value, style)
    sheet.freeze_panes(1, 0)


def _number_format(name: str, column: pd.Series) -> str:
    if name.endswith("share"):
        return "0.0%"
    values = column.dropna()
    if column.dtype.kind != "f" or (values == np.floor(values)).all():
        return "#,##0" if name.endswith("bytes") else "0"
    return "#,##0.0000" if (values < -0.001).any() and values.abs().median() > 0.01 else _SMALL_OR_PLAIN


def _write(sheet: Any, row: int, column: int, value: Any, style: Any = None) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float) and math.isfinite(value):
        sheet.write_number(row, column, value, style)
    elif value is not None:
        text = whole_text(value)
        text = clipped(text, _LONGEST_TEXT)
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own XML.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:], *filter(None, [style]))
        else:
            sheet.write_string(row, column, text, style)


def _summarise(book: Any, sheet: Any, outline: Outline, index: list[tuple[str, str]]) -> None:
    findings = [
        (view.title, f"{WARNING}: " * is_warning(each) + each) for view in outline.tables for each in view.findings
    ]
    repeat = []
    for setup in outline.setups:
        repeat += [*setup.facts, *((each.title, f"{each.origin}\n{each.command}".strip()) for each in setup.recipes)]
    notes = [("", "\n".join(lines)) for lines in outline.paragraphs]
    advice = [pair for each in outline.recommendations for pair in [(each.subject, each.action), *each.facts]]
    parts = {RECOMMENDATION: advice, CONCLUSION: [(view.title, view.lead) for view in outline.conclusions]}
    parts |= {NOTES: notes, "Findings": findings, "Sheets": index, REPEAT: repeat}
    wrapped, heading = book.add_format({"text_wrap": True, "valign": "top"}), book.add_format({"bold": True})
    _write(sheet, 0, 0, outline.title, book.add_format({"bold": True, "font_size": 15}))
    _write(sheet, 1, 0, outline.byline)
    row = 1
    for title, pairs in parts.items():
        if pairs:
            _write(sheet, row := row + 2, 0, title, heading)
        for pair in pairs:
            row += 1
            for place, text in enumerate(pair):
                _write(sheet, row, place, text or None, wrapped)
    for place, width in enumerate(_SUMMARY_WIDTHS):
        sheet.set_column(place, place, width)
    sheet.hide_gridlines(2)
