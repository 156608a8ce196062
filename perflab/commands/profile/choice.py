"""Parameters of the commands that go on from a profile."""

import os
from collections.abc import Callable
from typing import Annotated

from perflab.commands.shared.choosing import open_result
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.errors import PerflabError
from perflab.core.result import Result

Function = Annotated[
    str | Callable[..., object] | None,
    Option("a name, Class.name, FILE:LINE or FILE:NAME; the one with most self time if not given", "FUNCTION", "word"),
]
ProfileChoice = Annotated[
    Result | str | os.PathLike[str] | None,
    Option(
        "a result, a name, an id or a file; the latest profile if not given",
        "PROFILE",
        "word",
        read=readers.result_or_name,
    ),
]
ProfileName = Annotated[str | None, Option("another way to give the profile's name", "NAME")]


def chosen_profile(result: object, name: str | None) -> Result:
    from perflab.store.history import history

    if result is not None and name is not None:
        raise PerflabError("Give a profile or --name, not both.")
    if result is not None or name is not None:
        return open_result(name if result is None else result)
    return history.last_of("profile")
