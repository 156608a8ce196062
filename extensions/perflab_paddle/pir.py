"""A PIR program, which is plain JSON. Nothing here imports Paddle."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.files import read_json

Json = dict[str, Any]
PARAMETER = "p"
_DTYPES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{"ui8": "uint8", "bf16": "bfloat16", "c64": "complex64", "c128": "complex128"},
}


class Program:
    """`types` has each tensor's dtype and dimensions, -1 for a dynamic one, by the value's number."""

    def __init__(self, path: Path) -> None:
        try:
            if not path.stat().st_size:
                raise PerflabError(f"{path.name!r} is empty.")
            self._document = read_json(path)
            self.main: Json = self._document["program"]["regions"][0]["blocks"][0]
            self.types: dict[int, tuple[str, list[int]]] = {}
            for op in self.ops():
                for result in results(op):
                    if (kind := result.get("TT", {})).get("#") == "0.t_dtensor":
                        name = kind["D"][0]["#"].removeprefix("0.t_")
                        self.types[result["%"]] = _DTYPES.get(name, name), kind["D"][1]
        except OSError as error:
            raise PerflabError(f"Can't read {path.name!r}: {error.strerror}.") from None
        except (KeyError, IndexError, TypeError, AttributeError):
            raise PerflabError(f"{path.name!r} is JSON, but not a Paddle program.") from None

    def blocks(self) -> list[Json]:
        return blocks_from(self.main)

    def ops(self) -> Iterator[Json]:
        return (op for block in self.blocks() for op in block["ops"])

    def named(self, name: str) -> list[Json]:
        return [op for op in self.main["ops"] if kind_of(op) == name]

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(self._document, separators=(",", ":"), ensure_ascii=False), "utf-8")


def blocks_from(block: Json) -> list[Json]:
    """The block, and all that are nested in it."""
    found = [block]
    for each in found:
        found += [body for op in each["ops"] for body in bodies(op)]
    return found


def bodies(op: Json) -> list[Json]:
    return [block for region in op.get("regions", ()) for block in region["blocks"]]


def kind_of(op: Json) -> str:
    """`reshape` for "1.reshape", where the number stands for the dialect."""
    return str(op["#"]).rpartition(".")[2]


def results(op: Json) -> list[Json]:
    given = op.get("O", [])
    return given if isinstance(given, list) else [given]


def reads(op: Json) -> list[int]:
    """An optional input that is absent has the number 0."""
    return [each["%"] for each in op.get("I", ()) if each["%"]]


def writes(op: Json) -> list[int]:
    return [each["%"] for each in results(op) if each["%"]]


def attribute(op: Json, name: str) -> Json | None:
    """The attribute's record, whose value is under "D"."""
    return next((each["AT"] for each in op.get("A", ()) if isinstance(each, dict) and each["N"] == name), None)


def text_of(op: Json, name: str) -> str:
    return str((attribute(op, name) or {}).get("D", ""))
