"""A list that may be larger than the memory."""

import hashlib
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from perflab.core.errors import PerflabError

T = TypeVar("T")

_MOST_IN_MEMORY = 64_000_000


class Spool(Generic[T]):
    """It holds copies. Past a size they go to a temporary file that has no name, and so ends with the process."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115
        self._starts, self._lock = [0], threading.Lock()
        weakref.finalize(self, self._file.close)
        for item in items:
            self.append(item)

    @property
    def size(self) -> int:
        """In bytes."""
        return self._starts[-1]

    def append(self, item: T) -> None:
        data = pickle.dumps(item, 5)
        try:
            self._file.seek(self.size)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise PerflabError(
                f"Can't keep the samples and their outputs in the temporary folder: {error.strerror}. "
                "Pass fewer, or set TMPDIR."
            ) from None
        self._starts.append(self.size + len(data))

    def digest(self) -> str:
        whole = hashlib.sha256()
        for number in range(len(self)):
            whole.update(self._bytes(number))
        return whole.hexdigest()

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: int) -> T:
        item: T = pickle.loads(self._bytes(number))
        return item

    def _bytes(self, number: int) -> bytes:
        with self._lock:
            self._file.seek(self._starts[number])
            return self._file.read(self._starts[number + 1] - self._starts[number])

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> Any:
        return Spool, (list(self),)
