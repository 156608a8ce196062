from typing import Annotated, NotRequired

from perflab.commands.shared.choosing import open_result
from perflab.commands.shared.defining import command
from perflab.commands.shared.options import Name, ResultOrFile, a_result
from perflab.core.errors import PerflabError
from perflab.core.findings import caveats
from perflab.core.kinds import Kind, Meta, kind_named
from perflab.core.result import Result, cut_short


class DiffMeta(Meta):
    of: str
    a: dict[str, str]
    b: dict[str, str]
    partial: NotRequired[str]
    unlike: NotRequired[list[str]]


@command(
    "%perflab diff before after",
    "%perflab diff old.prof new.prof",
    kind=Kind(DiffMeta, ".view:diff_view", ".view:diff_plot"),
)
def diff(
    a: Annotated[ResultOrFile, a_result("the earlier one: a result, a name, an id or a file", "BEFORE")],
    b: Annotated[ResultOrFile, a_result("the later one", "AFTER")],
    *,
    name: Name = None,
) -> Result:
    """Show what changed between two results of one kind."""
    from perflab.commands.diff.circumstances import warnings_on
    from perflab.commands.diff.likeness import has_gains, on_other_hosts, unlikenesses, without_gains
    from perflab.commands.diff.tables import diff_tables
    from perflab.store.trust import relying_on

    a, b = open_result(a), open_result(b)
    if a.kind != b.kind:
        raise PerflabError(
            f"`diff` needs two results of one kind. {a.name!r} is of {a.kind} and {b.name!r} of {b.kind}."
        )
    kind = kind_named(a.kind)
    with relying_on(a, b):
        found = (kind.load(kind.diff.make) or diff_tables)(a, b)
        partial = [f"{each.name!r} {ending}" for each in (a, b) if (ending := cut_short(each))]
        unlike = unlikenesses(a, b, found) if has_gains(found) else []
        found = without_gains(found, None if unlike or partial else on_other_hosts(a, b, found))
        findings = [*caveats("circumstances", *warnings_on(a, b)), *found.findings]
    sides: dict[str, object] = {"of": a.kind, "a": {"id": a.id, "name": a.name}, "b": {"id": b.id, "name": b.name}}
    sides |= {"unlike": unlike} if unlike else {}
    sides |= {"partial": " and ".join(partial)} if partial else {}
    return Result(
        "diff", f"{a.name} → {b.name}", found.tables, {"options": {}, "paired": False} | found.meta | sides, findings
    )
