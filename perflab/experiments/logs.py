"""What engines and converters printed, as a table."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from perflab.core.frames import TEXT


def logs_table(logs: Mapping[str, str]) -> pd.DataFrame:
    home = Path.home()
    # Results are shared, so they don't show where the home folder is.
    rows = [(name, log if home.parent == home else log.replace(str(home), "~")) for name, log in logs.items()]
    return pd.DataFrame([row for row in rows if row[1].strip()], columns=["source", "log"], dtype=TEXT)
