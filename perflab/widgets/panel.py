"""What every view has: a place for errors, and a static twin for saved notebooks and terminals."""

import contextlib
import dataclasses
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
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
from perflab.widgets.controls import asset, dismantle, markup, styled
from perflab.widgets.kernel import is_for_jupyterlab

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
        self._link: Any = None
        self._busy = False
        self._twin: list[tuple[View, str]] = []
        self._twin_changed: Callable[[], object] = lambda: None

    def close(self) -> None:
        if link := getattr(self, "_link", None):
            dismantle(link)
        super().close()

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
        self._notice.value = markup("notice", self._reworded(summarise(error)), "bad", detail.strip())
        if not self._twin:
            self._keep(View(type(self).__name__, "", summarise(error), [], []))

    def _reworded(self, message: str) -> str:
        """An error's message in this view's own terms."""
        return message

    def _tell(self, text: str) -> None:
        self._notice.value = markup("notice", text, "plain", "")

    def _keep(self, *views: View, above: str = "") -> None:
        """Make these the twin. `above` is HTML that goes before the first."""
        stills = [dataclasses.replace(view, blocks=[still(block) for block in view.blocks]) for view in views]
        self._set_twin([(view, above * (view is stills[0]) + view_as_html(view)) for view in stills])

    def _set_twin(self, twin: list[tuple[View, str]]) -> None:
        if [html for _, html in twin] != [html for _, html in self._twin]:
            self._twin = twin
            self._twin_changed()
            if self._displayed:
                update_display(shown := self._static(asset("keys.js")), raw=True, display_id=self._key)
                if self._link:
                    self._link.twin = shown

    def _static(self, script: str = "") -> dict[str, str]:
        """A widget's HTML runs no script, so the twin brings that. Wherever scripts are stripped, widgets are too."""
        html = markup("saved", self._key, [html for _, html in self._twin], script)
        return {"text/plain": repr(self), "text/html": html}

    def _wear_style(self) -> None:
        """For a view that is not inside another."""
        styled(self, f"view-{self._key}")._sheet.value = markup("style", asset(".css"), self._key)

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
            display(shown := self._static(asset("keys.js")), raw=True, display_id=self._key)
            self._displayed = True
            # Other front ends would fetch anywidget's code from a CDN.
            if is_for_jupyterlab() and not self._link:
                from perflab.widgets.link import Link

                self._link = Link(self._key, shown)
