"""Getting each point through a pool exactly once, and each model to each host once."""

import uuid
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import dataclass, field
from threading import Event
from typing import NamedTuple

from perflab.core.errors import summarise
from perflab.core.result import Result
from perflab.experiments.sweeping import host_cache
from perflab.experiments.sweeping.measuring import Lack
from perflab.experiments.sweeping.payloads import Label, Payload
from perflab.experiments.sweeping.points import Point
from perflab.experiments.sweeping.pools import Pool

_MOST_LOSSES = 3
_POLL_S = 0.2


class _Trip(NamedTuple):
    """`carried` has the host and model of each payload that went along. `known` counts the deliveries before it."""

    point: Point
    place: str
    carried: frozenset[tuple[str, Label]]
    known: int


@dataclass
class Dispatch:
    """`done` takes each measured point, and `lost` each that the pool failed on, with the cause."""

    pool: Pool
    payloads: Mapping[Label, Payload]
    done: Callable[[Point, Result], object]
    lost: Callable[[Point, str], object]
    tick: Callable[[bool], object]
    deliveries: list[tuple[str, Label]] = field(default_factory=list)

    def run(self, points: Sequence[Point]) -> None:
        self._id, self._waiting = uuid.uuid4().hex, deque(points)
        self._trips: dict[Future[Result | Lack], _Trip] = {}
        self._held: list[Point] = []
        self._losses: Counter[int] = Counter()
        try:
            while self._waiting or self._trips:
                self._fill()
                self.tick(bool(self._trips))
                if not self._trips:
                    Event().wait(_POLL_S)
                for future in wait(self._trips, _POLL_S, FIRST_COMPLETED).done:
                    self._arrive(future, self._trips.pop(future))
        finally:
            if self._trips:
                host_cache.call_off(self._id)
            for future in self._trips:
                future.cancel()

    def _fill(self) -> None:
        while self._waiting:
            try:
                place = self.pool.vacancy([trip.place for trip in self._trips.values()])
            except Exception as error:
                self._lose(self._waiting.popleft(), error)
                continue
            if place is None:
                return
            self._send(self._waiting.popleft(), place)

    def _send(self, point: Point, place: str, carried: frozenset[tuple[str, Label]] = frozenset()) -> None:
        try:
            future = self.pool.send(point, self._id, place, [self.payloads[label] for _, label in carried])
        except Exception as error:
            self._lose(point, error)
        else:
            self._trips[future] = _Trip(point, place, carried, len(self.deliveries))

    def _arrive(self, future: "Future[Result | Lack]", trip: _Trip) -> None:
        if trip.carried:
            self.deliveries += trip.carried
            self._waiting.extendleft(reversed(self._held))
            self._held.clear()
        try:
            answer = future.result()
        except (Exception, CancelledError) as error:
            return self._lose(trip.point, error)
        if isinstance(answer, Result):
            self.done(trip.point, answer)
            return None
        wanted = frozenset((answer.host, label) for label in answer.labels)
        if any(wanted & other.carried for other in self._trips.values()):
            self._held.append(trip.point)
        elif wanted & set(self.deliveries[trip.known :]) and not trip.carried:
            # It asked before the model arrived.
            self._waiting.appendleft(trip.point)
        elif trip.carried and self._gives_up(trip.point):
            self.lost(trip.point, f"The model could not be brought to {answer.host}.")
        else:
            self._send(trip.point, trip.place, wanted)
        return None

    def _lose(self, point: Point, error: BaseException) -> None:
        if self._gives_up(point):
            self.lost(point, f"The executor failed on it {_MOST_LOSSES} times: {summarise(error)}")
        else:
            self._waiting.append(point)

    def _gives_up(self, point: Point) -> bool:
        self._losses[id(point)] += 1
        return self._losses[id(point)] >= _MOST_LOSSES
