from typing import TYPE_CHECKING

from perflab.commands.profile.choice import Function, ProfileChoice, ProfileName, chosen_profile
from perflab.commands.shared.defining import command

if TYPE_CHECKING:
    import pandas as pd


@command("%perflab callers tokenize", "%perflab callers Encoder.forward before")
def callers(function: Function = None, result: ProfileChoice = None, *, name: ProfileName = None) -> "pd.DataFrame":
    """List the functions that call this one, with its time in the calls from each."""
    from perflab.profiling.profile import Profile, relatives
    from perflab.store.trust import relying_on

    with relying_on(chosen := chosen_profile(result, name)):
        return relatives(Profile.of(chosen), function, callers=True)
