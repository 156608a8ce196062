"""Results as tables for other programs, with numbers left as numbers."""

import pandas as pd

from perflab.core.result import Result

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def csv_table(results: list[Result]) -> str:
    """One result's main table; or those of several, stacked, with columns that say whose each row is."""
    frame = results[0].frame
    if len(results) > 1:
        keys = [(result.id, result.name, result.kind) for result in results]
        stacked = pd.concat(
            [result.frame for result in results], keys=keys, names=["result_id", "result_name", "result_kind"]
        )
        frame = stacked.droplevel(-1).reset_index()
    text: str = frame.map(_as_text).to_csv(index=False, lineterminator="\r\n")
    # Without a byte order mark, Excel reads UTF-8 in the system's code page.
    return text if text.isascii() else "\ufeff" + text


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_STARTS_A_FORMULA) else value
