"""Numbers as people read them."""

import math

_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_BYTE_UNITS = ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B"))
_RATE_UNITS = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_TYPED_TIME_UNITS = {"ms": 1e-3, "s": 1.0, "min": 60.0, "m": 60.0, "": 1.0}


def read_seconds(word: str) -> float:
    """From the likes of 5, 200ms or 2min. Anything else is a ValueError."""
    unit = next(unit for unit in _TYPED_TIME_UNITS if word.endswith(unit))
    return float(word.removesuffix(unit)) * _TYPED_TIME_UNITS[unit]


def read_share(word: str) -> float:
    """From the likes of 0.02 or 2%. Anything else is a ValueError."""
    return float(word.removesuffix("%")) / (100 if word.endswith("%") else 1)


def significant(value: float, digits: int = 3) -> str:
    """`value` rounded to `digits` significant digits, with no exponent."""
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits - 1}e}")
    return f"{rounded:.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def supported_digits(value: float, low: float, high: float) -> int:
    """How many digits of `value` to print: down to the first one that its interval leaves in doubt."""
    doubt = (high - low) / 2
    if not (math.isfinite(doubt) and value > 0):
        return 2
    if doubt <= 0:
        return 4
    return min(4, max(2, math.floor(math.log10(value)) - math.floor(math.log10(doubt)) + 1))


def time_unit(value: float) -> tuple[float, str]:
    """The size in seconds, and the name, of the unit that suits `value`."""
    return _unit(value, _TIME_UNITS)


def seconds(value: float, digits: int = 3) -> str:
    return "0 s" if value == 0 else _scaled(value, _TIME_UNITS, digits, " ")


def size(value: float) -> str:
    return _scaled(value, _BYTE_UNITS, 3, " ")


def rate(value: float, digits: int = 3) -> str:
    return _scaled(value, _RATE_UNITS, digits, "")


def percent(share: float) -> str:
    """A share as a percentage of two significant digits."""
    return f"{share:.0%}" if abs(share) >= 0.0995 else f"{float(f'{share * 100:.2g}'):g}%"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _unit(value: float, units: tuple[tuple[float, str], ...]) -> tuple[float, str]:
    return next((unit for unit in units if abs(value) >= unit[0]), units[-1])


def _scaled(value: float, units: tuple[tuple[float, str], ...], digits: int, gap: str) -> str:
    if not math.isfinite(value):
        return ""
    scale, name = _unit(float(f"{value:.{digits - 1}e}"), units)
    return f"{significant(value / scale, digits)}{gap}{name}"
