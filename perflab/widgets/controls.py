"""Widgets as the views use them. Users' text goes only where it stays text: in templates, values and options."""

import functools
from collections.abc import Callable, Iterable
from importlib import resources
from typing import Any

import ipywidgets as w
import jinja2

from perflab.render.html import templates


@functools.cache
def _macros() -> Any:
    own = templates().overlay(loader=jinja2.PackageLoader("perflab.widgets"), cache_size=10)
    return own.get_template("parts.html").module


@functools.cache
def asset(ending: str) -> str:
    """The text of every file in `templates` whose name ends so, in the order of their names."""
    files = sorted((resources.files("perflab.widgets") / "templates").iterdir(), key=lambda each: each.name)
    return "\n".join(each.read_text("utf-8") for each in files if each.name.endswith(ending))


def markup(macro: str, *arguments: object) -> str:
    """One of the macros in `templates/parts.html`."""
    return str(getattr(_macros(), macro)(*arguments))


def styled(widget: Any, classes: str) -> Any:
    for name in classes.split():
        widget.add_class(f"pl-{name}")
    return widget


def words(text: str = "", classes: str = "") -> Any:
    return styled(w.HTML(markup("plain", text)), classes)


def say(widget: Any, text: str) -> None:
    widget.value = markup("plain", text)


def row(*children: Any, classes: str = "") -> Any:
    return styled(w.Box(children), f"bar {classes}")


def button(text: str, action: Callable[[], object], classes: str = "", tooltip: str = "") -> Any:
    made = w.Button(description=text, tooltip=tooltip)
    made.on_click(lambda _: action())
    return styled(made, classes)


def watched(widget: Any, action: Callable[[], object]) -> Any:
    widget.observe(lambda _: action(), "value")
    return widget


def text_box(label: str, hint: str = "", value: str = "", classes: str = "", live: bool = False) -> Any:
    """Unless it is `live`, it reports once, when it is left. A click on a button could overtake a stream of keys."""
    return styled(w.Text(value, description=label, placeholder=hint, continuous_update=live), f"field {classes}")


def menu(label: str, options: Iterable[Any] = (), classes: str = "") -> Any:
    return styled(w.Dropdown(options=list(options), description=label), f"field {classes}")


def offer(dropdown: Any, options: Iterable[tuple[str, Any]]) -> None:
    """Give a menu new options. It keeps its choice if that is still among them, and else takes the first."""
    options, chosen = tuple(options), dropdown.value
    if options != tuple(dropdown.options):
        values = [value for _, value in options]
        dropdown.options = options
        dropdown.index = values.index(chosen) if chosen in values else 0 if values else None


def mark(widget: Any, name: str, wanted: object) -> None:
    (widget.add_class if wanted else widget.remove_class)(f"pl-{name}")


def reveal(widget: Any, shown: object) -> None:
    mark(widget, "hidden", not shown)


def is_revealed(widget: Any) -> bool:
    return "pl-hidden" not in widget._dom_classes


def dismantle(widget: Any) -> None:
    """ipywidgets holds on to a widget, and to all that its callbacks reach, until it is closed."""
    for child in getattr(widget, "children", ()):
        dismantle(child)
    for part in (widget, widget.layout, getattr(widget, "style", None)):
        if part is not None:
            part.close()
