"""The part of a view that runs in JupyterLab's page. It draws nothing, so a server without anywidget shows no error."""

import anywidget
import traitlets

from perflab.widgets.controls import asset
from perflab.widgets.jobs import stop_bar
from perflab.widgets.kernel import on_control_message


class Link(anywidget.AnyWidget):
    """It writes `twin` into the notebook's output for the view with this `key`, and sends Cancel past a busy cell."""

    _esm = asset("link.js")
    key = traitlets.Unicode().tag(sync=True)
    twin = traitlets.Dict().tag(sync=True)

    def __init__(self, key: str, twin: dict[str, str]) -> None:
        super().__init__(key=key, twin=twin)
        on_control_message("perflab_cancel", lambda content: stop_bar(content.get("bar")))
