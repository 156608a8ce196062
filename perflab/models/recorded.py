"""A model as an application ran it: `p.models[0]`, or a live session. Its inputs exist only here, in memory."""

import functools
import os
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from perflab.core import units
from perflab.core.errors import PerflabError, suggest
from perflab.core.findings import Finding, caveats, notes
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.core.stamps import stamp
from perflab.engines.calls import ModelCalls, Room, Sample
from perflab.engines.example import Arguments, call_form
from perflab.engines.hooks import registered_hooks

GONE = "The models' inputs were kept only in memory, and are gone from this copy of the profile."
_AGAIN = "Profile the code again."
_by_result: "weakref.WeakKeyDictionary[Result, list[RecordedModel]]" = weakref.WeakKeyDictionary()
_by_object: "weakref.WeakKeyDictionary[Any, RecordedModel]" = weakref.WeakKeyDictionary()
# A cell magic binds its result to no variable, and its display offers a line that must go on working.
_latest: list[Result] = []


@dataclass(eq=False, repr=False)
class RecordedModel:
    """It stands for the model, its settings and its inputs, wherever a command takes a model."""

    _calls: ModelCalls
    _result_id: str = ""
    _number: int = 0
    _aliases: Sequence[str] = field(default=())

    @property
    def name(self) -> str:
        return self._calls.name

    @property
    def engine(self) -> str:
        return self._calls.engine

    @property
    def settings(self) -> dict[str, Any]:
        """As a variant's keys. Those that are the engine's defaults are left out."""
        own = self._calls.description.settings
        keys = {"threads": own.threads, "level": own.level, "off": list(own.off), "options": dict(own.options)}
        return {key: value for key, value in keys.items() if value}

    @property
    def precision(self) -> str:
        """Where the application's settings lower it."""
        return self._calls.description.precision

    @property
    def samples(self) -> list[Any]:
        """The inputs that were kept, in the order of their calls. A module's have `args` and `kwargs`."""
        return [each.inputs for each in self._calls.samples]

    @property
    def inputs(self) -> Any:
        """Of those, the one of median size."""
        return self._typical.inputs

    @property
    def source(self) -> object:
        """Its file, or else the model in memory."""
        description = self._calls.description
        if file := description.file:
            if (now := stamp(file)) is None or now != self._calls.file_stamp:
                fate = "has changed since the model ran" if now else "is not there now"
                raise PerflabError(
                    f"{self.name!r} came from {without_home(str(file))!r}, which {fate}. {self._instead}"
                )
            return file
        if not description.source:
            raise PerflabError(f"{self.name!r} can't be loaded again. {description.missing} {self._instead}")
        return self._in_memory

    def word(self, variables: Mapping[str, Any]) -> str:
        """As a magic takes it."""
        held = (name for name, each in list(variables.items()) if type(each) is Result and each.id == self._result_id)
        return f"{next((name for name in held if not name.startswith('_')), self._result_id)}.models[{self._number}]"

    def findings(self, on_its_inputs: bool, samples: int) -> list[Finding]:
        """For a result that was measured on it, with so many samples."""
        said, calls = [], self._calls
        if self._calls.description.file is None and (origin := next(iter(self._calls.description.aliases), "")):
            said += notes("origin", f"{self.name} was loaded from {without_home(origin)!r}.")
        if on_its_inputs and samples:
            which = "all" if samples == calls.calls else f"{samples:,} of the"
            said += notes(
                "recorded", f"The samples are the inputs of {which} {calls.calls:,} calls that the profile saw."
            )
        elif on_its_inputs:
            which = f"a call of median size, of the {calls.calls:,} that" if calls.calls > 1 else "the one call that"
            said += notes("recorded", f"The inputs are those of {which} the profile saw.")
        if self.precision:
            said += notes(
                "recorded",
                f"The application computes it in {self.precision}, whose usual limit on the error holds here.",
            )
        if states := calls.description.states:
            said += caveats("other state", f"The application ran it otherwise than here: {', '.join(states)}.")
        return said

    def __repr__(self) -> str:
        kept = units.counted(len(self._calls.samples), "input")
        return f"<{self.name} on {self.engine}: {units.counted(self._calls.calls, 'call')}, {kept} kept>"

    def __reduce__(self) -> Any:
        raise TypeError("A profile's model holds the user's inputs, which are kept in memory alone.")

    @functools.cached_property
    def _in_memory(self) -> object:
        """Commands know a model by its identity, so it is made once."""
        if (model := self._calls.model) is None or not self._calls.description.source:
            raise PerflabError(
                f"{self.name!r} no longer exists, and a profile keeps no large model alive. "
                "Keep it in a variable, and profile the code again."
            )
        return self._calls.description.source(model)

    @property
    def _typical(self) -> Sample:
        if not (samples := sorted(self._calls.samples, key=lambda each: each.size)):
            cause = self._calls.unkept or "none of its calls succeeded."
            raise PerflabError(f"The inputs of {self.name!r} were not kept: {cause} Pass --inputs or --shape.")
        return samples[len(samples) // 2]

    @property
    def _instead(self) -> str:
        inputs = f", with --inputs {self.word(vars(sys.modules['__main__']))}" if self._calls.samples else ""
        return f"Name its file in its place{inputs}."


class Models:
    """The models of a profile, the heaviest first, by place or by name."""

    def __init__(self, result: Result) -> None:
        self._result, self._live = result, _by_result.get(result)
        self._names: list[str] = list(result.tables["models"]["model"]) if "models" in result.tables else []

    @property
    def are_gone(self) -> bool:
        return bool(self._names) and self._live is None

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[RecordedModel]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, key: int | str) -> RecordedModel:
        result = self._result
        if not self._names:
            raise PerflabError(
                f"The {result.kind} {result.name!r} has no models. A profile has those that its code called."
            )
        if self._live is None:
            raise PerflabError(f"{GONE} {_AGAIN}")
        if not isinstance(key, str):
            if not hasattr(key, "__index__") or not -len(self) <= key < len(self):
                raise PerflabError(
                    f"There is no models[{key!r}]: {result.name!r} has {units.counted(len(self), 'model')}."
                )
            return self._live[key]
        found = [each for each in self._live if each.name == key] or [
            each for each in self._live if key in each._aliases
        ]
        if len(found) != 1:
            hint = f"Choose from: {', '.join(each.name for each in found)}." if found else suggest(key, self._names)
            raise PerflabError(
                f"{result.name!r} has {'several models' if found else 'no model'} called {key!r}. {hint}"
            )
        return found[0]

    def __repr__(self) -> str:
        if self.are_gone:
            return f"{', '.join(self._names)}. {GONE}"
        return repr(list(self))


