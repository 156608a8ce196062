"""The text of a report in each format, as a reader that knows nothing of perflab sees it."""

import html
import re

import openpyxl
from markdown_it import MarkdownIt

from tests.support.results import pdf_text

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def visible(page):
    return html.unescape(re.sub(r"(?s)<head>.*?</head>|<[^>]*>", "", page))


def _tex(path):
    text = path.read_text("utf-8").replace(r"\textquotesingle{}", "'").replace(r"\allowbreak{}", "")
    return re.sub(r"\\[a-z]+\*?|[\\{}]", "", text)


def _summary(path):
    return " ".join(str(cell) for row in openpyxl.load_workbook(path).active.values for cell in row if cell)


READERS = {
    ".html": lambda path: visible(path.read_text("utf-8")),
    ".md": lambda path: visible(MARKDOWN.render(path.read_text("utf-8"))),
    ".pdf": pdf_text,
    ".tex": _tex,
    ".xlsx": _summary,
}


def text_of(path):
    return " ".join(READERS[path.suffix](path).split())
