"""Finding each function of one profile in another, though its cell was run again or its lines have moved."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from perflab.profiling.places import OWN_CODE, is_cell
from perflab.profiling.profile import rows


class _Function(NamedTuple):
    function: str
    file: str
    line: int
    qualified: str
    source: str
    package: str

    @property
    def home(self) -> str:
        return "Cell" if is_cell(self.file) else self.file


def match_functions(before: pd.DataFrame, after: pd.DataFrame) -> list[tuple[int, int]]:
    """Pairs of row numbers, with -1 for a function that one of the two lacks."""
    old, new = (
        {i: _Function(*row) for i, row in enumerate(rows(each, *_Function._fields))} for each in (before, after)
    )
    # pstats and speedscope files name no classes.
    classless = any(all(each.qualified == each.function for each in side.values() if each.line) for side in (old, new))
    rules: list[Callable[[_Function], object]] = [
        lambda each: (each.file, each.qualified, each.source),
        lambda each: (each.home, each.qualified, each.source),
        lambda each: (each.file, each.qualified, each.source, each.line),
        lambda each: (each.home, each.qualified, each.source, each.line),
        lambda each: (each.home, each.function, each.source) if classless else None,
        # Moved from a cell to a module, or saved as another script.
        lambda each: (each.qualified, each.source) if each.package == OWN_CODE else None,
    ]
    pairs: list[tuple[int, int]] = []
    for rule in rules:
        earlier, later = _groups(old, rule), _groups(new, rule)
        for key in earlier.keys() & later.keys():
            # Several of one name, such as lambdas, pair up in the order in which they stand.
            if key is not None and len(earlier[key]) == len(later[key]):
                pairs += zip(earlier[key], later[key], strict=True)
        for first, second in pairs:
            old.pop(first, None)
            new.pop(second, None)
    return [*sorted(pairs), *((first, -1) for first in old), *((-1, second) for second in new)]


def _groups(functions: dict[int, _Function], rule: Callable[[_Function], object]) -> dict[object, list[int]]:
    groups = defaultdict(list)
    for number, function in sorted(functions.items(), key=lambda item: (len(item[1].file), item[1].file, item[1].line)):
        groups[rule(function)].append(number)
    return groups
