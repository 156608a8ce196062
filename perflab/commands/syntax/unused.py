"""Refusing the arguments that a command would ignore, the way that it was called."""

from perflab.commands.syntax.definition import current_call
from perflab.commands.syntax.spelling import is_default
from perflab.core.errors import PerflabError


def refuse_unused(when: str, *names: str) -> None:
    """Raise if the running command was given any of these parameters. `when` is the likes of "with --no-check".

    A value that equals the default counts as not given, so that a caller may pass its own defaults on.
    """
    call = current_call.get()
    assert call is not None
    options = {option.name: option for option in call.command.options}
    for option in (options[name] for name in names):
        if option.name in call.values and not is_default(option, call.values[option.name]):
            raise PerflabError(f"{option.flag or option.metavar} has no effect {when}. Leave it out.")
