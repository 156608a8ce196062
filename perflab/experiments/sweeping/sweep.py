"""A sweep from start to end: what is left to do, where, and the result of all points so far."""

from collections.abc import Callable, Mapping
from typing import Any

from perflab.core.result import Result
from perflab.experiments.sweeping.dispatch import Dispatch
from perflab.experiments.sweeping.journal import Journal
from perflab.experiments.sweeping.measuring import measure_point, unmeasured
from perflab.experiments.sweeping.payloads import Label
from perflab.experiments.sweeping.points import Point, lay_out
from perflab.experiments.sweeping.pools import open_pool
from perflab.experiments.sweeping.report import sweep_result
from perflab.experiments.workshop import Workshop


def sweep_grid(
    spec: Mapping[str, Any], executor: object, resume: bool, shop: Workshop, deliver: Callable[[Result], object]
) -> None:
    """An interrupt delivers the points that ended. They stay in the journal until a sweep has measured all of its."""
    points, payloads = lay_out(spec, shop, here=executor is None)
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
        shop.progress.show((len(ended) + share) / len(points), f"{len(ended)} of {len(points)} points done, {doing}")

    def finish() -> None:
        rows = [(point, ended[keys[id(point)]]) for point in points if keys[id(point)] in ended]
        transfers = [(host, label.digest, payloads[label].size) for host, label in sent]
        result = sweep_result(rows, points, resumed, len(lost), transfers)
        result.name = spec.get("name", result.name)
        result.findings += [journal.trouble] * bool(journal.trouble)
        deliver(result)

    left = [point for point in points if keys[id(point)] not in ended]
    try:
        with open_pool(executor) as pool:
            if pool:
                doing = {True: "measuring", False: "waiting for a worker"}
                Dispatch(pool, payloads, done, lose, lambda busy: show(0, doing[busy]), sent).run(left)
            for point in () if pool else left:
                done(point, measure_point(point, {label: each.model for label, each in payloads.items()}, show))
    except KeyboardInterrupt:
        if ended:
            finish()
        raise
    finish()
    if not lost:
        journal.forget(keys.values())