def attach(result: Result, models: Sequence[ModelCalls]) -> None:
    """They are not a part of the result, so that no copy, file or report of it can have them."""
    variables = list(vars(sys.modules["__main__"]).items())
    _by_result[result] = live = []
    for number, calls in enumerate(models):
        file, model = calls.description.file, calls.model
        aliases = [name for name, each in variables if each is model and model is not None]
        live.append(
            RecordedModel(
                calls,
                result.id,
                number,
                [*aliases, *calls.description.aliases, *([file.name, file.stem] if file else [])],
            )
        )
    _latest[:] = [result]


def live_profile(key: str) -> Result | None:
    """The latest with this id or name, of those whose models are still here."""
    return max(
        (each for each in list(_by_result) if key in (each.id, each.name)), key=lambda each: each.created, default=None
    )


def live_models() -> list[RecordedModel]:
    """Those of every profile that still has them, the latest profile's first."""
    profiles = sorted(_by_result.items(), key=lambda each: each[0].created, reverse=True)
    return [model for _, models in profiles for model in models]


def recorded(given: object) -> RecordedModel | None:
    """What stands for a model with its settings: one of a profile's, or an engine's live session."""
    if isinstance(given, RecordedModel):
        return given
    if given is None or isinstance(given, str | os.PathLike):
        return None
    packages = {each.__module__.partition(".")[0] for each in type(given).__mro__}
    for name in packages & registered_hooks().keys() & sys.modules.keys():
        if (hook := registered_hooks()[name].load()(sys.modules[name])).takes(given):
            description, known = hook.describe(given), _by_object.get(given)
            if known is None or known._calls.description.key != description.key:
                calls = ModelCalls(description.name, hook.engine, description, Room(0, -1))
                calls.stand_for(given, description)
                known = _by_object[given] = RecordedModel(calls)
            return known
    return None


def inputs_for(model: object, inputs: object, shapes: object) -> object:
    """A profile's model brings its inputs, unless others are asked for. It may be given as another's inputs."""
    if inputs is None and not shapes and isinstance(model, RecordedModel):
        return model.inputs
    if not isinstance(inputs, RecordedModel):
        return inputs
    return inputs.inputs if callable(model) or model is inputs else inputs._calls.arrays_of(inputs.inputs)


def samples_for(model: object, samples: object, brings_its_own: bool) -> object:
    """A profile's model brings its samples, if it kept several. It may be given as another's samples."""
    is_own = samples is None and brings_its_own and isinstance(model, RecordedModel) and bool(model.samples)
    if not isinstance(source := model if is_own else samples, RecordedModel):
        return samples
    kept, typical = source.samples, source.inputs
    if isinstance(typical, Arguments):
        # Workers get one call's other arguments.
        kept = [each for each in kept if call_form(each.args, each.kwargs) == call_form(typical.args, typical.kwargs)]
    if is_own and len(kept) < 2:
        return None
    return kept if callable(model) or model is source else list(map(source._calls.arrays_of, kept))
