from typing import Annotated, Any

from perflab.commands.profile.queries import PARTS, chosen_profile
from perflab.commands.shared.defining import command
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, record_as
from perflab.core.errors import PerflabError, suggest
from perflab.core.kinds import Diff, Kind
from perflab.core.result import Result

_SUBJECT = Option(
    "a result, a name, an id or a file; for graph, a model too. The latest profile if not given",
    "RESULT",
    "word",
    read=readers.result_or_model,
)


@command(
    "%perflab view snakeviz",
    "%perflab view graph before",
    "%perflab view graph model.onnx",
    kind=Kind(view=".graph:graph_view", diff=Diff(keys=("variant", "node", "outputs"), figures=("op",))),
)
def view(
    part: Annotated[str, Option(", ".join(PARTS), "VIEW", "word", choices=lambda: PARTS)],
    result: Annotated[Any, _SUBJECT] = None,
    *,
    name: Annotated[str | None, Option("another way to give the result's name", "NAME")] = None,
) -> object:
    """Draw a model's graph, or show one view of a profile: the call graph, snakeviz, a fuller table or flame graph.

    `graph` takes a model, or a result of ops, layers, quantize, optimize or run. What it gives displays itself in a
    notebook, needs no server, and prints as text.
    """
    from perflab.commands.profile.parts import part_view
    from perflab.commands.view.subjects import graph_result, subject_of
    from perflab.render.showing import Shown
    from perflab.store.trust import relying_on

    if part not in PARTS:
        raise PerflabError(f"No view {part!r:.60}. {suggest(str(part), PARTS)}")
    chosen = subject_of(result, name) if part == "graph" else chosen_profile(result, name)
    record_as(result=chosen, name=None)
    if part == "graph" and not (isinstance(chosen, Result) and chosen.kind == "profile"):
        return graph_result(chosen)
    assert isinstance(chosen, Result)
    with relying_on(chosen):
        return Shown(part_view(chosen, part))
