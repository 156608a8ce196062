"""What a result says of how to repeat it: `meta["command"]`, and the live objects in `meta["needs"]`."""

from collections.abc import Mapping
from typing import Any


def introduction(meta: Mapping[str, Any]) -> str:
    """The words that go before the command. It is called a way to repeat the result only as far as it is one."""
    if not isinstance(needs := meta.get("needs"), Mapping):
        return "It was made with:"
    if not needs:
        return "To repeat it, run this after `%load_ext perflab`:"
    return f"To repeat it, first define {listed(needs)}, which the result does not hold. Then run:"


def listed(needs: Mapping[str, str]) -> str:
    *others, last = (f"`{name}` ({what})" for name, what in needs.items())
    return f"{', '.join(others)} and {last}" if others else last


def magic_line(meta: Mapping[str, Any]) -> str:
    """The command's own line magic, without the set-up above it. Empty if it is a cell magic or a Python call."""
    command = str(meta.get("command", ""))
    last = command.rpartition("\n")[2]
    return last if last.startswith("%perflab ") and not command.startswith("%%") else ""
