"""A table as samples: a CSV or Parquet file, or a DataFrame, whose columns feed a model by name."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from perflab.core import limits
from perflab.core.errors import PerflabError, in_brief, suggest
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.given import numpy_type

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_ROWS_AT_A_TIME = 4096
_SEPARATORS = ",;\t|"
# What pandas calls a column with no title, which is mostly its own saved index.
_UNTITLED = re.compile(r"Unnamed: \d+|__index_level_\d+__")
_MISSING = ["", "na", "n/a", "nan", "null", "none"]


@dataclass(frozen=True)
class Rows:
    """A part of a table. Where a text file's columns aren't set apart by commas, those may be `decimal_commas`."""

    frame: Any
    decimal_commas: bool = False

    @property
    def columns(self) -> list[Any]:
        return [each for each in self.frame.columns if not _UNTITLED.fullmatch(str(each))]


def read_table(path: Path) -> Iterator[Rows]:
    import pandas as pd
    import pyarrow.parquet

    if not limits.ordinary_size(path):
        raise PerflabError(f"{path.name!r} is empty.")
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".parquet":
                table = pyarrow.parquet.ParquetFile(file)
                limits.SAMPLES.check(table.metadata.num_rows, f"The number of rows in {path.name!r}")
                yield from (Rows(each.to_pandas()) for each in table.iter_batches(_ROWS_AT_A_TIME))
                return
            text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), newline="")
            separator = max(_SEPARATORS, key=re.sub(r'"[^"]*"', "", text.readline()).count)
            text.seek(0)
            # As text, so that the model's types decide: a postcode keeps its zeros.
            parts = pd.read_csv(
                text, sep=separator, dtype=object, na_filter=False, skipinitialspace=True, chunksize=_ROWS_AT_A_TIME
            )
            for part in (each.map(str.strip, na_action="ignore") for each in parts):
                yield Rows(part[(part != "").any(axis=1)], separator != ",")
    except UnicodeDecodeError:
        raise PerflabError(f"{path.name!r} is not Unicode text. Save it as UTF-8.") from None
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        raise PerflabError(f"Can't read {path.name!r} as a table: {in_brief(str(error))}") from None


def feeds_of(rows: Rows, specs: list[InputSpec], notes: dict[str, None]) -> Iterator[dict[str, Any]]:
    """One for each row or, where the model's batch has a fixed size, for each so many."""
    sources = _sources(rows, specs, notes)
    if unused := [str(each) for each in rows.columns if not any(each in own for own in sources.values())]:
        notes[f"The model has no input for these columns, so they were left out: {', '.join(unused[:8])}."] = None
    arrays = {spec.name: _array(rows, own, spec) for spec, own in sources.items()}
    batch = next((spec.shape[0] for spec in sources if spec.shape and isinstance(spec.shape[0], int)), 1)
    if len(rows.frame) % batch:
        notes[f"The model takes {batch} rows at a time, so those that didn't fill a batch were left out."] = None
    for start in range(0, len(rows.frame) - batch + 1, batch):
        yield {name: each[start : start + batch] for name, each in arrays.items()}


def _sources(rows: Rows, specs: list[InputSpec], notes: dict[str, None]) -> dict[InputSpec, list[Any]]:
    """The columns of each input."""
    columns, needed = rows.columns, [spec for spec in specs if not spec.optional]
    found = {spec: own for spec in specs if (own := _named(spec.name, columns))}
    if not (lacking := [spec for spec in needed if spec not in found]):
        return found
    spec, width = lacking[0], (lacking[0].shape or (None,))[-1]
    if len(needed) > 1 or len(spec.shape or ()) != 2:
        hint = suggest(spec.name, list(map(str, columns)))
        raise PerflabError(f"The table has no column for the model's input {spec.name!r}. {hint}")
    if isinstance(width, int) and width != len(columns):
        raise PerflabError(
            f"The model takes {width} features as one input, {spec.name!r}, and doesn't name them. The table has "
            f"{len(columns)} columns. Pass only the features, in the model's order."
        )
    notes[f"The model doesn't name its features, so the columns went into {spec.name!r} in their order."] = None
    return {spec: columns}


def _named(name: str, columns: list[Any]) -> list[Any]:
    """Converters put underscores in the place of a title's spaces and signs."""

    def plain(text: object) -> str:
        return re.sub(r"[\W_]+", "_", str(text).lower()).strip("_")

    found = [each for each in columns if each == name] or [each for each in columns if plain(each) == plain(name)]
    if len(found) > 1:
        raise PerflabError(f"The columns {found[0]!r} and {found[1]!r} both fit the input {name!r}. Leave one out.")
    return found


def _array(rows: Rows, columns: list[Any], spec: InputSpec) -> Any:
    array = np.stack([_column(rows, each, spec) for each in columns], axis=1)
    rank = 2 if spec.shape is None else len(spec.shape)
    return array[:, 0] if rank < array.ndim and len(columns) == 1 else array


def _column(rows: Rows, name: Any, spec: InputSpec) -> Any:
    import pandas as pd

    column = rows.frame[name]
    if spec.dtype == "object":
        return column.astype(object).where(column.notna(), "").map(str).to_numpy(object)
    if len(column) and isinstance(column.iloc[0], list | np.ndarray):
        raise PerflabError(f"The column {name!r} holds lists. Pass the table as a list of dicts, one for each row.")
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype(object).where(column.notna(), "").map(str).str.strip().str.lower()
        text = text.where(text != "true", "1").where(text != "false", "0")
        column = pd.to_numeric(_with_points(text, name) if rows.decimal_commas else text, errors="coerce")
        _refuse(column.isna() & ~text.isin(_MISSING), name, "something that is no number")
    if "float" in spec.dtype:
        with np.errstate(over="ignore"):
            floats = column.to_numpy(float, na_value=np.nan).astype(numpy_type(spec))
        _refuse(np.isinf(floats) & column.abs().lt(np.inf).to_numpy(bool), name, f"a number too large for {spec.dtype}")
        return floats
    _refuse(column.isna(), name, f"no value, which {spec.dtype} can't say")
    numbers = np.array(column.tolist())
    with np.errstate(all="ignore"):
        converted = numbers.astype(spec.dtype)
    _refuse(converted != numbers, name, f"a number that {spec.dtype} can't hold")
    return converted


def _with_points(text: Any, name: Any) -> Any:
    commas = text[text.str.contains(",")]
    if len(commas) and (
        text.str.contains(".", regex=False).any() or commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all()
    ):
        raise PerflabError(
            f"In the column {name!r}, a comma may mark decimals or thousands. Save the numbers as in 1234.5."
        )
    return text.str.replace(",", ".")


def _refuse(faulty: Any, name: Any, what: str) -> None:
    """The value is left out, since it is the user's data."""
    if (places := np.flatnonzero(faulty)).size:
        raise PerflabError(f"The column {name!r} has {what}, in {places.size:,} of {len(faulty):,} rows read so far.")
