"""Columns of text that behave the same on every version of pandas, whatever its options are.

Write `TEXT` wherever pandas 3 would take the type's name. On pandas 2, and with `future.infer_string` off, that name
turns a missing value into the word "None" or "nan".
"""

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import parquet

try:
    TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
except TypeError:  # pandas 2.2
    TEXT = pd.StringDtype("pyarrow_numpy")
TEXT_NAME = "str"


def with_text_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with `TEXT` for each column of strings, as pandas 3 would have inferred."""
    kinds = {name: TEXT for name, column in frame.items() if _is_other_text(column)}
    return frame.astype(kinds) if kinds else frame


def type_name(column: pd.Series) -> str:
    """As pandas 3 has it."""
    return TEXT_NAME if column.dtype == TEXT else str(column.dtype)


def to_parquet(frame: pd.DataFrame, compression: str = "snappy") -> bytes:
    data: bytes = frame.to_parquet(engine="pyarrow", index=False, compression=compression)
    return data


def from_parquet(file: parquet.ParquetFile) -> pd.DataFrame:
    table = file.read(use_pandas_metadata=True)
    frame: pd.DataFrame = table.to_pandas(types_mapper={pyarrow.string(): TEXT, pyarrow.large_string(): TEXT}.get)
    return frame


def _is_other_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.StringDtype):
        return bool(column.dtype != TEXT)
    return bool(column.dtype == object and pd.api.types.infer_dtype(column) == "string")
