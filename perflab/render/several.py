"""Several results as one value."""

from perflab.core.result import Result


class Several(tuple[Result, ...]):
    """A tuple that shows each of its results."""

    def __repr__(self) -> str:
        return "\n\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "<br>".join(result._repr_html_() for result in self)
