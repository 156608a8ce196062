"""Getting each point through an executor or a Dask cluster exactly once, and each model to each host once."""

import contextlib
import importlib.util
import itertools
import uuid
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from dataclasses import dataclass, field
from threading import Event
from typing import Any, NamedTuple, Protocol

from perflab.commands.sweep import host_cache
from perflab.commands.sweep.measuring import Lack, serve_point
from perflab.commands.sweep.payloads import Label, Payload
from perflab.commands.sweep.points import Point
from perflab.core.errors import PerflabError, in_brief, missing_extra, summarise
from perflab.core.result import Result

_CHUNK_BYTES = 32 << 20
_CONNECT_S = 10
_MOST_LOSSES = 3
_POLL_S = 0.2


class Pool(Protocol):
    def vacancy(self, taken: Collection[str]) -> str | None:
        """A place for one more point, given the places of those that are under way."""

    def send(self, point: Point, sweep: str, place: str, payloads: Sequence[Payload]) -> "Future[Result | Lack]": ...


class ExecutorPool:
    """An executor doesn't say where a task will run, so a model travels with the point that needs it."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def vacancy(self, taken: Collection[str]) -> str:
        return ""

    def send(self, point: Point, sweep: str, place: str, payloads: Sequence[Payload]) -> "Future[Result | Lack]":
        contents = {each.label: {name: file.read_bytes() for name, file in each.files.items()} for each in payloads}
        return self._executor.submit(serve_point, point, sweep, uuid.uuid4().hex, contents)


class DaskPool:
    """A place is a worker's address. If that worker dies, Dask gives its point to another."""

    def __init__(self, client: Any) -> None:
        self._client, self._turns = client, itertools.count()

    def vacancy(self, taken: Collection[str]) -> str | None:
        from distributed.comm.addressing import get_address_host

        busy = set(map(get_address_host, taken))
        free = sorted(address for address in self._client.nthreads() if get_address_host(address) not in busy)
        return free[next(self._turns) % len(free)] if free else None

    def send(self, point: Point, sweep: str, place: str, payloads: Sequence[Payload]) -> "Future[Result | Lack]":
        for payload in payloads:
            shipment = uuid.uuid4().hex
            for name, file in payload.files.items():
                with file.open("rb") as stream:
                    for _ in range(file.stat().st_size // _CHUNK_BYTES + 1):
                        self._client.run(host_cache.receive, shipment, name, stream.read(_CHUNK_BYTES), workers=[place])
            self._client.run(host_cache.seal, shipment, payload.label.digest, workers=[place])
        executor: Executor = self._client.get_executor(workers=[place], allow_other_workers=True)
        return executor.submit(serve_point, point, sweep, uuid.uuid4().hex, {})


@contextlib.contextmanager
def open_pool(given: object) -> Iterator[Pool | None]:
    """From an executor, a Dask client or a scheduler's address. What the user made is left open."""
    if given is None or isinstance(given, Executor):
        yield None if given is None else ExecutorPool(given)
    elif hasattr(given, "get_executor"):
        yield DaskPool(given)
    elif isinstance(given, str):
        with _connect(given) as client:
            yield DaskPool(client)
    else:
        kind = type(given).__name__
        raise PerflabError(f"The executor must be an Executor, a Dask Client or a scheduler's address, not {kind}.")


def _connect(address: str) -> Any:
    if importlib.util.find_spec("distributed") is None:
        raise missing_extra("A sweep on a scheduler", "dask")
    from distributed import Client

    if not address.strip():
        # Dask would start a cluster of its own, and listen on ports.
        raise PerflabError("The scheduler's address is empty. Write it as in tcp://HOST:8786.")
    try:
        return Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PerflabError(f"Can't reach a Dask scheduler at {address!r}: {in_brief(str(error))}") from None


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
