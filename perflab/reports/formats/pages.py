"""What the formats that are laid out on pages share: pictures as PNG, and fitting a table's width."""

from collections.abc import Sequence

from perflab.render.view import Flame, Image


def as_picture(block: Image | Flame) -> tuple[bytes | None, str]:
    """The picture, if there can be one, and its caption."""
    if isinstance(block, Image):
        return block.draw() if block.media_type == "image/png" else None, block.note
    from perflab.render.figures import PRINT_DPI, quiet_png
    from perflab.render.flame_picture import flame_figure

    return quiet_png(flame_figure(block), PRINT_DPI), f"{block.legend} {block.note}".strip()


def fit_widths(natural: Sequence[float], least: Sequence[float], room: float) -> list[float]:
    """Columns give way in proportion to what they can spare. If that is too little, the sum exceeds `room`."""
    spare = [max(0.0, whole - floor) for whole, floor in zip(natural, least, strict=True)]
    share = min(1.0, max(0.0, sum(natural) - room) / (sum(spare) or 1))
    return [whole - share * each for whole, each in zip(natural, spare, strict=True)]
