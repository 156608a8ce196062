"""One row of the doctor's table."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    advice: str = ""
