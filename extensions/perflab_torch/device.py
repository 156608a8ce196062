"""Waiting for CUDA."""

import sys
from collections.abc import Callable


def cuda_in_use() -> Callable[[], object] | None:
    """For the `perflab.devices` group."""
    torch = sys.modules.get("torch")
    return torch.cuda.synchronize if torch is not None and torch.cuda.is_initialized() else None
