"""The page of figures. A benchmark's table is the first after the paragraph that starts with its name."""

import re
from collections.abc import Iterable
from pathlib import Path

from benchmarks.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "figures.md"
HEAD = "| measure | measured | target | |\n| --- | --- | --- | --- |"


def names(page: str) -> list[str]:
    return re.findall(r"(?m)(?<=\n\n)`(\w+)`[.,:;]", page)


def with_table(page: str, name: str, figures: Iterable[Figure]) -> str:
    table = re.compile(r"(?m)(^\|.*\n)+").search(page, page.index(f"\n\n`{name}`"))
    assert table is not None
    return page[: table.start()] + "\n".join([HEAD, *map(str, figures), ""]) + page[table.end() :]
