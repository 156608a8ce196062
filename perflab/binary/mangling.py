"""Namespaces and template families, read from the start of each mangled name (Itanium C++ ABI).

A mangled name begins with its scopes, each as a length and then the letters: `_ZN3phi5funcs4BlasI...`. So all names
can be stepped through together, a scope at a time, and only the few distinct beginnings need spelling out. A demangled
name is far harder to take apart, since a return type comes first and `<` may be an operator.
"""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perflab.binary.blob import Flags, Ints
from perflab.binary.demangling import demangled

GLOBAL, NO_TEMPLATE = "[global namespace]", "[not a template]"
_MOST_STEPS = 64
_BATCH = 16_000
_ANONYMOUS = "(anonymous namespace)"
# The inline namespaces of the standard libraries.
_INLINE = ("__cxx11", "__1", "__ndk1", "_V2")
_PART = re.compile(r"([BL]?)([0-9]{1,4})|(..?)")


def _among(letters: str) -> Flags:
    table = np.zeros(256, bool)
    table[list(letters.encode())] = True
    return table


_DIGIT, _LOWER, _QUALIFIER = _among("0123456789"), _among("abcdefghijklmnopqrstuvwxyz"), _among("rVKRO")
_OF_A_TYPE, _THUNK, _OF_A_VARIABLE = _among("VISTC"), _among("hvc"), _among("HWVR")
_OFFSET, _STANDARD, _STRUCTOR = _among("0123456789nhv_"), _among("absiod"), _among("CD")


class _Text:
    def __init__(self, names: pa.Array) -> None:
        _, offsets, data = names.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(names) + 1, names.offset * 8)
        self.starts, self.ends = bounds[:-1], bounds[1:]
        self.data = np.frombuffer(data, np.uint8) if data and data.size else np.zeros(1, np.uint8)

    def at(self, places: Ints, rows: Ints) -> NDArray[Any]:
        """The letter at a place in each of these names; zero past its end."""
        return self.data.take(places, mode="clip") * (places < self.ends[rows])

    def distinct(self, starts: Ints, ends: Ints) -> tuple[Ints, list[str]]:
        """A code for each of these stretches, which are in order, and the text of each code."""
        # With what lies between them, the stretches are an array over the same bytes.
        bounds = np.append(0, np.column_stack([starts, ends]))
        cut = pa.Array.from_buffers(pa.large_binary(), 2 * len(starts), [None, *map(pa.py_buffer, (bounds, self.data))])
        coded = cut.take(np.arange(1, len(cut), 2)).dictionary_encode()
        return coded.indices.to_numpy(), [text.decode("latin-1") for text in coded.dictionary.to_pylist()]


@dataclass(frozen=True)
class Heads:
    """Each name's scopes run from `first` to `last`, and its own part from there to `stop`.

    Its own part is the first that has template arguments, if it is `templated`. `in_class` says that the scopes are
    known to name a class, and `is_class` that they do so together with its own part.
    """

    text: _Text
    first: Ints
    last: Ints
    stop: Ints
    templated: Flags
    in_class: Flags
    is_class: Flags

    def templates(self) -> tuple[Ints, list[str]]:
        """A code for each name, and the labels, which may repeat."""
        found, heads = self.text.distinct(self.first[self.templated], self.stop[self.templated])
        codes = np.zeros(len(self.first), np.int64)
        codes[self.templated] = found + 1
        return codes, [NO_TEMPLATE, *(f"{_written(head)}<>" for head in heads)]

    def namespaces(self, depth: int) -> tuple[Ints, list[str]]:
        """As `templates`. A scope is a class if some name shows that: a constructor, a const method, a vtable."""
        codes, heads = self.text.distinct(self.first, self.last)
        scopes = [_written(head) for head in heads]
        classes = {scopes[code] for code in np.unique(codes[self.in_class]).tolist()}
        classes |= set(map(_written, self.text.distinct(self.first[self.is_class], self.stop[self.is_class])[1]))
        return codes, [_namespace(scope, classes, depth) for scope in scopes]


def read_heads(names: pa.Array) -> Heads:
    # A batch stays in the processor's cache from one step to the next.
    batches = [_read_batch(_Text(names[at : at + _BATCH])) for at in range(0, len(names) or 1, _BATCH)]
    return Heads(_Text(names), *(np.concatenate(column) for column in zip(*batches, strict=True)))


