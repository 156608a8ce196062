"""From a path to the result of `size`."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perflab.binary.elf import LTO
from perflab.binary.isolation import IsolatedProcess
from perflab.binary.levels import LEFTOVER, Inventory
from perflab.binary.links import ARROW, Graph, dropped_table, graph_tables, paths_to
from perflab.binary.pieces import joined, labelled
from perflab.binary.reading import Reading
from perflab.binary.rollup import amounts_of, breakdown, tree
from perflab.binary.savings import savings, training_only
from perflab.binary.subject import Subject, read_subject
from perflab.binary.weights import ModelReader
from perflab.commands.size.diff import ONE_IS_STRIPPED, change_findings
from perflab.commands.size.question import BY_NAME, COLLECTIONS, DEFAULT, Question
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.findings import Finding, advice, caveats, notes
from perflab.core.progress import Progress
from perflab.core.result import Result

_ROWS_KEPT = 1000
_WORTH_A_FINDING = 0.0001
_SIDE_TABLES = {"file": "files", "arch": "archs", "member": "members", "dtype": "dtypes", "module": "modules"}
_MOST_NAMED = 5
_MOST_NOTES = 5
_MUCH_BYTES = 1_000_000
_NEEDS = {
    "member": "a static archive",
    "arch": "a fat Mach-O file",
    "unit": "DWARF in an ELF file. Build with -g, or give --debug",
    **dict.fromkeys(("weight", "dtype", "module"), "a model"),
}


def size_result(path: object, question: Question, base: object = None, models: ModelReader | None = None) -> Result:
    with IsolatedProcess() as isolated, Progress("size") as progress:
        with_units, old = "unit" in question.by, None
        try:
            subject = read_subject(
                path, Reading(isolated, with_units, question.debug), progress, question.graph, models
            )
            if base is not None:
                old = read_subject(base, Reading(isolated, with_units), progress, None, models)
        except OSError as error:
            raise PerflabError(f"Can't read {Path(error.filename or str(path)).name!r}: {error.strerror}.") from None
        progress.show(0.8, "adding up")
        return _result(subject, old, question, isolated)


def _result(subject: Subject, old: Subject | None, question: Question, isolated: IsolatedProcess) -> Result:
    graph_tables, answers = graph_report(subject.graph, question.why, question.cuts)
    own = both = Inventory(subject.pieces, isolated, question.groups, question.depth)
    current = None
    if old:
        if not subject.kind and not old.kind:
            # Two lone files are versions of one, whatever their names.
            old.pieces = labelled(old.pieces, "file", subject.name)
        # Labelled together, the two sides agree on which scopes are classes.
        both = Inventory(joined([subject.pieces, old.pieces]), isolated, question.groups, question.depth)
        current = np.arange(len(both.names)) < len(subject.pieces)
    amounts = amounts_of(both, current)
    with ThreadPoolExecutor(1) as beside:
        training = beside.submit(training_only, own.names)
        main = breakdown(both, question.by, amounts, question.top)
        tables = {"rows": main.frame, "tree": tree(both, _tree_levels(question.by, both), amounts)}
        tables |= _side_tables(own, subject)
        if old and subject.kind in COLLECTIONS and question.by == DEFAULT:
            tables["file_changes"] = breakdown(both, ["file"], amounts, _ROWS_KEPT).frame
        could_go, evidence = savings(own, subject, training.result)
    meta = _meta(own, subject, question) | {"rest_rows": main.rest_rows, "rest_largest_bytes": main.rest_largest}
    findings: list[str] = [*notes("graph", *answers), *_caveats(own, subject, question, meta)]
    if old:
        meta |= {"base": old.name} | {name: int(amounts[name].sum()) for name in ("base_file_bytes", "base_vm_bytes")}
        findings += [*change_findings(main.frame), *base_caveats(subject, old, question)]
    else:
        least = _WORTH_A_FINDING * meta["file_bytes"]
        findings += advice("saving", *(each.finding for each in could_go if each.file_bytes >= least))
    return Result("size", subject.name, tables | evidence | graph_tables, meta, findings + both.notes[:1])


def _tree_levels(by: tuple[str, ...], inventory: Inventory) -> list[str]:
    """The levels that were asked for, and below them some to drill into."""
    outer = [level for level in ("file", "arch", "member") if inventory.count(level) > 1]
    natural = ["section", "module", "namespace", "symbol"]
    if by == DEFAULT:
        return [*outer, *natural]
    if set(by) <= {"file", "arch", "member"}:
        return [*by, *(level for level in outer if level not in by), *natural]
    return [*by, *["symbol"] * (not {"symbol", "weight"} & set(by)), *[LEFTOVER] * ("section" not in by)]


def _side_tables(inventory: Inventory, subject: Subject) -> dict[str, pd.DataFrame]:
    levels = {level: name for level, name in _SIDE_TABLES.items() if inventory.count(level) > (level == "file")}
    tables = {
        name: breakdown(inventory, [level], amounts_of(inventory), _ROWS_KEPT).frame.drop(columns="label")
        for level, name in ({"section": "sections"} | levels).items()
    }
    if subject.packed and "files" in tables:
        packed = tables["files"]["file"].map(subject.packed)
        tables["files"]["packed_bytes"] = packed.fillna(sum(subject.packed.values()) - packed.sum()).astype("int64")
    if subject.weights:
        weights = pd.concat(subject.weights)
        tables["weights"] = weights.sort_values("file_bytes", ascending=False, kind="stable", ignore_index=True)
    return tables


def _meta(inventory: Inventory, subject: Subject, question: Question) -> dict[str, Any]:
    code = inventory.having("role", "code")
    options = {"by": list(question.by), "top": question.top, "groups": dict(question.groups), "depth": question.depth}
    options |= {"why": question.why, "cut": list(question.cuts)}
    options |= {"debug": question.debug and question.debug.name, "graph": question.graph and question.graph.name}
    return {
        "options": options,
        "input": subject.kind or ", ".join(sorted(subject.reading.formats, key=lambda name: name[0].islower())),
        "file_bytes": int(inventory.file_bytes.sum()),
        "vm_bytes": int(inventory.vm_bytes.sum()),
        "packed_bytes": subject.packed_bytes,
        "file_count": inventory.count("file"),
        "stripped": bool(subject.reading.stripped),
        "symbol_count": int(inventory.symbols.sum()),
        "code_bytes": int(inventory.file_bytes[code].sum()),
        "covered_code_bytes": int(inventory.file_bytes[code & inventory.symbols].sum()),
    }


def graph_report(
    graph: Graph | None, why: str | None, cuts: Sequence[str]
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    if graph is None:
        if why or cuts:
            raise PerflabError(
                "--why and --cut need a graph. Give a shared library or a program, or add --graph with the file that "
                "`cmake --graphviz` wrote."
            )
        return {}, []
    tables, findings = graph_tables(graph), []
    if why:
        goal = graph.find(why)
        paths, more = paths_to(graph, goal)
        rows = [(ARROW.join(path), len(path) - 1) for path in paths]
        tables["paths"] = pd.DataFrame(rows, columns=["path", "links"])
        findings.append(_why(graph, goal, paths, more))
    if cuts:
        links = [graph.find_link(text) for text in cuts]
        tables["dropped"] = dropped_table(graph, links)
        findings.append(_cut(graph, links, tables["dropped"]))
    return tables, findings


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)


def _why(graph: Graph, goal: str, paths: list[list[str]], more: bool) -> str:
    if not paths:
        return f"Nothing leads to {goal} from {some(graph.roots)}."
    if len(paths[0]) == 1:
        return f"{goal} is where the graph starts: nothing pulls it in."
    if len(paths) == 1 and not more:
        return f"One path leads to {goal}: {ARROW.join(paths[0])}."
    return f"{'At least ' * more}{len(paths)} paths lead to {goal}. The shortest is {ARROW.join(paths[0])}."


def _cut(graph: Graph, links: list[tuple[str, str]], dropped: pd.DataFrame) -> str:
    start = f"Cutting {' and '.join(ARROW.join(link) for link in links)}"
    if dropped.empty:
        source, target = links[0]
        other = graph.reach(without=links).get(target)
        reason = f"{other} pulls in {target} too" if other else f"{source} is not what brings in {target}"
        return f"{start} drops nothing: {reason}."
    unknown = int(dropped["file_bytes"].isna().sum())
    weight = units.size(dropped["file_bytes"].sum()) + f", not counting {unknown:,} with no file" * bool(unknown)
    sentence = f"{start} drops {units.counted(len(dropped), 'target')} ({some(list(dropped['target']))}): {weight}."
    if dropped["type"].isin(["static", "objects"]).any():
        sentence += " As a saving that is an estimate, since a linker takes only a part of a static library."
    return sentence


def _caveats(inventory: Inventory, subject: Subject, question: Question, meta: Mapping[str, Any]) -> Iterator[Finding]:
    """Those of the kind "unread" qualify the rows that were asked for, and so go into the headline."""
    by_name = bool(BY_NAME & set(question.by))
    yield from caveats("unread", *_notes(subject.reading))
    symbols = _on_symbols(inventory, subject.reading, question, meta)
    yield from caveats("unread", *symbols) if by_name else notes("symbols", *symbols)
    yield from caveats("unread", *_on_levels(inventory, question))
    asks_the_graph = question.why or question.cuts or question.graph
    yield from caveats("unread" if asks_the_graph else "libraries", *_on_graph(subject))
    gaps = int(
        inventory.file_bytes[(inventory.labels("segment").codes > 0) & (inventory.labels("section").codes == 0)].sum()
    )
    if meta["code_bytes"] and gaps > max(_MUCH_BYTES, meta["file_bytes"] / 50):
        cause = "padding, or old tables that a tool such as patchelf left behind"
        yield from notes("padding", f"{units.size(gaps)} is in no section: {cause}.")


def _on_symbols(inventory: Inventory, reading: Reading, question: Question, meta: Mapping[str, Any]) -> Iterator[str]:
    sections = inventory.labels("section")
    if LTO in sections.texts(np.unique(sections.codes)):
        yield "It was built with -flto, and holds the compiler's own form of the code. Measure what is linked from it."
    if reading.stripped and meta["code_bytes"]:
        share = units.percent(meta["covered_code_bytes"] / meta["code_bytes"])
        if meta["file_count"] > 1:
            count = units.counted(len(reading.stripped), "file is", "files are")
            yield f"{count} stripped. Over all the files, symbols cover {share} of the code."
        else:
            more = "a debug file with --debug, or " * ("ELF" in reading.formats) + "an unstripped build"
            yield f"It is stripped: its symbols cover {share} of its code. For the rest, give {more}."
    elif reading.stripped:
        yield "It is stripped, and has no sections of code to go by. `--by segment` shows what is loaded."
    elif meta["code_bytes"] - meta["covered_code_bytes"] > max(_MUCH_BYTES, meta["code_bytes"] / 5):
        yield f"Symbols cover {units.percent(meta['covered_code_bytes'] / meta['code_bytes'])} of the code."
    if BY_NAME & set(question.by):
        if "Mach-O" in reading.formats:
            yield "Mach-O symbols have no sizes. Each is an estimate: the distance to the next."
        if "PE" in reading.formats:
            yield "A PE file has no symbols with sizes, so its bytes are unattributed."


def _on_levels(inventory: Inventory, question: Question) -> Iterator[str]:
    for level in question.by:
        if level in _NEEDS and not inventory.labels(level).codes.any():
            yield f"There is nothing to break down by {level}: that takes {_NEEDS[level]}."
    if question.groups:
        labels = inventory.labels("group")
        if unused := [name for name in question.groups if name not in labels.texts(np.unique(labels.codes))]:
            yield f"No name falls in {some(unused)}. A name goes to the first group whose pattern is found in it."


def _on_graph(subject: Subject) -> Iterator[str]:
    if graph := subject.graph:
        unsized = [name for name in graph.reach() if graph.targets[name].file_bytes is None]
        if missing := [name for name in unsized if graph.targets[name].type == "not found"]:
            yield f"Not found on this machine, and so not in the weight of what it needs: {some(missing)}."
        if unbuilt := [name for name in unsized if graph.targets[name].type not in ("outside", "not found")]:
            yield f"No built file was found for {some(unbuilt)}. Build first, and keep the graph in the build's folder."


def base_caveats(new: Subject, old: Subject, question: Question) -> Iterator[str]:
    yield from caveats("unread", *(f"In the base: {note}" for note in _notes(old.reading)))
    if bool(new.reading.stripped) != bool(old.reading.stripped):
        yield from caveats("unread", ONE_IS_STRIPPED)
    if "unit" in question.by and not _units(new) & _units(old):
        remedy = "Build both from one folder, or with -ffile-prefix-map."
        yield from caveats("unread", f"The two share no compile unit's path. {remedy}")
    if new.graph and old.graph and not question.graph:
        sides = (new.graph.targets, old.graph.targets)
        now, before = ({name for name, each in side.items() if each.type != "input"} for side in sides)
        if now - before:
            yield f"It now pulls in {some(sorted(now - before))}."
        if before - now:
            yield f"It no longer pulls in {some(sorted(before - now))}."


def _units(subject: Subject) -> set[str]:
    return set(filter(None, subject.pieces["unit"].unique().to_pylist()))


def _notes(reading: Reading) -> Iterator[str]:
    notes = list(dict.fromkeys(reading.notes))
    yield from notes[:_MOST_NOTES]
    if notes[_MOST_NOTES:]:
        yield f"The like holds for {units.counted(len(notes) - _MOST_NOTES, 'more file')}."
