"""Main tables for other programs, with numbers left as numbers: CSV and Parquet."""

import warnings

import pandas as pd

from perflab.core.frames import to_parquet
from perflab.core.result import Result, cut_short

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def csv_table(results: list[Result]) -> str:
    frame = _stacked(results)
    texts = {name: frame[name].map(_as_text) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])}
    text: str = frame.assign(**texts).rename(columns=_as_text).to_csv(index=False, lineterminator="\r\n")
    # Without a byte order mark, Excel reads UTF-8 in the system's code page.
    return text if text.isascii() else "\ufeff" + text


def parquet_table(results: list[Result]) -> bytes:
    frame = _stacked(results)
    # A Parquet column has one type, and two kinds of result may mean different things by one name.
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("mixed")]
    texts = {name: frame[name].map(str, na_action="ignore") for name in mixed if len(results) > 1}
    return to_parquet(frame.assign(**texts))


def _stacked(results: list[Result]) -> pd.DataFrame:
    """One result's main table; or those of several, with columns that say whose each row is."""
    if len(results) == 1:
        return _marked(results[0])
    frames = []
    for result in results:
        whose = {"result_id": result.id, "result_name": result.name, "result_kind": result.kind}
        # Otherwise whole numbers would become floats wherever another result lacks their column.
        gappy = {
            name: "Int64" if kind == "int64" else "boolean"
            for name, kind in result.frame.dtypes.items()
            if kind in ("int64", "bool")
        }
        frame = _marked(result)
        frames.append(frame.astype(gappy).assign(**whose)[list(dict.fromkeys([*whose, *frame]))])
    # pandas 2 warns that it doesn't count an empty column's type, which does no harm here.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return pd.concat(frames, ignore_index=True)


def _marked(result: Result) -> pd.DataFrame:
    """A table has no headline, so the rows of a result that was cut short say so themselves."""
    ending = cut_short(result).removeprefix("was ")
    return result.frame.assign(result_ended=ending) if ending else result.frame


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_STARTS_A_FORMULA) else value
