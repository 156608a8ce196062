"""Nodes as a reader knows them."""

import pandas as pd


def with_modules(frame: pd.DataFrame) -> pd.DataFrame:
    """Some exporters only number their nodes. Such a `node` gets its `module` before it."""
    pairs = zip(frame["node"], frame["module"].fillna(""), strict=True)
    return frame.assign(
        node=[f"{module}/{node}" if module and _lacks(node, module) else node for node, module in pairs]
    )


def _lacks(node: str, module: str) -> bool:
    return module.replace("/", ".") not in node.replace("/", ".")
