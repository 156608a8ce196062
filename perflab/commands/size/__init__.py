import os
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Annotated, Any, NotRequired

from perflab.commands.shared.defining import command
from perflab.commands.shared.options import Name
from perflab.commands.size.question import COLLECTIONS, DEFAULT, LEVELS, ask
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, Variables, given_values
from perflab.core.kinds import Diff, Kind, Meta
from perflab.core.progress import Progress
from perflab.core.result import Result

File = str | os.PathLike[str] | None
_USUAL_DEPTH = 2


def _variable_or_word(word: str, variables: Variables) -> Any:
    """A package's name is often a variable too, and a file's name may be one by chance."""
    from perflab.models.recorded import recorded

    value = readers.variable_or_word(word, variables)
    is_taken = isinstance(value, str | os.PathLike | Result | ModuleType) or _is_onnx(value) or recorded(value)
    return value if is_taken else word


def _group(word: str, variables: Variables) -> dict[str, str]:
    name, equals, pattern = word.partition("=")
    if not (name and equals and pattern):
        raise ValueError("NAME=PATTERN, such as backward='Grad|Vjp'")
    return {name: pattern}


class SizeMeta(Meta):
    input: str
    file_bytes: int
    vm_bytes: int
    packed_bytes: int | None
    file_count: int
    symbol_count: int
    stripped: NotRequired[bool]
    leads_with: NotRequired[str]


@command(
    "%perflab size libinfer.so --by namespace",
    "%perflab size paddle --by file,section",
    "%perflab size libinfer.so --group dialect='paddle::dialect' --group backward='Grad|Vjp'",
    "%perflab size new/libinfer.so --base old/libinfer.so --by symbol",
    "%perflab size build/libinfer.so --graph build/targets.dot --why autograd",
    "%perflab size model.onnx --by dtype",
    kind=Kind(
        SizeMeta,
        ".view:size_view",
        ".plot:size_plot",
        ".plot:size_plot",
        sums={"file size": "file_bytes"},
        diff=Diff(".diff:diff_sizes", ".view:size_diff_view", ".plot:size_plot"),
        explorer=".explorer:SizeExplorer",
    ),
)
def size(
    path: Annotated[
        Any,
        Option(
            "a library, program, archive, wheel, folder, installed package or model",
            "PATH",
            "word",
            read=_variable_or_word,
        ),
    ],
    by: Annotated[
        str | Sequence[str],
        Option(f"what to add up by, outermost first: {', '.join(LEVELS)}", "LEVEL[,LEVEL]", choices=lambda: LEVELS),
    ] = "section",
    base: Annotated[Any, Option("an earlier build to compare with", "PATH", read=_variable_or_word)] = None,
    top: Annotated[int, Option("how many rows to keep; one more has the rest", "N", read=readers.whole)] = 1000,
    *,
    groups: Annotated[
        Mapping[str, str] | None,
        Option("a row for the names that match", "NAME=PATTERN", flag="--group", read=_group, gather="dict"),
    ] = None,
    depth: Annotated[int, Option("how many levels of namespace to tell apart", "N", read=readers.whole)] = _USUAL_DEPTH,
    debug: Annotated[File, Option("the debug file of a stripped library", "FILE", read=_variable_or_word)] = None,
    graph: Annotated[File, Option("the file that `cmake --graphviz` wrote", "FILE", read=_variable_or_word)] = None,
    why: Annotated[str | None, Option("show the paths that lead to this library or target", "TARGET")] = None,
    cut: Annotated[
        str | Sequence[str], Option("show what drops out without this link", '"SOURCE -> TARGET"', gather="list")
    ] = (),
    name: Name = None,
) -> Result:
    """Show where the bytes of a library, a wheel or a model go, who pulls them in, and what could go.

    Every byte has exactly one label, so the rows add up to the whole. Nothing is run or imported, and no binutils
    are needed.
    """
    from perflab.commands.size.models import find_model, on_disk
    from perflab.commands.size.result import size_result
    from perflab.core.temporary import temporary_folder

    question = ask(by, top, groups, depth, debug, graph, why, cut)
    with temporary_folder() as scratch:
        with Progress("size") as progress:
            new, old = (on_disk(each, scratch, progress) for each in (path, base))
        result = size_result(new, question, old, find_model)
    if "by" not in given_values() and question.by == DEFAULT and result.meta["input"] in COLLECTIONS:
        result.meta["leads_with"] = "file"
    # It is not refused, because `check` repeats the options of a stored baseline.
    if depth != _USUAL_DEPTH and not any("namespace" in table for table in result.tables.values()):
        result.findings.append("--depth had no effect, since nothing is broken down by namespace. Add --by namespace.")
    return result


def _is_onnx(value: object) -> bool:
    return type(value).__name__ == "ModelProto"
