"""From a path to the result of `size`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perflab.binary.apart import Apart
from perflab.binary.caveats import base_caveats, caveats
from perflab.binary.difference import change_findings
from perflab.binary.graph_report import graph_report
from perflab.binary.levels import Ledger
from perflab.binary.pieces import joined
from perflab.binary.question import DEFAULT, Question
from perflab.binary.reading import Reading
from perflab.binary.rollup import amounts_of, breakdown, tree
from perflab.binary.savings import savings
from perflab.binary.subject import Subject, read_subject
from perflab.binary.weights import ModelReader
from perflab.core.errors import PerflabError
from perflab.core.progress import Progress
from perflab.core.result import Result

_ROWS_KEPT = 1000
_WORTH_A_FINDING = 0.005
_SIDE_TABLES = {"file": "files", "arch": "archs", "member": "members", "dtype": "dtypes", "module": "modules"}


def size_result(path: object, question: Question, base: object = None, models: ModelReader | None = None) -> Result:
    with Apart() as apart, Progress("size") as progress:
        try:
            reading = Reading(apart, "unit" in question.by, question.debug)
            subject = read_subject(path, reading, progress, question.graph, models)
            old = (
                None if base is None else read_subject(base, Reading(apart, reading.with_units), progress, None, models)
            )
        except OSError as error:
            raise PerflabError(f"Can't read {Path(error.filename or str(path)).name!r}: {error.strerror}.") from None
        graph_tables, answers = graph_report(subject.graph, question.why, question.cuts)
        progress.show(0.8, "adding up")
        own = ledger = Ledger(subject.pieces, apart, question.groups, question.depth)
        current = None
        if old:
            ledger = Ledger(joined([subject.pieces, old.pieces]), apart, question.groups, question.depth)
            current = np.arange(len(ledger.names)) < len(subject.pieces)
        amounts = amounts_of(ledger, current)
        main = breakdown(ledger, question.by, amounts, question.top)
        could_go, evidence = savings(own, subject)
        columns = ["what", "file_bytes", "count", "estimate"]
        rows = [[getattr(each, name) for name in columns] for each in could_go]
        tables = {"rows": main.frame, "tree": tree(ledger, _tree_levels(question.by, ledger), amounts)}
        tables |= {"savings": pd.DataFrame(rows, columns=columns).astype({"file_bytes": "int64", "count": "float64"})}
        tables |= _side_tables(own, subject) | evidence | graph_tables
        meta = _meta(own, subject, question) | {"rest_rows": main.rest_rows, "rest_largest_bytes": main.rest_largest}
        findings = [*answers, *caveats(own, subject, question, meta)]
    if old:
        meta |= {"base": old.name, "base_file_bytes": int(amounts["base_file_bytes"].sum())}
        meta |= {"base_vm_bytes": int(amounts["base_vm_bytes"].sum())}
        findings += [*change_findings(main.frame), *base_caveats(subject, old, question)]
    else:
        findings += [each.finding for each in could_go if each.file_bytes >= _WORTH_A_FINDING * meta["file_bytes"]]
    return Result("size", subject.name, tables, meta, findings + ledger.notes[:1])


def _tree_levels(by: tuple[str, ...], ledger: Ledger) -> list[str]:
    """The levels that were asked for, and below them some to drill into."""
    outer = [level for level in ("file", "arch", "member") if ledger.count(level) > 1]
    if by == DEFAULT:
        return [*outer, "section", "module", "namespace", "symbol"]
    inner = [*(level for level in outer if level not in by), "section"] if set(by) <= {"file", "arch", "member"} else []
    return [*by, *inner, *([] if {"symbol", "weight"} & set(by) else ["symbol"])]


def _side_tables(ledger: Ledger, subject: Subject) -> dict[str, pd.DataFrame]:
    levels = {level: name for level, name in _SIDE_TABLES.items() if ledger.count(level) > (level == "file")}
    tables = {
        name: breakdown(ledger, [level], amounts_of(ledger), _ROWS_KEPT).frame.drop(columns="label")
        for level, name in ({"section": "sections"} | levels).items()
    }
    if subject.packed and "files" in tables:
        packed = tables["files"]["file"].map(subject.packed)
        tables["files"]["packed_bytes"] = packed.fillna(sum(subject.packed.values()) - packed.sum()).astype("int64")
    if subject.weights:
        weights = pd.concat(subject.weights)
        tables["weights"] = weights.sort_values("file_bytes", ascending=False, kind="stable", ignore_index=True)
    return tables


def _meta(ledger: Ledger, subject: Subject, question: Question) -> dict[str, Any]:
    code = ledger.having("role", "code")
    options = {"by": list(question.by), "top": question.top, "groups": dict(question.groups), "depth": question.depth}
    options |= {"why": question.why, "cut": list(question.cuts)}
    options |= {"debug": question.debug and question.debug.name, "graph": question.graph and question.graph.name}
    return {
        "options": options,
        "input": subject.kind or ", ".join(sorted(subject.reading.formats, key=lambda name: name[0].islower())),
        "file_bytes": int(ledger.file_bytes.sum()),
        "vm_bytes": int(ledger.vm_bytes.sum()),
        "packed_bytes": subject.packed_bytes,
        "files": ledger.count("file"),
        "symbols": int(ledger.symbols.sum()),
        "code_bytes": int(ledger.file_bytes[code].sum()),
        "covered_code_bytes": int(ledger.file_bytes[code & ledger.symbols].sum()),
    }
