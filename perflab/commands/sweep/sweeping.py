"""A sweep from start to end: what is left to do, where, and the journal by which it resumes."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from perflab.commands.sweep.dispatch import Dispatch, open_pool
from perflab.commands.sweep.measuring import measure_point, unmeasured
from perflab.commands.sweep.payloads import Label
from perflab.commands.sweep.points import Point, lay_out
from perflab.commands.sweep.result import sweep_result
from perflab.core.errors import PerflabError
from perflab.core.findings import caveats
from perflab.core.result import Result, carry
from perflab.runner.context import Context
from perflab.store.database import Database
from perflab.store.history import store_folder


def sweep_grid(spec: Mapping[str, Any], executor: object, resume: bool, context: Context) -> Result:
    """An interrupt carries the points that ended. They stay in the journal until a sweep has measured all of its."""
    points, payloads = lay_out(spec, context, here=executor is None)
    journal, keys = Journal(), {id(point): point.key for point in points}
    if not resume:
        journal.forget(keys.values())
    ended = {key: found for key in keys.values() if (found := journal.find(key))}
    resumed = list(ended.values())
    lost: list[Point] = []
    sent: list[tuple[str, Label]] = []

    def done(point: Point, result: Result) -> None:
        journal.add(keys[id(point)], result)
        ended[keys[id(point)]] = result

    def lose(point: Point, cause: str) -> None:
        ended[keys[id(point)]] = unmeasured(point, cause)
        lost.append(point)

    def show(share: float, doing: str) -> None:
        context.progress.show((len(ended) + share) / len(points), f"{len(ended)} of {len(points)} points done, {doing}")

    def so_far() -> Result:
        rows = [(point, ended[keys[id(point)]]) for point in points if keys[id(point)] in ended]
        transfers = [(host, label.digest, payloads[label].size) for host, label in sent]
        result = sweep_result(rows, points, resumed, len(lost), transfers)
        findings = [*result.findings, *caveats("journal", journal.trouble) * bool(journal.trouble)]
        return replace(result, name=spec.get("name", result.name), findings=findings)

    left = [point for point in points if keys[id(point)] not in ended]
    try:
        with open_pool(executor) as pool:
            if pool:
                doing = {True: "measuring", False: "waiting for a worker"}
                Dispatch(pool, payloads, done, lose, lambda busy: show(0, doing[busy]), sent).run(left)
            for point in () if pool else left:
                done(point, measure_point(point, {label: each.model for label, each in payloads.items()}, show))
    except KeyboardInterrupt as interrupt:
        if ended:
            carry(interrupt, so_far())
        raise
    result = so_far()
    if not lost:
        journal.forget(keys.values())
    return result


@dataclass
class Journal:
    """A sweep goes on without one that can't be used. `trouble` then says why."""

    database: Database = field(default_factory=lambda: Database(store_folder() / "sweeps"))
    trouble: str = ""

    def find(self, key: str) -> Result | None:
        """A point with a failed row is tried again, since its cause may have been mended."""
        with contextlib.suppress(PerflabError):
            if (found := self.database.load(key)) and (found.frame["verdict"] != "failed").all():
                return found
        return None

    def add(self, key: str, result: Result) -> None:
        try:
            self.database.delete([key])
            self.database.save(replace(result, id=key))
        except PerflabError as error:
            self.trouble = f"Points could not be saved as they ended, so this sweep could not have resumed. {error}"

    def forget(self, keys: Iterable[str]) -> None:
        with contextlib.suppress(PerflabError):
            self.database.delete(list(keys))
