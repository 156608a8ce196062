"""The user's own lines, with the time that samples found in each."""

import linecache
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from perflab.core.frames import TEXT
from perflab.core.notebook import MAGIC_LINE
from perflab.profiling.places import Places, is_cell, source_line
from perflab.profiling.spots import call_name
from perflab.profiling.tally import Tally

LINE_KEY = ["function", "file", "first_line", "line"]
_TYPES = {"function": TEXT, "file": TEXT, "first_line": "int64", "line": "int64", "source": TEXT}
_TYPES |= {"hits": "float64", "total_s": "float64", "call": TEXT, "shared_s": "float64"}


@dataclass
class _Sums:
    filename: str
    total: float = 0.0
    shared: float = 0.0
    calls: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def call(self) -> str:
        return next((name for name, seconds in self.calls.items() if seconds > self.total / 2), "")


def sampled_lines(tally: Tally) -> pd.DataFrame:
    """A cell that ran is there whole. Of other code, only the lines that were seen are, since results are sent on."""
    places, cells = Places(), {}
    sums: dict[tuple[str, str, int, int], _Sums] = {}
    for (site, spot), seconds in tally.spots.items():
        place = places.of(site)
        if place.function == "<module>" and is_cell(place.file):
            cells[place.file] = site.file
        first = 1 if place.function == "<module>" else place.line
        for line in spot.lines:
            each = sums.setdefault((place.function, place.file, first, line), _Sums(site.file))
            each.total += seconds / len(spot.lines)
            if len(spot.lines) > 1:
                each.shared += seconds / len(spot.lines)
            elif spot.span or spot.callee:
                each.calls[call_name(site.file, spot)] += seconds
    for cell, filename in cells.items():
        for line, text in enumerate(linecache.getlines(filename), 1):
            if text.strip() and not text.startswith(MAGIC_LINE):
                sums.setdefault(("<module>", cell, 1, line), _Sums(filename))
    rows = [
        (*key, source_line(each.filename, key[3]), np.nan, each.total, each.call, each.shared)
        for key, each in sorted(sums.items(), key=lambda item: (*item[0][1:3], item[0][0], item[0][3]))
    ]
    table = pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)
    whole = table.groupby(LINE_KEY[:3])["total_s"].transform("sum")
    table.insert(7, "share", table["total_s"] / whole.where(whole > 0, 1))
    table.insert(8, "per_hit_s", np.nan)
    return table
