"""A race with its variants as columns, as they stand in the form."""

from dataclasses import replace

from perflab.core.result import Result
from perflab.render.view import Cell, Column, Table, View
from perflab.render.views import view_of

_MOST_OPERATORS = 8


def side_by_side(result: Result) -> View:
    view = view_of(result)
    main, *rest = view.blocks
    assert isinstance(main, Table)
    figures = [column for column in main.columns[1:] if any(cell.text for cell in column.cells)]
    operators, note = _operators(result)
    figures += operators
    columns = [
        Column(str(name), [replace(figure.cells[place], bar=None) for figure in figures])
        for place, name in enumerate(result.frame["variant"])
    ]
    table = Table([Column.of("", [figure.title for figure in figures], numeric=False), *columns], note=note)
    return replace(view, blocks=[table, *rest])


def _operators(result: Result) -> tuple[list[Column], str]:
    """The counts that differ from the baseline's. Another engine's operators are of other kinds, so it has none."""
    frame, changes = result.frame, result.tables["changes"]
    base = frame["variant"].iloc[0]
    changes = changes[changes["against"] == base]
    # Each variant's largest changes come first, so that one with many leaves room for the others'.
    changes = changes.iloc[changes.groupby("variant").cumcount().argsort(kind="stable")]
    engines = {name: variant["engine"] for name, variant in result.meta["variants"].items()}
    alike = [row.verdict != "failed" and engines[row.variant] == engines[base] for row in frame.itertuples()]
    columns = []
    for op, rows in changes.groupby("op", sort=False):
        before, after = rows["before"].iloc[0], dict(zip(rows["variant"], rows["after"], strict=True))
        texts = [
            f"{after[name]} ({after[name] - before:+})" if name in after else str(before) for name in frame["variant"]
        ]
        columns.append(Column(f"{op} nodes", [Cell(text * shown) for text, shown in zip(texts, alike, strict=True)]))
    more = len(columns) - _MOST_OPERATORS
    return columns[:_MOST_OPERATORS], f"The changes in the executed graph, below, have {more} more." if more > 0 else ""
