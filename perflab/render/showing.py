"""Values that show themselves in a notebook, and print as text."""

from dataclasses import dataclass

from perflab.core.interrupts import InterruptGuard
from perflab.core.result import Result
from perflab.core.settings import own_settings
from perflab.render.html import view_as_html
from perflab.render.text import view_as_text
from perflab.render.view import View


@dataclass(frozen=True, repr=False)
class Shown:
    """It shows itself in a notebook, and prints as text."""

    _view: View

    def __repr__(self) -> str:
        with own_settings():
            return view_as_text(self._view)

    def _repr_html_(self) -> str:
        with InterruptGuard(), own_settings():
            return view_as_html(self._view)


class Several(tuple[Result, ...]):
    """A tuple that shows each of its results."""

    def __repr__(self) -> str:
        return "\n\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "<br>".join(result._repr_html_() for result in self)
