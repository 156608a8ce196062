"""The page inside an interactive piece. It holds all that it needs, and the browser forbids it any request."""

import functools
from importlib import resources

from perflab.render.templating import templates


def page(name: str, data: object) -> str:
    """`templates/NAME.html` as the body, with `NAME.css` and `NAME.js`. The script finds `data` in `DATA`.

    The page's colours are `Canvas` and `CanvasText`, which follow the notebook's theme.
    """
    parts = {part: _asset(f"{name}.{part}") for part in ("html", "css", "js")}
    return templates().get_template("page.html").render(data=data, **parts)


@functools.cache
def _asset(name: str) -> str:
    return (resources.files("perflab.render") / "templates" / name).read_text("utf-8")
