"""From a path to the result of `size`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perflab.binary.isolation import IsolatedProcess
from perflab.binary.levels import LEFTOVER, Inventory
from perflab.binary.pieces import joined, labelled
from perflab.binary.reading import Reading
from perflab.binary.rollup import amounts_of, breakdown, tree
from perflab.binary.savings import savings
from perflab.binary.subject import Subject, read_subject
from perflab.binary.training import training_only
from perflab.binary.weights import ModelReader
from perflab.commands.size.caveats import base_caveats, caveats
from perflab.commands.size.diff import change_findings
from perflab.commands.size.graph_tables import graph_report
from perflab.commands.size.question import DEFAULT, Question
from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.core.result import Result

_ROWS_KEPT = 1000
_WORTH_A_FINDING = 0.0001
_SIDE_TABLES = {"file": "files", "arch": "archs", "member": "members", "dtype": "dtypes", "module": "modules"}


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
        could_go, evidence = savings(own, subject, training.result)
    meta = _meta(own, subject, question) | {"rest_rows": main.rest_rows, "rest_largest_bytes": main.rest_largest}
    findings = [*answers, *caveats(own, subject, question, meta)]
    if old:
        meta |= {"base": old.name} | {name: int(amounts[name].sum()) for name in ("base_file_bytes", "base_vm_bytes")}
        findings += [*change_findings(main.frame), *base_caveats(subject, old, question)]
    else:
        findings += [each.finding for each in could_go if each.file_bytes >= _WORTH_A_FINDING * meta["file_bytes"]]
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
        "symbol_count": int(inventory.symbols.sum()),
        "code_bytes": int(inventory.file_bytes[code].sum()),
        "covered_code_bytes": int(inventory.file_bytes[code & inventory.symbols].sum()),
    }
