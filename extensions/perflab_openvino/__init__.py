"""OpenVINO for perflab. Importing this package doesn't import OpenVINO."""

from dataclasses import dataclass
from typing import Any

IR = ".xml"
COMPILED = ".ovcompiled"


@dataclass(frozen=True, eq=False)
class CompiledModel:
    """One that an application compiled for the CPU. OpenVINO can't give its source back, but can export it as it is."""

    compiled: Any
