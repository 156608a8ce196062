"""What a profile needs of an engine to notice the user's own calls into it. Extensions are written against this."""

import abc
import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, TypeVar

from perflab.core.errors import PerflabError
from perflab.engines.protocol import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Description:
    """A model that an application has loaded. Two with equal `key`s are one model that was loaded twice.

    If it is `distinct`, that holds only once the first is gone. Workers load its `file` or else what `source` makes of
    the object that was called, which takes `held_bytes` to keep alive. With neither, `missing` says why.
    """

    name: str
    key: object
    settings: Settings = field(default_factory=Settings)
    file: Path | None = None
    source: Callable[[Any], object] | None = None
    held_bytes: float = math.inf
    missing: str = ""
    distinct: bool = False
    # When its loading began and ended, by `time.perf_counter`, if that was during the recording.
    load: tuple[float, float] | None = None
    # Ways in which it runs that `settings` can't say, and a worker will not repeat.
    states: tuple[str, ...] = ()
    # Other names that the user may know it by.
    aliases: Sequence[str] = ()
    # What the settings make it compute in, if that is coarser than the model itself asks for.
    precision: str = ""
    # The first dimension of an input has a fixed size.
    fixed_batch: bool = False
    # The names of its positional arguments.
    parameters: Sequence[str] = ()


@dataclass(slots=True)
class Inputs:
    """What a call is given. `tensors` have a `shape`, and are by name or position.

    `copy` gives all of it as the command's `inputs` take it, or raises PerflabError with the reason. It is called
    before the model is, and only now and then. So is `size`, where the tensors aren't all that a copy takes.
    `autograd` says that the call records for a backward pass.
    """

    tensors: Iterable[tuple[str | int, Any]]
    copy: Callable[[], object]
    size: Callable[[], int] | None = None
    autograd: bool = False


class ThreadState(threading.local):
    # Whether this thread is in a call of the engine.
    is_inside = False


class Observer(Protocol):
    """Where a hook reports to. Only the call itself can raise through it."""

    thread: ThreadState

    def call(
        self, model: Any, read: Callable[[], Inputs], function: Callable[..., T], /, *args: Any, **kwargs: Any
    ) -> T:
        """Time `function`. `model` is the object to describe, and must allow weak references.

        A call that is made inside another of the same engine is passed through.
        """

    def begin(self, model: Any, read: Callable[[], Inputs]) -> Callable[[float], None]:
        """For a call that runs in the background. What this returns is to be given its seconds, once they are known."""


class StandIn(Protocol):
    """A tuned set-up that is to answer for a model. Unless it `is_loaded`, it is the model itself with `settings`.

    `form` is the `call_form` of the calls that it takes, for a model in memory. A hook that keeps a call from it
    says why in `refusal`.
    """

    settings: Settings
    form: object
    refusal: str

    @property
    def is_loaded(self) -> bool: ...

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """From NumPy arrays to NumPy arrays that the caller may keep, in the order of the model's outputs."""

    def answer(
        self,
        inputs: Mapping[str, Any],
        tuned: Callable[[], T],
        original: Callable[[], T],
        read: Callable[[T], Mapping[str, Any]],
    ) -> T:
        """The value of `tuned` or, if the inputs don't suit or that fails, of `original`. `read` gives its arrays."""


class Hook(abc.ABC):
    """Registered in the `perflab.hooks` entry point group, under the name of the engine's module.

    It is loaded once the user has imported that module, and is given it.
    """

    engine: str
    # The framework's tracing has spans for these objects' calls already.
    traced: tuple[type, ...] = ()
    # It has them for all calls, so a trace does without this hook.
    all_traced = False

    def __init__(self, module: ModuleType) -> None:
        self.module: Any = module

    @abc.abstractmethod
    def install(self, observer: Observer) -> contextlib.AbstractContextManager[object]:
        """Wrap the engine's calls until the block ends, those of objects that exist already included."""

    @abc.abstractmethod
    def describe(self, model: Any) -> Description:
        """It is called at an object's first call."""

    def takes(self, model: object) -> bool:
        """Whether this live object is to be taken as a model by commands, with its settings."""
        return False

    def identity(self, description: Description, model: Any) -> object:
        """What `swap` knows this model by. `model` is None if it is gone. PerflabError says why it can't be swapped."""
        raise PerflabError(f"perflab can't swap a model of {self.engine}'s.")

    def swap(self, stand_ins: Mapping[object, StandIn]) -> contextlib.AbstractContextManager[object]:
        """Until the block ends, calls of the models with these identities go to their stand-ins."""
        raise NotImplementedError

    def forget_models(self) -> None:  # noqa: B027
        """The user may have changed a model since `swap` last looked at it."""


@functools.cache
def registered_hooks() -> Mapping[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group="perflab.hooks")}


def file_name(path: Path) -> str:
    """A file in the Hugging Face cache that is only called `model` goes by its repository."""
    repository = next((part.rpartition("--")[2] for part in path.parts if part.startswith("models--")), "")
    if repository and path.stem.startswith("model"):
        return repository + path.stem.removeprefix("model")
    return path.name
