"""Copies of a model's arguments that aren't tensors, such as a cache, which a call may change."""

import copy
import gc
import types
from typing import Any

_SHARED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CodeType)
_ATOMS = (type(None), bool, int, float, str, bytes)


def private_copy(value: Any, memo: dict[int, Any]) -> Any:
    """A deep copy, in which what can't be copied, such as a lock, is shared. One `memo` keeps aliases as they are."""
    pending, seen = [value], set()
    while pending:
        part = pending.pop()
        if isinstance(part, _SHARED) or type(part) in _ATOMS or id(part) in seen or id(part) in memo:
            continue
        seen.add(id(part))
        if hasattr(type(part), "is_leaf") and hasattr(type(part), "detach"):
            # torch and Paddle refuse a deep copy of a tensor that was computed with gradients on.
            if not part.is_leaf:
                memo[id(part)] = part.detach().clone()
        elif type(part) is object or not _can_copy(part):
            memo[id(part)] = part
        else:
            pending += gc.get_referents(part)
    return copy.deepcopy(value, memo)


def _can_copy(value: Any) -> bool:
    if type(value) in (list, tuple, dict) or hasattr(type(value), "__deepcopy__"):
        return True
    try:
        value.__reduce_ex__(4)
    except Exception:
        return False
    return True
