"""The view of a `bisect` result."""

from perflab.accuracy.comparison import NOT_CHECKED
from perflab.core.environment import engine_in_words
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Column, Layout, Table

_BLAMED = {"pass": "pass to blame", "owner": "owner", "fault": "with it the model", "together_with": "together with"}


def bisect_view(result: Result) -> Layout:
    frame, tries, fault = result.frame, result.tables["tries"], result.meta["fault"]
    blocks: list[Block] = [frame_table(frame, _BLAMED | {"description": "what it does"}, len(frame))] * bool(len(frame))
    steps = [
        Column.of("try", list(map(str, tries["try"]))),
        Column.of("passes on", list(map(str, tries["passes_on"]))),
        Column.of("the model", [each or "works" for each in tries["fault"]], numeric=False),
    ]
    blocks.append(Table(steps, "Tries" if blocks else ""))
    names = list(frame["pass"])
    blame = f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'}" if names else "No pass with a switch is"
    lead = (
        f"The model {fault}. {blame} to blame." if fault else "There is no fault: the model works with these options."
    )
    if not fault and result.meta.get("outputs") == NOT_CHECKED:
        lead = "The model runs with these options. Its outputs are not checked."
    return Layout([engine_in_words(result.meta["options"], result.meta["versions"])], lead, blocks)
