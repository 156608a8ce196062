"""Blocks as PNG, for the formats that take no other picture."""

from perflab.render.view import Flame, Image


def as_picture(block: Image | Flame) -> tuple[bytes | None, str]:
    """The picture, if there can be one, and its caption."""
    if isinstance(block, Image):
        return block.draw() if block.media_type == "image/png" else None, block.note
    from perflab.render.figures import PRINT_DPI, quiet_png
    from perflab.render.flame_picture import flame_figure

    return quiet_png(flame_figure(block), PRINT_DPI), f"{block.legend} {block.note}".strip()
