from typing import Annotated

from perflab.commands.profile.choice import ProfileChoice, ProfileName, chosen_profile
from perflab.commands.shared.defining import command
from perflab.commands.syntax.definition import Option
from perflab.core.errors import PerflabError, suggest

PARTS = ("table", "packages", "lines", "flame", "graph", "snakeviz")


@command("%perflab view snakeviz", "%perflab view graph before")
def view(
    part: Annotated[str, Option(", ".join(PARTS), "VIEW", "word", choices=lambda: PARTS)],
    result: ProfileChoice = None,
    *,
    name: ProfileName = None,
) -> object:
    """Show one view of a profile: the call graph, snakeviz, or a fuller table or flame graph.

    What it gives displays itself in a notebook, needs no server, and prints as text.
    """
    from perflab.commands.profile.parts import part_view
    from perflab.render.showing import Shown
    from perflab.store.trust import relying_on

    if part not in PARTS:
        raise PerflabError(f"No view {part!r:.60}. {suggest(str(part), PARTS)}")
    with relying_on(chosen := chosen_profile(result, name)):
        return Shown(part_view(chosen, part))