def _read_batch(text: _Text) -> tuple[NDArray[Any], ...]:
    everyone = np.arange(len(text.starts))
    first = text.starts.copy()
    rows = np.flatnonzero((text.at(first, everyone) == ord("_")) & (text.at(first + 1, everyone) == ord("Z")))
    first[rows] += 2
    nested, qualified, of_type = _skip_openings(text, first, rows)
    first = np.minimum(first, text.ends)
    last, stop = first.copy(), first.copy()
    templated, structor, unnamed = np.zeros((3, len(first)), bool)
    at = first[rows]
    for _ in range(_MOST_STEPS):
        if not len(rows):
            break
        one, two = text.at(at, rows), text.at(at + 1, rows)
        templated[rows[one == ord("I")]] = True
        # A lambda or a type with no name lies in all the scopes so far, or after `M`, in a variable of them.
        unnamed[rows[(one == ord("U")) | (one == ord("M"))]] = True
        last[rows[one == ord("U")]] = stop[rows[one == ord("U")]]
        tag, local = one == ord("B"), (one == ord("L")) & _DIGIT[two]
        std, standard = (one == ord("S")) & (two == ord("t")), (one == ord("S")) & _STANDARD[two]
        made = _STRUCTOR[one] & _DIGIT[two]
        operator = _LOWER[one] & (two > 0) & ~of_type[rows]
        # Outside `N...E` a name has one part, after `St` at most. What follows it are parameters.
        more = nested[rows] | (stop[rows] == first[rows]) | (text.at(last[rows], rows) == ord("S"))
        named = (_DIGIT[one] | local) & more
        short = (std | standard | made | operator) & more & ((one != ord("S")) | (at == first[rows]))
        after = np.where(short, at + 2, _after_identifier(text, at + (tag | local), rows))
        part = (named | short) & (after <= text.ends[rows])
        last[rows[part]], stop[rows[part]] = (at + standard)[part], after[part]
        templated[rows[part & standard]] = structor[rows[part & made]] = True
        going = (part & ~standard) | (tag & _DIGIT[two])
        rows, at = rows[going], after[going]
    templated &= stop > first
    plain = ~templated & ~unnamed
    return first, last, stop, templated, (qualified & plain) | structor, of_type & plain


def _skip_openings(text: _Text, places: Ints, rows: Ints) -> tuple[Flags, Flags, Flags]:
    """Move past the marks of a vtable, a guard, a thunk or a local name, which belong with what they are for."""
    nested, qualified, of_type, thunk = np.zeros((4, len(places)), bool)
    for _ in range(_MOST_STEPS):
        if not len(rows):
            break
        one, two = text.at(places[rows], rows), text.at(places[rows] + 1, rows)
        outside, special = ~nested[rows], (one == ord("T")) | (one == ord("G"))
        typed, thunked = (one == ord("T")) & _OF_A_TYPE[two], (one == ord("T")) & _THUNK[two]
        pair = outside & (typed | thunked | (special & _OF_A_VARIABLE[two]))
        local, opens = outside & (one == ord("Z")), outside & (one == ord("N"))
        qualifier = ~outside & _QUALIFIER[one]
        pointer = outside & of_type[rows] & (_QUALIFIER[one] | (one == ord("P")))
        offset = outside & thunk[rows] & _OFFSET[one]
        steps = 2 * pair + (local | opens | qualifier | pointer | offset)
        of_type[rows[pair & typed]] = thunk[rows[pair & thunked]] = True
        of_type[rows[local]] = thunk[rows[local]] = False
        nested[rows[opens]] = qualified[rows[qualifier]] = True
        places[rows] += steps
        rows = rows[steps > 0]
    return nested, qualified, of_type


def _after_identifier(text: _Text, places: Ints, rows: Ints) -> Ints:
    length = np.zeros(len(rows), np.int64)
    for _ in range(4):
        letter = text.at(places, rows)
        if not (digit := _DIGIT[letter]).any():
            break
        length, places = np.where(digit, length * 10 + letter - ord("0"), length), places + digit
    return places + length


def _written(head: str) -> str:
    parts, at = [""], 0
    while found := _PART.match(head, at):
        mark, length, code = found.groups()
        at = found.end() + int(length or 0)
        if code and code[0] in "CD":
            parts.append("~" * (code[0] == "D") + parts[-1])
        elif code:
            parts.append(_abbreviated(code))
        elif mark != "B" and (name := head[found.end() : at]) not in _INLINE:
            parts.append(_ANONYMOUS if name.startswith("_GLOBAL__N") else name)
    # Lengths count bytes, so the text was cut as bytes.
    return "::".join(parts[1:]).encode("latin-1").decode(errors="replace")


@functools.cache
def _abbreviated(code: str) -> str:
    """An operator, or a name in `std`."""
    if code in ("S", "St", "cv"):
        return "operator" if code == "cv" else "std"
    if code[0] == "S":
        return demangled(f"_Z1f{code}")[2:-1]
    return demangled(f"_Z{code}").removeprefix("_Z")


def _namespace(scope: str, classes: set[str], depth: int) -> str:
    parts = scope.split("::") if scope else []
    outside = next((n for n in range(len(parts)) if "::".join(parts[: n + 1]) in classes), len(parts))
    return "::".join([part for part in parts[:outside] if part != _ANONYMOUS][:depth]) or GLOBAL
