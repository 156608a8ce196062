"""What perflab needs from an engine. Extensions are written against this module."""

import abc
import copy
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from perflab.graph.accounts import PipelineReport
from perflab.graph.passes.catalogue import PassSpec
from perflab.graph.rows import NodeRow

if TYPE_CHECKING:
    from perflab.engines.decoding import Decoder, DecoderSpec

Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Settings:
    """How to load a model. None means the engine's default.

    `shapes` are those of the inputs that it will get, and `dimensions` the sizes that they give to named dimensions.
    """

    on: tuple[str, ...] = ()
    off: tuple[str, ...] = ()
    threads: int | None = None
    level: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    shapes: Shapes = field(default_factory=dict, compare=False)
    dimensions: Mapping[str, int] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class InputSpec:
    """One input of a model.

    `dtype` is a NumPy name, or a description if NumPy has no such type. A dimension of `shape` is a size,
    a name or None; `shape` is None where the rank is unknown. `limit` is the number of rows in the table
    that the input indexes, if it is known to index one. `longest` is the most tokens that it takes, if that is known.
    """

    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None
    optional: bool = False
    limit: int | None = None
    longest: int | None = None


@dataclass(frozen=True)
class Traits:
    """What the output check must know of a model.

    `precision` is the coarsest that it computes in: float32, float16, bfloat16 or int8. `choices` has, for each input
    that a branch tests, values that lead either way. `branches` says that some of it may not run on a given input.
    """

    precision: str = "float32"
    choices: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    branches: bool = False


@dataclass(frozen=True)
class PassReport:
    """What one of the engine's passes did while a model loaded. None means unknown."""

    name: str
    description: str
    level: str
    switchable: bool
    enabled: bool
    rewrites: int | None
    seconds: float | None


@dataclass(frozen=True)
class ExecutedGraph:
    """The graph that the engine would run. Two graphs that compute alike have the same `fingerprint`.

    `caveat` is a sentence on what can't be seen of it. If it is `complete`, passes and levels act through it alone.
    `rows` are its nodes, for drawing, if the engine tells them.
    """

    operators: Mapping[str, int]
    fingerprint: str
    passes: tuple[PassReport, ...]
    caveat: str = ""
    complete: bool = False
    rows: Sequence[NodeRow] = field(default=(), compare=False, repr=False)


class Found(NamedTuple):
    """A model that an engine knows: the object or its one main file, and the name of its format."""

    model: Any
    format: str


@dataclass(frozen=True)
class Rewriting:
    """How perflab's passes apply to a model. `passes` is None for all of them.

    `run` takes the source, the passes, the file to write (or None), the inputs' shapes, and a function to tell each
    pass's name to. It is called in a worker. `in_place` says that inplace_views changes the file, and is no mere plan.
    """

    run: Callable[[Path, Sequence[PassSpec], Path | None, Shapes, Callable[[str], object]], PipelineReport]
    suffix: str
    passes: Collection[str] | None = None
    in_place: bool = False


@dataclass(frozen=True)
class Tunables:
    """What `tune` tries beside threads and switching passes off. Each is laid over the settings that lead so far.

    `static` fixes the inputs' shapes, `concurrent` is for many requests at once, and `frugal` for a cap on memory.
    `unlikely` ones are exact and seldom pay, so they get what time is left. `among_others` is not tried: with those
    options, a winner leaves the cores to another engine in the same process.
    """

    static: Settings | None = None
    exact: tuple[Settings, ...] = ()
    lossy: tuple[Settings, ...] = ()
    concurrent: tuple[Settings, ...] = ()
    frugal: tuple[Settings, ...] = ()
    unlikely: tuple[Settings, ...] = ()
    among_others: Mapping[str, Any] = field(default_factory=dict)


class Exposure(NamedTuple):
    """How to see inside a model. Both are called in a worker.

    `tensors` has what the model computes, in running order, each with the operator that makes it.
    `write` makes a copy of the model, in the folder, that has the named tensors among its outputs.
    """

    tensors: Callable[[Path], dict[str, str]]
    write: Callable[[Path, Sequence[str], Path], Path]


class InnerTensor(NamedTuple):
    """A tensor that a model computes, the node that makes it, and the names of the tensors that this reads.

    Two nodes with one `digest` have the same operator, attributes and weights. 0 means unknown.
    """

    name: str
    node: str
    op: str
    module: str = ""
    sources: tuple[str, ...] = ()
    attributes: str = ""
    precision: str = ""
    digest: int = 0


# Is given a tensor and its value.
Keep = Callable[[InnerTensor, Any], None]


class Session(abc.ABC):
    """A loaded model. `notes` become findings. `threads` is 0 where the count is unknown.

    bfloat16 outputs are given as float32, and such inputs may come as either.
    """

    threads: int
    output_names: Sequence[str]
    notes: Sequence[str] = ()

    @abc.abstractmethod
    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        """From NumPy arrays by name to NumPy arrays in order."""

    def bind(self, inputs: Mapping[str, Any]) -> Callable[[], object]:
        """The call that is timed. Whatever is done to the inputs here is left out of it."""
        return functools.partial(self.run, inputs)

    def share(self) -> "Session | None":
        """A session on the same weights for another thread's requests. With None, the model is loaded again."""
        return None

    def decoder(self, spec: "DecoderSpec") -> "Decoder | None":
        """For a language model, the engine's own way to keep a cache. With None, it passes through `run`."""
        return None

    def figures(self) -> dict[str, float]:
        """More columns for the variant's row, each with its unit in its name. It is called after the timing."""
        return {}


