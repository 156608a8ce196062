"""The commands that go on from a profile."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from perflab.commands.shared.choosing import open_result
from perflab.commands.shared.defining import command
from perflab.commands.shared.options import ResultOrFile, a_result
from perflab.commands.syntax.definition import Option
from perflab.core.errors import PerflabError
from perflab.core.result import Result

if TYPE_CHECKING:
    import pandas as pd


Function = Annotated[
    str | Callable[..., object] | None,
    Option("a name, Class.name, FILE:LINE or FILE:NAME; the one with most self time if not given", "FUNCTION", "word"),
]
ProfileChoice = Annotated[
    ResultOrFile | None, a_result("a result, a name, an id or a file; the latest profile if not given", "PROFILE")
]
ProfileName = Annotated[str | None, Option("another way to give the profile's name", "NAME")]
PARTS = ("table", "packages", "lines", "flame", "graph", "snakeviz")


def chosen_profile(result: object, name: str | None) -> Result:
    from perflab.store.history import history

    if result is not None and name is not None:
        raise PerflabError("Give a profile or --name, not both.")
    if result is not None or name is not None:
        return open_result(name if result is None else result)
    return history.last_of("profile")


@command("%perflab callers tokenize", "%perflab callers Encoder.forward before")
def callers(function: Function = None, result: ProfileChoice = None, *, name: ProfileName = None) -> "pd.DataFrame":
    """List the functions that call this one, with its time in the calls from each."""
    from perflab.profiling.profile import Profile, relatives
    from perflab.store.trust import relying_on

    with relying_on(chosen := chosen_profile(result, name)):
        return relatives(Profile.of(chosen), function, callers=True)


@command("%perflab callees tokenize", "%perflab callees Encoder.forward before")
def callees(function: Function = None, result: ProfileChoice = None, *, name: ProfileName = None) -> "pd.DataFrame":
    """List the functions that this one calls, with the time in each."""
    from perflab.profiling.profile import Profile, relatives
    from perflab.store.trust import relying_on

    with relying_on(chosen := chosen_profile(result, name)):
        return relatives(Profile.of(chosen), function, callers=False)
