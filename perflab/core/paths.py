"""Short names for source files: `Cell 3`, `numpy/linalg/_linalg.py`."""

import os
import sys
from pathlib import PurePath

from perflab.core.notebook import cell_label


def short_path(filename: str) -> str:
    """The path from the nearest folder on `sys.path`, which never shows where a home folder is."""
    label = cell_label(filename)
    if label or filename.startswith("<"):
        return label or filename
    path = PurePath(os.path.abspath(filename))
    roots = [os.path.abspath(root) for root in [*sys.path, ""] if isinstance(root, str)]
    home = PurePath(os.path.expanduser("~"))
    inside = [root for root in roots if path.is_relative_to(root) and PurePath(root) not in home.parents]
    if inside:
        return path.relative_to(max(inside, key=len)).as_posix()
    return path.name if path.parent == home else PurePath(*path.parts[1:][-2:]).as_posix()
