"""Where points are sent: to any executor, or to the hosts of a Dask cluster, one point a host."""

import contextlib
import importlib.util
import itertools
import uuid
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import Any, Protocol

from perflab.core.errors import PerflabError, in_brief, missing_extra
from perflab.core.result import Result
from perflab.experiments.sweeping import host_cache
from perflab.experiments.sweeping.measuring import Lack, serve_point
from perflab.experiments.sweeping.payloads import Payload
from perflab.experiments.sweeping.points import Point

_CHUNK_BYTES = 32 << 20
_CONNECT_S = 10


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
