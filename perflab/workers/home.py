"""Work that needs perflab's own packages, such as onnx, which a worker in another environment may lack."""

import pkgutil
from collections.abc import Callable
from typing import Any

_relay: Callable[[str, tuple[object, ...]], Any] | None = None


def at_home(function: str, *arguments: object) -> Any:
    """Call `module:name` in perflab's environment: in this process if it runs there, and else in a worker that does."""
    return _relay(function, arguments) if _relay else pkgutil.resolve_name(function)(*arguments)


def relay_by(relay: Callable[[str, tuple[object, ...]], Any]) -> None:
    global _relay
    _relay = relay
