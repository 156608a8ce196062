"""What every view has: a place for errors, and a static twin for saved notebooks and terminals."""

import contextlib
import dataclasses
import functools
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any

import ipywidgets as w
from IPython.display import display, update_display

from perflab.core.errors import PerflabError, summarise
from perflab.core.interrupts import InterruptGuard
from perflab.core.notebook import in_kernel
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.settings import own_settings
from perflab.render.html import view_as_html
from perflab.render.text import view_as_text
from perflab.render.view import View, still
from perflab.widgets.controls import markup, styled

_WIDGET = "application/vnd.jupyter.widget-view+json"
# Clicks may come on the kernel's main thread or on a subshell's, and jobs report on their own.
_ONE_AT_A_TIME = threading.RLock()


class Panel(w.VBox):  # type: ignore[misc]
    """A view. It is displayed as two outputs: the widget, and its twin, which the widget hides while it lives."""

    def __init__(self) -> None:
        super().__init__()
        styled(self, "panel").add_class("tex2jax_ignore").add_class("mathjax_ignore")
        self._notice = w.HTML()
        self._sheet = styled(w.HTML(), "hidden")
        self._key = uuid.uuid4().hex
        self._displayed = False
        self._busy = False
        self._twin: list[tuple[View, str]] = []
        self._twin_changed: Callable[[], object] = lambda: None

    def _lay_out(self, *children: Any) -> None:
        self.children = (self._sheet, *children)

    def _act(self, action: Callable[..., object]) -> Callable[..., None]:
        """An action as a callback. The changes that it makes to widgets set off no further actions of this view."""

        def callback(*arguments: Any) -> None:
            with _ONE_AT_A_TIME:
                if not self._busy:
                    self._notice.value = ""
                    with self._reporting():
                        action(*arguments)

        return callback

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        """Show what goes wrong in the view. A callback's exception would otherwise end in a log."""
        with _ONE_AT_A_TIME, usual_pandas_options():
            was_busy, self._busy = self._busy, True
            try:
                yield
            except Exception as error:
                self._complain(error)
            finally:
                self._busy = was_busy

    def _complain(self, error: Exception) -> None:
        known = isinstance(error, PerflabError)
        detail = getattr(error, "log", "") if known else "".join(traceback.format_exception(error))
        self._notice.value = markup("notice", summarise(error), "bad", detail.strip())
        if not self._twin:
            self._keep(View(type(self).__name__, "", summarise(error), [], []))

    def _tell(self, text: str) -> None:
        self._notice.value = markup("notice", text, "plain", "")

    def _keep(self, *views: View) -> None:
        """Make these the twin."""
        stills = [dataclasses.replace(view, blocks=[still(block) for block in view.blocks]) for view in views]
        self._set_twin([(view, view_as_html(view)) for view in stills])

    def _set_twin(self, twin: list[tuple[View, str]]) -> None:
        if [html for _, html in twin] != [html for _, html in self._twin]:
            self._twin = twin
            self._twin_changed()
            if self._displayed:
                update_display(self._static(), raw=True, display_id=self._key)

    def _static(self) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": markup("saved", self._key, [html for _, html in self._twin])}

    def _wear_style(self) -> None:
        """For a view that is not inside another."""
        self._sheet.value = markup("style", _style_sheet(), self._key)

    def __repr__(self) -> str:
        return "\n\n".join(view_as_text(view) for view, _ in self._twin)

    def _repr_mimebundle_(self, **unused: Any) -> dict[str, Any]:
        return self._static()

    def _ipython_display_(self) -> None:
        with InterruptGuard(), own_settings(), _ONE_AT_A_TIME:
            if not in_kernel():
                return print(self)
            self._wear_style()
            # JupyterLab draws a widget that has no state as an error, whatever else its output holds.
            widget = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
            display({_WIDGET: widget, "text/plain": ""}, raw=True)
            display(self._static(), raw=True, display_id=self._key)
            self._displayed = True


@functools.cache
def _style_sheet() -> str:
    files = sorted((resources.files("perflab.widgets") / "templates").iterdir(), key=lambda each: each.name)
    return "\n".join(each.read_text("utf-8") for each in files if each.name.endswith(".css"))
