"""What an explorer opens with: the result's conclusion and its warnings, without which its figures may mislead."""

from dataclasses import replace
from typing import Any

import ipywidgets as w

from perflab.render.html import view_as_html
from perflab.render.view import View
from perflab.widgets.controls import styled


def headline(view: View) -> Any:
    return styled(w.HTML(view_as_html(replace(view, blocks=[]))), "headline")
