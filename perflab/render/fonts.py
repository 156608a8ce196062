"""Finding installed fonts for the characters that DejaVu Sans, which comes with matplotlib, lacks."""

import functools
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_NOT_REGULAR = ("bold", "italic", "oblique", "light", "thin", "black", "medium", "serif", "mono")
_EAST_ASIAN = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "FULLWIDTH", "HALFWIDTH")
_FOR_SYMBOLS = "Symbola"
_PACKAGES = {"WenQuanYi Micro Hei": "fonts-wqy-microhei", _FOR_SYMBOLS: "fonts-symbola"}


@dataclass(frozen=True)
class Font:
    family: str
    path: str


def bundled(name: str = "DejaVuSans") -> str:
    return str(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{name}.ttf")


@functools.cache
def coverage(path: str) -> frozenset[str]:
    return frozenset(map(chr, FT2Font(path).get_charmap()))


def find_fonts(characters: Iterable[str]) -> dict[str, Font]:
    """A font for each character that some installed font has: DejaVu Sans if it can, and else as few as may be."""
    wanted, found = set(characters), dict[str, Font]()
    for path in [bundled(), *(_installed() if wanted - coverage(bundled()) else [])]:
        if not wanted:
            break
        try:
            face = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        # A last-resort font has a box for every character.
        if face.scalable and "lastresort" not in face.family_name.lower().replace(" ", ""):
            held = {each for each in wanted if face.get_char_index(ord(each))}
            found |= dict.fromkeys(held, Font(face.family_name, path))
            wanted -= held
    return found


def usual_family(character: str) -> str:
    """A free font that has this character, as far as its script tells."""
    script = unicodedata.name(character, "").replace("-", " ").partition(" ")[0]
    if script in _EAST_ASIAN:
        return "WenQuanYi Micro Hei"
    return f"Noto Sans {script.title()}" if script and unicodedata.category(character)[0] in "LM" else _FOR_SYMBOLS


def advice(characters: Iterable[str]) -> str:
    """Which fonts to install for these characters."""
    families = sorted(set(map(usual_family, characters)))
    return " and ".join(f"{name} (on Debian, {_PACKAGES.get(name, 'fonts-noto-core')})" for name in families)


def code_points(text: Iterable[str]) -> str:
    return " ".join(f"U+{ord(each):04X}" for each in text)


def _installed() -> list[str]:
    def rank(path: str) -> tuple[int, str]:
        return sum(word in Path(path).name.lower() for word in _NOT_REGULAR), path

    return sorted(font_manager.findSystemFonts(), key=rank)
