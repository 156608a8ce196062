"""Text that can be stored and shown."""


def whole_text(value: object) -> str:
    """A name read from a file name, a terminal or JSON may hold half characters, which no table or file takes."""
    text = str(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def clipped(text: str, most: int) -> str:
    """At most `most` characters, of which the last is an ellipsis if any are left out."""
    return text if len(text) <= most else text[: most - 1] + "…"
