"""Finding the IPython shell, where there is one, without importing IPython."""

import sys
from typing import Any


def current_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def in_kernel() -> bool:
    return getattr(current_shell(), "kernel", None) is not None


def cell_label(filename: str) -> str | None:
    """`Cell 3` for the file name that IPython gave to the code of In[3]."""
    shell = current_shell()
    known = shell.compile.format_code_name(filename) if shell else None
    digits = "".join(filter(str.isdigit, known[1])) if known else ""
    return f"Cell {digits}" if digits else None
