"""The table `graph`, which a result has if its graph can be drawn, and what changed between two of them."""

import difflib
from collections.abc import Mapping, Sequence

import pandas as pd

from perflab.core.frames import TEXT
from perflab.graph.rows import INPUT, OUTPUT, NodeRow

REMOVED, ADDED = "removed", "added"


def graph_table(sides: Mapping[str, Sequence[NodeRow]], against: Mapping[str, str] | None = None) -> pd.DataFrame:
    """By variant, and for some the variant to draw beside it. A result may add the columns `time_s` and `error`."""
    rows = [(name, (against or {}).get(name, ""), *row) for name, own in sides.items() for row in own]
    return pd.DataFrame(rows, columns=["variant", "against", *NodeRow._fields], dtype=TEXT)


def changes(before: pd.DataFrame, after: pd.DataFrame) -> tuple[list[str], list[str]]:
    """For the rows of each, a word or nothing. Passes rename nodes, so those that are left pair off by their place."""
    keys = [list(zip(side["node"], side["op"], side["attributes"], strict=True)) for side in (before, after)]
    both = set(keys[0]) & set(keys[1])
    left = [
        [place for place, key in enumerate(own) if key not in both and key[1] not in (INPUT, OUTPUT)] for own in keys
    ]
    forms = [
        [(*own[place][1:], modules[place]) for place in places]
        for own, places, modules in zip(keys, left, (before["module"].tolist(), after["module"].tolist()), strict=True)
    ]
    words = [[""] * len(own) for own in keys]
    for how, start, end, other_start, other_end in difflib.SequenceMatcher(
        None, forms[0], forms[1], False
    ).get_opcodes():
        for side, word, places in ((0, REMOVED, left[0][start:end]), (1, ADDED, left[1][other_start:other_end])):
            for place in places * (how != "equal"):
                words[side][place] = word
    return words[0], words[1]
