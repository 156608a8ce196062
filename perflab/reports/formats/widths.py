"""Fitting a table to a page."""

from collections.abc import Sequence


def fit_widths(natural: Sequence[float], least: Sequence[float], room: float) -> list[float]:
    """Columns give way in proportion to what they can spare. If that is too little, the sum exceeds `room`."""
    spare = [max(0.0, whole - floor) for whole, floor in zip(natural, least, strict=True)]
    share = min(1.0, max(0.0, sum(natural) - room) / (sum(spare) or 1))
    return [whole - share * each for whole, each in zip(natural, spare, strict=True)]
