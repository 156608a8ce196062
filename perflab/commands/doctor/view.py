"""The view of a `doctor` result. Its findings carry the advice."""

from perflab.core.result import Result
from perflab.render.view import Cell, Column, Layout, Table, Tone

_TONES: dict[str, Tone] = {"ok": "good", "warn": "doubt", "fail": "bad"}


def doctor_view(result: Result) -> Layout:
    frame = result.frame
    columns = [
        Column.of("check", list(frame["check"]), numeric=False),
        Column("status", [Cell(status, _TONES[status]) for status in frame["status"]], numeric=False),
        Column.of("detail", list(frame["detail"]), numeric=False),
    ]
    return Layout([], f"{(frame['status'] == 'ok').sum()} of {len(frame)} checks are fine.", [Table(columns)])