class Engine(abc.ABC):
    """Registered in the `perflab.engines` entry point group, as a class whose module is cheap to import.

    `find`, `stage`, `pass_names`, `rewriting`, `exposure` and `tunables` are called in the user's process, and must not
    import the engine. The rest is called in workers. Each raises PerflabError for what the user can mend.
    """

    name: str
    # The module to import, and the extra of perflab that installs it, if one does.
    package: str
    extra: str | None = None
    # What it loads. A model in another format is converted to the nearest of these.
    formats: tuple[str, ...]
    # From least to most optimised.
    levels: tuple[str, ...] = ()
    unoptimised = Settings()
    # The lowest level that computes constants once, and not for each token, if `unoptimised` doesn't.
    folding_level: str | None = None
    # By the suffix of a model's file, that of the file beside it that holds its weights.
    weight_suffixes: Mapping[str, str] = {}
    # Passes that only run others, which have switches of their own.
    pass_groups: Collection[str] = ()
    # Options that name native libraries without which a model doesn't load, and the values that the user gave them.
    library_options: Collection[str] = ()
    libraries: Mapping[str, str] = {}
    # `start` only imports, and touches no device, so workers may be forked from a process that has called it.
    forkable = False
    # What it makes of a model follows from the model's files, the settings and its own code, so that may be kept.
    cacheable = False

    def with_libraries(self, options: Mapping[str, Any]) -> "Engine":
        """A copy whose `unoptimised` settings have the libraries among these options, if there are any."""
        if not (named := {key: str(options[key]) for key in self.library_options if key in options}):
            return self
        engine = copy.copy(self)
        engine.libraries = named
        engine.unoptimised = replace(self.unoptimised, options={**self.unoptimised.options, **named})
        return engine

    @abc.abstractmethod
    def find(self, model: object) -> Found | None:
        """The model, if this is the engine to run it when none is named. A Path may not exist yet."""

    @abc.abstractmethod
    def stage(self, model: object, folder: Path) -> Path:
        """A file that workers can load: the model's own, or a new one in `folder`. A callable comes as a `Bound`."""

    def pass_names(self) -> list[str]:
        """Those of its passes that have a switch, as `--on` and `--off` are to spell them."""
        return []

    def rewriting(self, model: Path) -> Rewriting | None:
        """How perflab's passes apply to this staged file, or None if they don't."""
        return None

    def exposure(self, model: Path) -> Exposure | None:
        """How to see this file's inner tensors. With None, `bisect` names only an output."""
        return None

    def tunables(self, model: Path) -> Tunables:
        """The settings that `tune` is to try on this file. It leaves out those that `check` refuses."""
        return Tunables()

    def recipe(self, model: Path, settings: Settings, path: str) -> str | None:
        """Python that loads the model from `path` with these settings and no perflab, and defines `run(inputs)`."""
        return None

    def generation_recipe(self, model: Path, settings: Settings, path: str, spec: "DecoderSpec") -> str | None:
        """As `recipe`, for a language model. It defines `generate(tokens, new_tokens)`."""
        from perflab.engines.loops import generation_code

        code = self.recipe(model, settings, path)
        return code and code + generation_code(spec, list(self.load(model, settings).output_names))

    def decoder_spec(self, model: Path) -> "DecoderSpec | None":
        """Of a language model, if the file shows more of it than its `inputs` do."""
        return None

    def recognises(self, file: Path) -> bool:
        """Whether a file that `find` claims by its name starts as a model does, and so owns its side files."""
        return True

    def traits(self, model: Path) -> Traits:
        """Read from the file, without running it. The default suits float32 with no branches."""
        return Traits()

    def load_perturbed(self, model: Path, perturb: Callable[[Any], Any]) -> Session:
        """With optimisation off, and `perturb(array)` in the place of each weight that can be reached.

        What that does to the outputs is the measure of the model's own rounding noise.
        """
        return self.load(model, self.unoptimised)

    def load_strict(self, model: Path) -> Session | None:
        """With every float16 value really rounded, if the model has any and the engine would compute them in float32.

        After a run, the session's `notes` name the first value that overflowed, if one did.
        """
        return None

    def untaken_branches(self, model: Path, feeds: Sequence[Mapping[str, Any]], folder: Path) -> list[str]:
        """A description of each branch that none of the inputs reaches. It is called if the traits have `branches`."""
        return []

    def watch_tensors(
        self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path, keep: Keep
    ) -> None:
        """Run the model, and hand each tensor to `keep` in running order, the outputs under their own names.

        It should not hold them all at once. `folder` is empty, and its own. The default shows only the outputs.
        """
        session = self.load(model, settings)
        values = session.run(inputs)
        for name, value in zip(session.output_names, values, strict=True):
            keep(InnerTensor(name, name, "output", sources=tuple(inputs)), value)

    @abc.abstractmethod
    def start(self) -> str:
        """Import the engine, with its telemetry off, and return its version."""

    @abc.abstractmethod
    def check(self, settings: Settings, model: Path) -> None:
        """Refuse whatever the engine would ignore."""

    @abc.abstractmethod
    def inputs(self, model: Path) -> list[InputSpec]:
        """What a run must be fed, in order. It raises PerflabError, with the cause, for a file that is no model."""

    @abc.abstractmethod
    def load(self, model: Path, settings: Settings) -> Session:
        """With all of the settings in force. It is timed as the load, so the engine is imported in `start`."""

    @abc.abstractmethod
    def inspect(self, model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
        """With `thorough`, take the time to learn what the passes that keep no log did."""
