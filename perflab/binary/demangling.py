"""Symbols' names as a programmer wrote them. These run isolated: a short name can stand for gigabytes of text."""

import re

import pycxxfilt

_VARIANT = re.compile(r"(?:D0|[CD]2)(?=[EIB])")
_MOST_TRIES = 8


def demangled(name: str) -> str:
    """A name that is not mangled, or that the demangler doesn't know, stays as it is."""
    if name.startswith(("_Z", "_R", "?")):
        try:
            return pycxxfilt.demangle(name) or name
        except ValueError:
            pass
    return name


def symbol_labels(names: list[bytes]) -> list[str]:
    return [_label(name.decode(errors="replace")) for name in names]


def first_matches(names: list[bytes], patterns: list[str]) -> list[int]:
    """For each name, the number of the first pattern that is found in it, or else -1."""
    searches = list(enumerate(re.compile(pattern).search for pattern in patterns))
    texts = (demangled(name.decode(errors="replace")) for name in names)
    return [next((number for number, search in searches if search(text)), -1) for text in texts]


def _label(name: str) -> str:
    """A class has up to three destructors and two of each constructor, which all demangle alike."""
    text = demangled(name)
    if text != name:
        for found in list(_VARIANT.finditer(name))[:_MOST_TRIES]:
            if demangled(f"{name[: found.start() + 1]}1{name[found.end() :]}") == text:
                return f"{text} [{'deleting' if found[0] == 'D0' else 'base object'}]"
    return text
