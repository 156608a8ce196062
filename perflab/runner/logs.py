"""What engines and converters printed, as a table."""

from collections.abc import Mapping

import pandas as pd

from perflab.core.frames import TEXT
from perflab.core.paths import without_home


def logs_table(logs: Mapping[str, str]) -> pd.DataFrame:
    rows = [(name, without_home(log)) for name, log in logs.items()]
    return pd.DataFrame([row for row in rows if row[1].strip()], columns=["source", "log"], dtype=TEXT)
