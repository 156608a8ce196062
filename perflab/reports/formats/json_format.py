"""perflab's own JSON, which holds results whole. docs/reports.md describes it.

JSON has no NaN and no infinity. In a column of floats they are `null`, "inf" and "-inf"; anywhere else they
are the likes of {"$float": "nan"}.
"""

import json
import math
import re
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd

from perflab.core.document import Document
from perflab.core.errors import PerflabError, in_brief
from perflab.core.frames import TEXT, TEXT_NAME, type_name
from perflab.core.result import Result

FORMAT, VERSION = "perflab results", 1
_MARK = re.compile(rf'"format"\s*:\s*"{FORMAT}"')
_FLOAT = "$float"


class _Column(msgspec.Struct):
    name: str
    type: str
    values: list[Any]
    categories: list[Any] = []
    ordered: bool = False


class _Table(msgspec.Struct):
    name: str
    columns: list[_Column]


class _Result(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(min_length=1)]
    name: str
    kind: str
    created: datetime
    findings: list[str]
    meta: dict[str, Any]
    tables: Annotated[list[_Table], msgspec.Meta(min_length=1)]


class _File(msgspec.Struct):
    results: Annotated[list[_Result], msgspec.Meta(min_length=1)]


def write(results: list[Result], title: str, notes: str) -> str:
    head = {"format": FORMAT, "version": VERSION, "title": title, "notes": notes}
    return _laid_out(head | {"results": [_describe(result) for result in results]}) + "\n"


def recognises(document: Document) -> bool:
    return document.head.startswith("{") and bool(_MARK.search(document.head))


def read(document: Document) -> list[Result]:
    try:
        content = json.loads(document.data, object_hook=_revive)
        version = content.get("version")
        if type(version) is not int or version < 1:
            raise ValueError("It has no version")
        if version > VERSION:
            raise PerflabError(
                f"{document.name!r} has format {version}, and this perflab reads up to {VERSION}. Upgrade perflab."
            )
        return [_rebuild(each) for each in msgspec.convert(content, _File).results]
    except UnicodeDecodeError:
        raise PerflabError(f"{document.name!r} is not Unicode text. Save it as UTF-8.") from None
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.ValidationError) as error:
        raise PerflabError(f"{document.name!r} is damaged. {in_brief(str(error))} Export it again.") from None


def _describe(result: Result) -> dict[str, Any]:
    tables = [
        {"name": name, "columns": [_describe_column(column) for _, column in table.items()]}
        for name, table in result.tables.items()
    ]
    head = {"id": result.id, "name": result.name, "kind": result.kind, "created": result.created.isoformat()}
    return head | {"findings": result.findings, "meta": _plain(result.meta), "tables": tables}


def _describe_column(column: pd.Series) -> dict[str, Any]:
    described: dict[str, Any] = {"name": str(column.name), "type": type_name(column)}
    if isinstance(column.dtype, pd.CategoricalDtype):
        described |= {"categories": _plain(column.cat.categories.tolist()), "ordered": bool(column.cat.ordered)}
    values = column.to_numpy(dtype=object, na_value=None).tolist()
    if column.dtype.kind == "f":
        values = [str(value) if value and math.isinf(value) else value for value in values]
    elif column.dtype.kind in "mM":
        values = [None if pd.isna(value) else value.isoformat() for value in column]
    elif column.dtype.kind == "O" and not isinstance(column.dtype, pd.StringDtype):
        values = _plain(values)
    return described | {"values": values}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return {_FLOAT: str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _laid_out(value: Any, depth: int = 0) -> str:
    """A line for each column and each entry of `meta`, so that two versions of a file compare well."""
    inner = "\n" + " " * (depth + 1)
    if isinstance(value, dict) and value and depth in (0, 2, 3, 4) and (depth != 4 or "columns" in value):
        parts = [f"{_compact(str(key))}: {_laid_out(each, depth + 1)}" for key, each in value.items()]
        return f"{{{inner}{f',{inner}'.join(parts)}{inner[:-1]}}}"
    if isinstance(value, list) and value and depth in (1, 3, 5):
        return f"[{inner}{f',{inner}'.join(_laid_out(each, depth + 1) for each in value)}{inner[:-1]}]"
    return _compact(value)


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=str)


def _revive(entries: dict[str, Any]) -> Any:
    return float(entries[_FLOAT]) if entries.keys() == {_FLOAT} else entries


def _rebuild(stored: _Result) -> Result:
    (stored.id + stored.kind).encode()  # JSON can spell half a character, which no store takes.
    tables = {table.name: _rebuild_table(table) for table in stored.tables}
    created = stored.created.astimezone(UTC) if stored.created.tzinfo else stored.created.replace(tzinfo=UTC)
    return Result(stored.kind, stored.name, tables, stored.meta, stored.findings, stored.id, created)


def _rebuild_table(table: _Table) -> pd.DataFrame:
    if len({len(column.values) for column in table.columns}) > 1:
        raise ValueError(f"The columns of the table {table.name!r} differ in length")
    return pd.DataFrame({column.name: _rebuild_column(column) for column in table.columns})


def _rebuild_column(column: _Column) -> pd.Series:
    if column.type == "category":
        return pd.Series(column.values, dtype=pd.CategoricalDtype(column.categories, column.ordered))
    if column.type == TEXT_NAME:
        return pd.Series(column.values, dtype=TEXT)
    dtype, values = pd.api.types.pandas_dtype(column.type), column.values
    if dtype.kind == "f":
        values = [float(value) if isinstance(value, str) else value for value in values]
    return pd.Series(values, dtype=dtype)
