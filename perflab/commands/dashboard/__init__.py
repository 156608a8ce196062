from typing import Annotated, Any

from perflab.commands.shared.choosing import open_result
from perflab.commands.shared.defining import command
from perflab.commands.shared.options import ResultOrFile, a_result
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.errors import PerflabError, suggest

VIEWS = ("experiment", "history", "explore", "export")


@command("%perflab dashboard", "%perflab dashboard --model model.onnx", "%perflab dashboard before --view export")
def dashboard(
    result: Annotated[ResultOrFile | None, a_result("a result, name, id or file, to open in its own view")] = None,
    view: Annotated[str | None, Option(f"one view alone: {', '.join(VIEWS)}", "VIEW", choices=lambda: VIEWS)] = None,
    *,
    model: Annotated[Any, Option("the model to experiment on", "MODEL", read=readers.variable_or_path)] = None,
    name: Annotated[str | None, Option("open the latest result with this name", "NAME")] = None,
) -> Any:
    """Open the lab bench: experiment, search the history, explore and export by clicking.

    With a result, it opens that result's view alone: the form for an experiment, or else an explorer.
    What it gives has the view's data in `frame`. Outside a notebook it prints as text.
    """
    from perflab.commands.dashboard.opening import open_view
    from perflab.store.history import history

    if view is not None and (view := str(view).lower()) not in VIEWS:
        raise PerflabError(f"No view {view!r:.60}. {suggest(view, VIEWS)}")
    if result is not None and name is not None:
        raise PerflabError("`dashboard` opens one result. Give it or its --name, not both.")
    if name is not None:
        result = history.load(history.find(str(name)).id)
    return open_view(None if result is None else open_result(result), view, model)
